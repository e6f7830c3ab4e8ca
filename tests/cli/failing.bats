# shellcheck disable=SC2016 # the dollars in single quotes are those of jq
# Fails each system call in turn: the supervisor's, and those that the tracker adds to a program.
load common
load live

# The kernel does not fail these, given the arguments that heaptrend passes.
INFALLIBLE='exit.*|futex|rt_sig.*|sigaltstack|wait.*|poll|ppoll|restart_syscall|get(pid|ppid|tid|uid|euid|gid|egid|pgid|pgrp)|'
INFALLIBLE+='clock_gettime|clock_getres|close|munmap|set_.*|rseq|arch_prctl|shutdown|kill|prlimit64|getrlimit'

# calls_in TRACE: their names, once each
calls_in() {
    sed -nE 's/^([0-9]+ +)?([a-z_0-9]+)\(.*/\2/p' "$1" | sort -u | grep -vxE "$INFALLIBLE"
}

injection() {
    [[ $1 == brk ]] && echo "inject=brk:retval=0$2" || echo "inject=$1:error=ENOMEM$2"
}

# trouble NAME STRACE_OPTION...: for the supervisor alone, from before the program's child starts
trouble() {
    start "$1" heaptrend run -o "$1.ht" families two_leaks 10
    eventually heaptrend report "$1.ht"
    strace -qf -b execve -o "$1.calls" "${@:2}" -p "$(<"$1.job")" 2>/dev/null 3>&- &
    eventually grep -q 'TracerPid:.[1-9]' "/proc/$(<"$1.job")/status"
    kill -USR1 "$(<"$1.pid")"
}

# outcome NAME: the program ran to its end, and both its leaks were found, or else a cause is given
outcome() {
    echo "with $1"
    cat "$1.log"
    grep -qx 'done' "$1.said"
    # While no file can be looked at, a site is an offset in its module.
    holds '([.findings[] | .site.function // .kind] | sort | IN(["planted_leak", "planted_mapping"], ["malloc", "mmap"])) or
        (.detection_limit_bytes_per_minute == null and (.lapses != [] or any(.processes[]; .untracked)))' report "$1.ht"
}

wait_for_status() {
    local status=0
    wait "$(<"$1.job")" || status=$?
    [[ $status == 7 ]] || {
        echo "with $1, run exited with $status"
        cat "$1.log"
        return 1
    }
}

@test "each call of the supervisor's fails from some moment on" {
    trouble none
    wait_for_status none
    holds '[.findings[].site.function] | sort == ["planted_leak", "planted_mapping"]' report none.ht
    mapfile -t calls < <(calls_in none.calls)
    ((${#calls[@]} >= 15))
    for call in "${calls[@]}"; do
        trouble "$call" -e "trace=$call" -e "$(injection "$call")"
    done
    for call in "${calls[@]}"; do
        wait_for_status "$call"
        outcome "$call"
    done
    grep -q 'could not read /proc/PID/status: Cannot allocate memory' openat.log
}

@test "each call of the supervisor's start fails once" {
    program=(sh -c 'echo ran; exit 7')
    run -7 strace -o start.calls heaptrend run -o start.ht "${program[@]}"
    # From where the loader has done its work to where the first tick is waited for.
    sed -n '0,/^p\?poll(/p' start.calls | awk -F '(' '{ count[$1]++ } /proc.*\/task/ { begun = 1 } begun { print $1, count[$1] }' |
        grep -vE "^($INFALLIBLE|[-+]{3}.*) " >moments
    (($(wc -l <moments) >= 40))
    while read -r call number; do
        run timeout -s KILL 60 strace -o /dev/null -e "$(injection "$call" ":when=$number")" heaptrend run -o start.ht "${program[@]}" </dev/null
        echo "with $call number $number: $output"
        [[ ($status == 7 && $output == *ran*) || ($status == @(2|126) && $output == 'heaptrend: '* && $output != *ran*) ]]
    done <moments
}

@test "each call that the tracker adds to a program fails" {
    program=(sh -c 'families leak_blocks "$0"; echo done; exit 7')
    run -7 strace -qf -o alone.calls "${program[@]}" 1
    run -7 heaptrend run -o /dev/null strace -qf -o tracked.calls "${program[@]}" 1
    mapfile -t calls < <(comm -13 <(calls_in alone.calls) <(calls_in tracked.calls))
    ((${#calls[@]} >= 6))
    for call in "${calls[@]}"; do
        record "$call" strace -qf -o /dev/null -e "trace=$call" -e "$(injection "$call")" "${program[@]}" 10
    done
    finish
    for call in "${calls[@]}"; do
        echo "with $call"
        cat "$call.err"
        [[ $(<"$call.status") == 7 && $(<"$call.out") == 'done' ]]
        holds '.findings[0].site.function == "planted_leak" or
            (.verdict != "steady" and any(.processes[]; .name == "families" and .untracked))' report "$call.ht"
    done
}
