load common

TRACKER=$BUILD/lib/libheaptrend.so
MADV_DONTFORK=10
MADV_WIPEONFORK=18
FORKS=(threaded_fork raw_clone by_vfork)

setup_file() {
    for mode in no_descriptors full_queue cancellations unseen_jumps fork_inside_loader remap_parts shared_mappings; do
        record "$mode" hardships "$mode" 12
    done
    LD_PRELOAD=$BUILD/programs/libpatient.so record time_outs hardships time_outs 12
    for mode in "${FORKS[@]}"; do
        capture "$mode" refuse_advice $MADV_WIPEONFORK $MADV_WIPEONFORK heaptrend run -o "$mode.ht" processes "$mode" 12
    done
    finish
}

ended_well() {
    cat "$1.out" "$1.err"
    [[ $(<"$1.status") == 0 ]]
}

# runs_well NAME COMMAND...: under heaptrend, into NAME.ht
runs_well() {
    record "$@"
    finish
    ended_well "$1"
}

@test "a child that has no descriptor free checks in later, with threads running" {
    ended_well no_descriptors
    only_finding no_descriptors planted_leak 6000000
}

@test "a child that finds the queue full checks in later" {
    ended_well full_queue
    holds 'any(.findings[]; .site.function == "planted_leak")' report full_queue.ht
}

# declines NAME STRACE_OPTION... COMMAND...: it runs well, and sends a check-in that has no segment
declines() {
    runs_well "$1" strace -qq -o "$1.calls" -e trace=sendmsg,memfd_create,ftruncate "${@:2}" hardships leak 1
    sent_no_segment "$1.calls"
}

sent_no_segment() {
    cat "$1"
    grep -q '^sendmsg.*msg_controllen=0.* = [1-9]' "$1"
}

@test "a process that can have no segment says so" {
    declines memfd -e inject=memfd_create:error=ENOSYS
    declines size -e inject=ftruncate:error=EPERM
    declines rights -e inject=sendmsg:error=EPERM:when=1
    declines limit prlimit --fsize=100000
}

@test "so does one whose kernel cannot tell it of a fork" {
    refuse_advice $MADV_WIPEONFORK $MADV_DONTFORK heaptrend run -o advice.ht strace -o advice.calls hardships leak 1
    sent_no_segment advice.calls
}

@test "forks are followed without MADV_WIPEONFORK" {
    for mode in "${FORKS[@]}"; do
        ended_well "$mode"
        only_finding "$mode" planted_leak 6000000
    done
}

@test "the tracker imports no function" {
    local allowed=(
        _r_debug _dl_debug_addr # glibc's and musl's lists of objects, in which it finds libc's own functions
        environ __environ       # the program's, which it may have moved
    )
    diff <(nm -Du "$TRACKER" | sed 's/.* //; s/@.*//' | sort) <(printf '%s\n' "${allowed[@]}" | sort)
    # Nor does it call its own exports by name.
    diff <(readelf -rW "$TRACKER" | awk '$3 ~ /^R_/ && NF > 4 { sub(/@.*/, "", $5); print $5 }' | sort -u |
        grep -vxF -f <(printf '%s\n' "${allowed[@]}")) /dev/null
}

@test "libfaketime sees no call of the tracker's" {
    # This clock goes forward by a second at each reading.
    local ticks='import time; a = time.time(); [bytes(1000) for _ in range(300000)]; print(time.time() - a)'
    runs_well ticks faketime -f '@2020-01-01 00:00:00 i1,0' python3 -c "$ticks"
    diff ticks.out <(faketime -f '@2020-01-01 00:00:00 i1,0' python3 -c "$ticks")
    # This one allocates under a lock at each reading.
    echo +1d >offset
    FAKETIME_TIMESTAMP_FILE=$PWD/offset FAKETIME_NO_CACHE=1 runs_well locked \
        timeout -s KILL 60 faketime -m -f +1d env -u FAKETIME hardships leak 2
}

@test "no wrapper takes more than 4 KiB of stack beyond the call's own" {
    export LD_BIND_NOW=1
    # The first is about the most that is kept on the stack.
    for bytes in 1400 4000; do
        runs_well depths depths $bytes
        join <(depths $bytes | sort) <(sort depths.out) | awk '{ print $1, $3 - $2 }' | tee extra
        awk '$2 > 4096 { exit 1 }' extra
    done
    diff <(cut -d ' ' -f 1 extra) \
        <(nm -D --defined-only "$TRACKER" | awk '$3 !~ /^(heaptrend|__asan)_/ { print $3 }' | sort)
}

@test "the smallest thread starts tracked children with any environment, and vfork leaves nothing" {
    runs_well some hardships large_environment 1500
    runs_well many hardships large_environment 100000
}

@test "pidfd_spawn is followed where glibc has it, and is absent where it has not" {
    runs_well pidfd hardships pidfd_spawns 0
    diff pidfd.out <(hardships pidfd_spawns 0)
    [[ $(grep -c ': followed' pidfd.err) == $(grep -c present pidfd.out) ]]
}

# undisturbed NAME: both threads' leaks were seen, and no sample was dropped for a lock left held
undisturbed() {
    ended_well "$1"
    holds 'any(.findings[]; .site.function == "planted_leak" and (.bytes_per_minute | near(12000000; 0.2)))
        and .processes[0].samples_lost < 10' report "$1.ht"
}

@test "a storm of time-outs that jump out of malloc, realloc, free and mmap" { undisturbed time_outs; }
@test "threads that are cancelled at any instruction" { undisturbed cancellations; }

@test "jumps that libc does not see never hide a leak" {
    ended_well unseen_jumps
    holds 'any(.findings[]; .site.function == "planted_leak") or .processes[0].untracked == "full"' report unseen_jumps.ht
}

@test "a thread that cannot jump has no signal blocked" {
    runs_well masks strace -qq -o masks.calls -e trace=rt_sigprocmask hardships leak 1
    # Those are for the start-up and the check-in.
    [[ $(grep -c SIG_BLOCK masks.calls) -le 2 ]]
}

@test "a child forked under the loader's lock walks its stack" {
    ended_well fork_inside_loader
    only_finding fork_inside_loader planted_leak 6000000
}

@test "seccomp's strict mode" {
    hardships strict_sandbox 0 || skip "a filter is in force already"
    runs_well strict hardships strict_sandbox 0
}

@test "a part of a mapping that mremap moves keeps its site" {
    only_finding remap_parts remap_parts 393216000 mmap
}

@test "shared memory is charged to the line that mapped it, and a file on disk is not" {
    holds '[.findings[] | select(.kind == "mmap") | .stacks[] | select(.bytes_per_minute | near(98304000; 0.25))
        | .frames[].function | select(startswith("keep_"))] | sort == ["keep_memfd", "keep_on_tmpfs", "keep_segment"]' \
        report shared_mappings.ht
    holds '[.findings[].bytes_per_minute] | add | near(3 * 98304000; 0.15)' report shared_mappings.ht
}

@test "the tracker does not turn shadow stacks off" {
    local -A markers=([x86_64]=SHSTK [aarch64]=BTI)
    readelf -n "$TRACKER" | grep "feature: .*${markers[$(uname -m)]}"
    [[ $(objdump -d --disassemble=malloc "$TRACKER" | grep -c endbr) == 0 ]]
}
