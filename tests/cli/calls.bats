# A stop, for a scan or an attach, neither cuts a system call short nor starts its timeout over.
load common
load live

setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip "threads are stopped only on x86-64"
}

teardown() {
    if [[ -e target.pid && $(readlink "/proc/$(<target.pid)/cwd") == "$PWD" ]]; then kill -KILL "$(<target.pid)"; fi
}

pauses() {
    heaptrend why "$(<target.pid)" | grep 'a pause of'
}

attaches() {
    heaptrend attach -o attached.ht --duration 1ms "$(<target.pid)"
}

unharmed() {
    stop target
    run ! grep wrong target.said
}

# times_out_under COMMAND: a wait of a second ends, though it is stopped all the while
times_out_under() {
    local stops=0
    until ((stops >= 3)) && grep -q 'timed out' target.said; do
        ((++stops < 1000))
        eventually "$1"
    done
    unharmed
}

@test "a wait keeps its deadline through scans" {
    for call in epoll_wait epoll_pwait2 sigtimedwait without_libc; do
        CALL=$call start target heaptrend run -o waiting.ht calls waiting 600
        times_out_under pauses
    done
}

@test "a wait keeps its deadline through attaches" {
    needs_root
    for call in epoll_wait sigtimedwait; do
        CALL=$call start target calls waiting 600
        times_out_under attaches
    done
}

@test "a wait whose timeout is its socket's is not stopped once it is under way" {
    CALL=socket WAIT_MS=600000 start target heaptrend run -o socket.ht calls waiting 600
    eventually eval "heaptrend why $(<target.pid) | grep 'could cut short or prolong'"
    unharmed
}

@test "a large transfer is whole through scans" {
    for call in write writev send sendmsg sendfile recv getrandom zeros; do
        CALL=$call start target heaptrend run -o moving.ht calls moving 600
        for _ in 1 2 3 4; do eventually pauses; done
        unharmed
    done
}

@test "a large transfer is whole through attaches" {
    needs_root
    for call in write sendmsg; do
        CALL=$call start target calls moving 600
        for _ in 1 2 3; do eventually attaches; done
        unharmed
    done
}
