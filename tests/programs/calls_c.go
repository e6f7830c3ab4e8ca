// Leaks C memory from one of two goroutines. SIGUSR1 ends it early.
// usage: calls_c SECONDS [heap|garbage]     Those two use Go's own heap instead.
package main

// #include <stdlib.h>
import "C"

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

type connection struct{ kept [][]byte }

// The compiler inlines this.
func reserve() {
	C.malloc(4000)
}

//go:noinline
func (c *connection) open() {
	reserve()
}

//go:noinline
func (c *connection) poll() {
	C.free(C.malloc(4000))
}

//go:noinline
func (c *connection) remember() {
	block := make([]byte, 30000)
	for i := range block {
		block[i] = 1
	}
	c.kept = append(c.kept, block)
}

//go:noinline
func (c *connection) replace() {
	c.kept = [][]byte{make([]byte, 2000)}
}

// Makes 100 calls a second.
func repeat(call func()) {
	start := time.Now()
	for made := 0.0; ; time.Sleep(10 * time.Millisecond) {
		for ; made < time.Since(start).Seconds()*100; made++ {
			call()
		}
	}
}

func main() {
	seconds, _ := strconv.Atoi(os.Args[1])
	c := new(connection)
	modes := map[string]func(){"heap": c.remember, "garbage": c.replace}
	if len(os.Args) > 2 {
		go repeat(modes[os.Args[2]])
	} else {
		go repeat(c.open)
	}
	go repeat(c.poll)
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGUSR1)
	fmt.Println("ready", os.Getpid())
	select {
	case <-ended:
	case <-time.After(time.Duration(seconds) * time.Second):
	}
}
