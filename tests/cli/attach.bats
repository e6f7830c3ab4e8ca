load common
load live

CACHES=(slow_cache mixed_cache mapped_cache leak_beside_cache leak_beside_mixed_cache leak_like_cache)

watch() {
    capture "$1" heaptrend attach -o "$1.ht" --duration 10s "$(<"$1.pid")"
}

# In namespaces of its own, with a root that lacks heaptrend and has nowhere to write.
contained() {
    mkdir -p root/{usr,proc}
    ln -sf usr/lib usr/lib64 root
    cp "$BUILD/programs/running" root
    # shellcheck disable=SC2016
    exec unshare --mount --pid --net --fork sh -c 'mount --bind root root && mount --rbind /usr root/usr &&
        mount -t proc proc root/proc && mount -o remount,ro,bind root && exec chroot root /running "$@"' sh "$@"
}

setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip "attach works only on x86-64"
    local name names=(plain relro by_loader jemalloc late stored_free stored_cache stored_leak upgraded python "${CACHES[@]}")
    cc -D_GNU_SOURCE -O2 -g -fno-builtin -fno-plt -no-pie -Wl,-z,relro,-z,now "$BATS_TEST_DIRNAME/../programs/running.c" -o hardened
    cc -D_GNU_SOURCE -O2 -g -fexceptions -pthread "$BATS_TEST_DIRNAME/../programs/borrowed.c" -o borrowed
    mkdir old
    cp "$BUILD/programs/running" "$(ldd hardened | awk '/libc\.so/ { print $3 }')" old
    start plain running leak 300
    start relro ./hardened leak 300
    start by_loader "$(ldd hardened | awk '/ld-linux/ { print $1 }')" "$BUILD/programs/running" leak 300
    start jemalloc env LD_PRELOAD=libjemalloc.so.2 running leak 300
    start upgraded env LD_LIBRARY_PATH="$PWD/old" old/running leak 300
    rm -r old
    for name in late stored_free stored_cache "${CACHES[@]}"; do
        start "$name" running "$name" 300
    done
    start stored_leak env LEAK=1 running stored_cache 300
    start python /usr/bin/python3 -uc 'import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: sys.exit())
kept = [bytes(1000) for _ in range(20000)]
print("ready", os.getpid())
began = time.monotonic()
for step in range(30000):
    kept.append(bytes(967))
    time.sleep(max(began + step / 100 - time.monotonic(), 0))'
    if [[ $(id -u) == 0 ]]; then
        names+=(container filtered)
        start filtered running mild_filter 300
        start container contained leak 300
        pgrep -P "$(<container.job)" >container.pid
    fi
    start_redis redis_grows 100000
    start_redis redis_full 100000
    load_redis redis_grows grow
    load_redis redis_full turn_over
    for name in "${names[@]}" redis_grows redis_full; do
        watch "$name"
    done
    eventually grep -q attached late.err
    kill -USR1 "$(<late.pid)"
    finish
    for name in "${names[@]}"; do
        stop "$name"
    done
    stop_redis redis_grows
    stop_redis redis_full
}

teardown() {
    [[ ! -e target.pid ]] || kill -KILL "$(<target.pid)" 2>/dev/null || true
    rm -f target.*
}

finish_target() {
    stop target
    rm target.pid
}

briefly() {
    heaptrend attach -o /dev/null --duration "${1:-1ms}" "$(<target.pid)" 2>target.err || {
        cat target.err target.log
        return 1
    }
}

@test "attach names the leak in a thread of a running program" {
    only_finding plain planted_leak 6000000
    holds '.findings | length == 1' report --thread leaker plain.ht
    [[ $(<plain.status) == 0 ]]
    grep -q 'planted_leak' plain.err
}

@test "full RELRO, without a PLT" { only_finding relro planted_leak 6000000; }
@test "a program that was started through its loader" { only_finding by_loader planted_leak 6000000; }
@test "jemalloc" { only_finding jemalloc planted_leak 6144000; }
@test "a program and a libc that have been deleted since" { only_finding upgraded planted_leak 6000000; }

@test "a library that is loaded later, and a child that is forked later" {
    holds '[.findings[].site.function] | sort == ["first_plugin", "planted_leak"]' report late.ht
}

@test "other mount, pid and network namespaces" {
    needs_root
    only_finding container planted_leak 6000000
    holds '.findings | length == 1' report --thread leaker container.ht
}

@test "a seccomp filter that allows the tracker" {
    needs_root
    only_finding filtered planted_leak 6000000
}

@test "a running Python program" {
    holds '.verdict == "growing" and ([.findings[].bytes_per_minute] | add | near(6000000; 0.2))' report python.ht
}

@test "a redis that grows leaks, and a full one that turns over does not" {
    holds '.verdict == "growing" and any(.findings[0].stacks[].frames[]; .function == "evalGenericCommand")' report redis_grows.ht
    replaces redis_full
}

@test "a full cache that turns over is no leak" {
    replaces slow_cache
    replaces mixed_cache
    replaces mapped_cache
}

@test "a leak is found beside a cache that turns over" {
    only_finding leak_beside_cache planted_leak 6000000
    only_finding leak_beside_mixed_cache planted_leak 6000000
    only_finding leak_like_cache planted_leak 6000000
}

@test "frees through a pointer from before the attach make no leak" { steady stored_free; }

@test "a cache that evicts through such a pointer is no finding, is not cleared, and hides no leak" {
    holds '.verdict == "too-early" and .findings == [] and (.suspects | length) == 1' report stored_cache.ht
    heaptrend report stored_cache.ht | grep -q '^May be leaking: '
    only_finding stored_leak planted_leak 6000000
}

@test "a thread that is cancelled while it is borrowed runs its cleanups" {
    for _ in {1..20}; do
        start target ./borrowed cancelled 60
        briefly
        finish_target
    done
}

@test "children that are forked during an attach can use the loader" {
    for _ in {1..20}; do
        start target ./borrowed forking 60
        briefly
        finish_target
    done
}

@test "a child does not inherit the lock that an attach takes to list the libraries" {
    start target ./borrowed fork_in_listing 60
    briefly
    finish_target
}

@test "the message that dlerror holds outlasts an attach" {
    start target ./borrowed pending_message 60
    briefly
    finish_target
}

@test "200 rounds on a busy program change nothing" {
    start target running busy 600
    for _ in {1..200}; do
        briefly 5ms
    done
    finish_target
    running busy 60 >target.alone 3>&- &
    eventually grep -q ready target.alone
    kill -USR1 $!
    wait $!
    [[ $(tail -1 target.said) == $(tail -1 target.alone) && ! -s target.log ]]
}

@test "a thread that never makes a system call" {
    start target running spin 600
    for _ in {1..10}; do
        briefly
    done
    finish_target
}

@test "a thread that is always busy with I/O" {
    for setting in ALONE=1 THREAD=1; do
        start target env $setting running copy 600
        for _ in {1..5}; do
            briefly
        done
        finish_target
    done
}

@test "a call that is interrupted resumes, and a signal still ends it" {
    for call in read epoll_wait poll nanosleep sigtimedwait pause; do
        start target env CALL=$call running blocked 600
        briefly
        briefly
        finish_target
    done
}

@test "Ctrl-C ends an attach, which leaves no descriptor, thread or shared memory behind" {
    start target running leak 600
    local pid before
    pid=$(<target.pid)
    eventually grep -q '^Threads:.2' "/proc/$pid/status"
    before=$(ls "/proc/$pid/fd" "/proc/$pid/task")
    heaptrend attach -o target.ht "$pid" 2>target.err 3>&- &
    eventually grep -q 'until Ctrl-C' target.err
    heaptrend snapshot -o target.snap "$pid"
    refuses 2 "is tracked already, by process $!" attach "$pid"
    kill -INT $!
    wait $!
    grep -q 'Recording: target.ht' target.err
    eventually is_untracked "$pid"
    [[ $(ls "/proc/$pid/fd" "/proc/$pid/task") == "$before" ]]
    finish_target
}

@test "when heaptrend is killed the program lets go by itself" {
    start target running leak 600
    heaptrend attach -o /dev/null "$(<target.pid)" 2>target.err 3>&- &
    eventually grep -q attached target.err
    kill -KILL $!
    eventually is_untracked "$(<target.pid)"
    briefly
    finish_target
}

@test "heaptrend may be killed at each step of the injection" {
    # Which thread is stopped first is up to chance, so there is one, and it is always safe.
    for call in {1..14}; do
        start target env CALL=nanosleep running blocked 600
        eventually grep -q '^State:.S' "/proc/$(<target.pid)/status"
        run -137 strace -o /dev/null -e trace=ptrace -e inject=ptrace:signal=KILL:when="$call" \
            heaptrend attach -o /dev/null --duration 1ms "$(<target.pid)"
        briefly
        finish_target
    done
}

@test "a signal that comes while the thread is borrowed still ends its call" {
    for call in read epoll_wait nanosleep; do
        start target env CALL=$call running blocked 600
        eventually grep -q '^State:.S' "/proc/$(<target.pid)/status"
        strace -o target.trace -e trace=ptrace -e inject=ptrace:signal=STOP:when=4 \
            heaptrend attach -o /dev/null --duration 1ms "$(<target.pid)" 2>/dev/null 3>&- &
        eventually grep -q 'stopped by SIGSTOP' target.trace
        kill -USR1 "$(<target.pid)"
        kill -CONT "$(pgrep -P $!)"
        wait "$(<target.job)"
        wait $! || true
        rm target.*
    done
}

@test "a run whose supervisor was killed can be attached to" {
    start target heaptrend run -o /dev/null running leak 600
    kill -KILL "$(<target.job)"
    wait "$(<target.job)" || true
    heaptrend attach -o target.ht "$(<target.pid)" 2>target.err 3>&- &
    eventually grep -q '\(growing by\|leak confirmed\).*planted_leak' target.err
    kill -TERM $!
    wait $!
}

@test "an attach ends when the program starts another" {
    start target running exec_later 600
    heaptrend attach -o /dev/null "$(<target.pid)" 2>target.err 3>&- &
    eventually grep -q attached target.err
    kill -USR1 "$(<target.pid)"
    wait $!
    grep -q 'has started another program' target.err
}

@test "it gives up on a program that is inside the loader or a signal handler" {
    for mode in in_loader in_handler; do
        start $mode running $mode 600
        capture $mode heaptrend attach "$(<$mode.pid)"
    done
    finish
    for mode in in_loader in_handler; do
        run ! grep -q heaptrend.so "/proc/$(<$mode.pid)/maps"
        stop $mode
        [[ $(<$mode.status) == 2 ]]
        grep -q 'came to a safe point' $mode.err
    done
}

@test "a refusal names its cause and the cure" {
    refuses 2 'attach needs one pid' attach
    refuses 2 'attach needs one pid' attach redis
    refuses 2 'there is no process 999999999' attach 999999999
    refuses 2 'soon' attach --duration soon 999999999
    start target running leak 600
    kill -STOP "$(<target.pid)"
    eventually grep -q '^State:.T' "/proc/$(<target.pid)/status"
    refuses 2 'is stopped; continue it first' attach "$(<target.pid)"
    kill -CONT "$(<target.pid)"
    finish_target

    shapes-static clean 600 >/dev/null 3>&- &
    echo $! >target.pid
    eventually grep -q shapes-static /proc/$!/comm
    refuses 2 'is statically linked; to track it, start it directly' attach $!
    [[ -z $(find . -name 'heaptrend.*.ht') ]]
}

@test "another user's process, and a seccomp filter that would kill" {
    needs_root
    start target running harsh_filter 600
    refuses 2 'has a seccomp filter that forbids the tracker to call memfd_create; allow that' attach "$(<target.pid)"
    local copy
    copy=$(mktemp -d /tmp/heaptrend-test.XXXXXX)
    cp -r "$BUILD/bin" "$BUILD/lib" "$copy"
    chmod -R a+rX "$copy"
    run -2 setpriv --reuid=65534 --regid=65534 --clear-groups "$copy/bin/heaptrend" attach "$(<target.pid)"
    rm -r "$copy"
    [[ $output == *'belongs to user 0; attach as root' ]]
    finish_target
}
