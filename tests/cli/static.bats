# Static programs that have symbols. tests/real/safety runs the safety tests on them.
load common
load live

SOURCES=$BATS_TEST_DIRNAME/../programs
FLAGS=(-D_GNU_SOURCE -w -O2 -g -fno-builtin -pthread -I"$BATS_TEST_DIRNAME/../../include")

setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip "entry points are redirected only on x86-64"
    local name
    cc "${FLAGS[@]}" -c "$SOURCES/running.c"
    cc -static running.o -o glibc 2>/dev/null
    cc -static-pie running.o -o movable 2>/dev/null
    c++ -static running.o -o tcmalloc -l:libtcmalloc_minimal.a 2>/dev/null
    musl-gcc -static "${FLAGS[@]}" -idirafter /usr/include -idirafter "/usr/include/$(cc -print-multiarch)" "$SOURCES/running.c" -o musl
    cc -static "${FLAGS[@]}" "$SOURCES/processes.c" -o processes 2>/dev/null
    rustc -g -O -C target-feature=+crt-static -o rust - <<<'
        #[inline(never)] fn lose() { std::mem::forget(std::env::args().next().unwrap().repeat(200)); }
        fn main() { for _ in 0..1000 { lose(); std::thread::sleep(std::time::Duration::from_millis(10)); } }'
    for name in glibc movable tcmalloc musl; do
        record $name ./$name leak 10
    done
    FORK=1 record forked ./glibc leak_beside_cache 10
    record cache ./glibc stored_cache 10
    record rust ./rust
    capture detached heaptrend run --detach -o detached.ht ./glibc leak 10
    finish
}

teardown() {
    [[ ! -e target.pid ]] || kill -KILL "$(<target.pid)" 2>/dev/null || true
}

@test "glibc" { only_finding glibc planted_leak 6000000; }
@test "a position-independent one" { only_finding movable planted_leak 6000000; }
@test "with tcmalloc in it" { only_finding tcmalloc planted_leak 6144000; }
@test "musl" { only_finding musl planted_leak 6000000; }
@test "a forked child, whose inherited cache is no leak" { only_finding forked planted_leak 6000000; }
@test "a full cache is no leak" { steady cache; }
@test "under --detach" { eventually only_finding detached planted_leak 6000000; }

@test "Rust" {
    holds '(.findings | length) == 1 and (.findings[0].site.function | endswith("lose"))' report rust.ht
}

@test "it is not traced once its own code runs, and keeps its status" {
    cc -static -o status -x c - <<<'#include <stdio.h>
        int main(void) { FILE *file = fopen("/proc/self/status", "r"); for (int c; (c = getc(file)) > 0;) putchar(c); return 7; }'
    run -7 --separate-stderr heaptrend run -o status.ht ./status
    grep -qP '^TracerPid:\t0$' <<<"$output"
    holds '.processes[0].untracked == null' report status.ht
}

@test "a shell that it starts inside a sandbox runs as it does alone" {
    diff <(./processes sandboxed_shell 0.2) <(heaptrend run -o /dev/null ./processes sandboxed_shell 0.2 2>/dev/null)
}

@test "a dynamic program that it starts is tracked" {
    cc -static -o launcher -x c - <<<'#include <unistd.h>
        int main(int count, char **words) { return execvp(words[1], words + 1); }'
    heaptrend run -o launched.ht ./launcher shapes plain 1 2>/dev/null
    holds '.processes[-1] | .untracked == null and .live_bytes > 50000' report launched.ht
}

@test "where it cannot be traced, it runs untracked" {
    strace -f -o /dev/null heaptrend run -o traced.ht ./glibc leak 0.5 >/dev/null 2>&1
    holds '.processes[0].untracked == "static"' report traced.ht
}
