load common

# ends_well NAME COMMAND...: under heaptrend, into NAME.ht
ends_well() {
    record "$@"
    finish
    cat "$1.out" "$1.err"
    [[ $(<"$1.status") == 0 ]]
}

@test "a child that has no descriptor free checks in later, with threads running" {
    ends_well descriptors hardships no_descriptors 8
    only_finding descriptors planted_leak 6000000
}

@test "a child that finds the queue full checks in later" {
    ends_well queue hardships full_queue 8
    holds 'any(.findings[]; .site.function == "planted_leak")' report queue.ht
}

# declines NAME STRACE_OPTION...: the program runs well, and sends a check-in that has no segment
declines() {
    ends_well "$1" strace -qq -o "$1.calls" -e trace=sendmsg,memfd_create,ftruncate "${@:2}" hardships leak 1
    cat "$1.calls"
    grep -q '^sendmsg.*msg_controllen=0.* = [1-9]' "$1.calls"
}

@test "a process that can have no segment says so" {
    declines memfd -e inject=memfd_create:error=ENOSYS
    declines size -e inject=ftruncate:error=EPERM
    declines rights -e inject=sendmsg:error=EPERM:when=1
    declines limit prlimit --fsize=100000
}
