// A service that never forgets a session, beneath bursts of short-lived reports. It writes its heap
// profile after each round, in both of Go's formats.
//
// usage: service FOLDER ROUNDS [STACKS]
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"time"
)

var sessions, report, spread [][]byte

//go:noinline
func openSession() {
	sessions = append(sessions, make([]byte, 1024))
}

//go:noinline
func renderReport() {
	report = append(report, make([]byte, 64<<10))
}

// Each path is a stack of its own.
//
//go:noinline
func branch(path int) {
	if path <= 1 {
		spread = append(spread, make([]byte, 64))
	} else if path%2 == 0 {
		branch(path / 2)
	} else {
		branch(path / 2)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func dump(path string, debug int) {
	file, err := os.Create(path)
	check(err)
	check(pprof.Lookup("heap").WriteTo(file, debug))
	check(file.Close())
}

func main() {
	runtime.MemProfileRate = 4096
	rounds, err := strconv.Atoi(os.Args[2])
	check(err)
	if len(os.Args) > 3 {
		runtime.MemProfileRate = 1
		stacks, err := strconv.Atoi(os.Args[3])
		check(err)
		for path := 1; path <= stacks; path++ {
			branch(path)
		}
	}
	for round := 0; round < rounds; round++ {
		for i := 0; i < 500; i++ {
			openSession()
		}
		report = nil
		for i := 0; i < round%3*300; i++ {
			renderReport()
		}
		runtime.GC()
		dump(fmt.Sprintf("%s/heap-%d.pb.gz", os.Args[1], round), 0)
		dump(fmt.Sprintf("%s/heap-%d.txt", os.Args[1], round), 1)
		time.Sleep(100 * time.Millisecond)
	}
}
