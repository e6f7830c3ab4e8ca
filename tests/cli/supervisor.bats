# shellcheck disable=SC2016 # the dollars in single quotes are those of jq and of inner shells
# Whatever befalls the supervisor, the program is unharmed, and what went unseen is said.
load common
load live

MAPPED_RATE=98304000
as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)

setup_file() {
    record main_exits families main_exits 12
    record late_thread families child_of_a_late_thread 12
    finish
}

# ends_with STATUS NAME
ends_with() {
    local status=0
    wait "$(<"$2.job")" || status=$?
    [[ $status == "$1" ]]
}

# no_verdict NAME TEXT: with that cause
no_verdict() {
    run -3 heaptrend check "$1.ht"
    [[ $output == 'heaptrend: no verdict'*"$2"* ]]
}

socket_of() {
    echo "/tmp/.$(grep -om1 'heaptrend\.[0-9a-f]\{16\}' "/proc/$1/maps")"
}

lasts() {
    holds ".window_seconds[1] >= $2" report "$1.ht"
}

# A folder from which anybody can run the build, and in which anybody can write.
share_build() {
    shared=$(mktemp -d)
    cp -r "$BUILD/bin" "$BUILD/lib" "$BUILD/programs/families" "$shared"
    chmod -R a+rwX "$shared"
    cd "$shared" || return
}

teardown() {
    [[ -z ${shared:-} ]] || rm -rf "$shared"
}

@test "memory is measured after main has called pthread_exit" {
    only_finding main_exits planted_mapping $MAPPED_RATE mmap
}

@test "an untracked child is found, whichever thread started it" {
    holds '.verdict != "steady" and any(.processes[]; .untracked == "static")' report late_thread.ht
}

@test "a supervisor that is killed leaves no socket, and its recording is no clean one" {
    start killed heaptrend run -o killed.ht families burst 0
    socket=$(socket_of "$(<killed.pid)")
    [[ -S $socket ]]
    eventually lasts killed 10
    run -0 heaptrend check killed.ht
    heaptrend snapshot -o before.ht killed.ht
    kill -KILL "$(<killed.job)"
    ends_with 137 killed
    kill -USR1 "$(<killed.pid)"
    eventually test ! -e "$socket"
    no_verdict killed 'end is missing'
    heaptrend snapshot -o after.ht killed.ht
    no_verdict after 'end is missing'
    run -0 heaptrend check before.ht
    run -0 heaptrend check --to 9s killed.ht
}

@test "the socket of a run that was killed whole is removed by a later one, and a living one's is not" {
    start whole setsid heaptrend run -o whole.ht families burst 0
    start living heaptrend run -o living.ht families burst 0
    dead=$(socket_of "$(<whole.pid)") alive=$(socket_of "$(<living.pid)")
    kill -STOP -- "-$(<whole.job)"
    kill -KILL -- "-$(<whole.job)"
    ends_with 137 whole
    touch -c -d '1 hour ago' "$dead" "$alive"
    heaptrend run -o /dev/null true
    [[ ! -e $dead && -S $alive ]]
    kill -USR1 "$(<living.pid)"
    ends_with 7 living
}

@test "after a crash of the supervisor, signals are still passed on, and run ends with the program's status" {
    for fault in SEGV BUS ILL; do
        start crashed heaptrend run -o "$fault.ht" families one_block 50
        socket=$(socket_of "$(<crashed.pid)")
        # By then it has named frames, for which it handles SIGBUS in its own way.
        eventually holds '.sites | any(.site.function == "one_block")' report "$fault.ht"
        kill "-$fault" "$(<crashed.job)"
        eventually grep -q 'the supervisor has failed' crashed.log
        kill -USR1 "$(<crashed.job)"
        ends_with 7 crashed
        [[ ! -e $socket ]]
        no_verdict "$fault" 'end is missing'
    done
}

@test "a supervisor that runs out of memory still ends with the program's status" {
    start starved heaptrend run -o starved.ht families two_leaks 1
    eventually lasts starved 0.1
    # Its heap may no longer grow, and the program's children will need it to.
    strace -f -b execve -o /dev/null -e inject=brk:retval=0 -e inject=mmap:error=ENOMEM -p "$(<starved.job)" 2>tracer 3>&- &
    eventually grep -q attached tracer
    until grep -q 'failed (out of memory)' starved.log; do
        heaptrend mark "$(<starved.pid)" "$RANDOM" || eventually grep -q 'failed (out of memory)' starved.log
    done
    kill -USR1 "$(<starved.job)"
    ends_with 7 starved
}

@test "under a limit on address space, the workers that do not fit are named as untracked" {
    start cramped bash -c 'ulimit -v 600000; exec heaptrend run -o cramped.ht families burst 100'
    eventually holds '(.processes | length) == 101' report cramped.ht
    kill -USR1 "$(<cramped.pid)"
    ends_with 7 cramped
    holds '[.processes[].untracked] | unique == [null, "no-room"]' report cramped.ht
}

@test "every worker of a burst of forks is tracked" {
    start burst heaptrend run -o burst.ht families burst 2000
    eventually holds '(.processes | length) == 2001' report burst.ht
    kill -USR1 "$(<burst.pid)"
    ends_with 7 burst
    holds 'all(.processes[]; .untracked == null)' report burst.ht
}

@test "with few descriptors, more processes than that are tracked" {
    start few bash -c 'ulimit -n 64; exec heaptrend run -o few.ht sh -c "
        for i in \$(seq 100); do sleep 100 & sleep 0.02; done; families burst 0; pkill -P \$\$"'
    eventually holds '[.processes[] | select(.name == "sleep" and .end_seconds == null)] | length == 100' report few.ht
    holds '.lapses == [] and all(.processes[]; .untracked == null)' report few.ht
    stop few
}

@test "with stderr full, signals are passed on, the recording goes on, and no line is lost" {
    mkfifo stalled
    exec 9<>stalled
    dd if=/dev/zero of=stalled oflag=nonblock bs=4096 2>/dev/null || true
    heaptrend run -o stalled.ht sh -c 'echo $$ >stalled.pid; exec shapes-static plain 100' 2>&9 3>&- &
    supervisor=$!
    eventually lasts stalled 3
    kill "$supervisor"
    eventually test ! -e "/proc/$(<stalled.pid)"
    cat <&9 >drained 3>&- &
    wait "$supervisor" || [[ $? == 143 ]]
    eventually grep -qa '^Recording: stalled.ht' drained
    kill $!
    grep -qa 'heaptrend: shapes-static is statically linked' drained
}

@test "check-ins that wait for a stopped supervisor leave the program its allowance of descriptors" {
    needs_root
    share_build
    start passing "${as_nobody[@]}" bash -c 'ulimit -n 128; exec bin/heaptrend run -o /dev/null ./families pass_descriptor 600'
    kill -STOP "$(<passing.job)"
    kill -USR1 "$(<passing.pid)"
    eventually grep -q 'State:.Z' "/proc/$(<passing.pid)/status"
    kill -CONT "$(<passing.job)"
    ends_with 0 passing
    grep -qx passed passing.said
}

@test "as a container's pid 1, --detach gives the program no child, and ends with a report" {
    box=(unshare -Urpf --kill-child --mount-proc)
    "${box[@]}" true || skip "needs user namespaces"
    run -7 timeout -s KILL 60 "${box[@]}" heaptrend run --detach -o boxed.ht families reaper 10
    [[ $output == reaped*'heaptrend: no leak in families'* ]]
    run -0 heaptrend check boxed.ht
    # As without heaptrend, what the program leaves behind does not keep the container going.
    run -4 timeout -s KILL 60 "${box[@]}" heaptrend run --detach -o /dev/null sh -c 'sleep 100 & exit 4'
}

@test "nor does --detach give a child to a program that inherits the role of subreaper" {
    run -7 timeout -s KILL 60 python3 -c 'import ctypes, os, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
os.execvp(sys.argv[1], sys.argv[1:])' heaptrend run --detach -o /dev/null families reaper 0
    [[ $output == reaped* ]]
}

@test "a process whose mappings may not be read has no verdict" {
    needs_root
    share_build
    "${as_nobody[@]}" bin/heaptrend run -o guarded.ht ./families guarded 10
    no_verdict guarded 'does not let heaptrend read its mappings'
}

@test "a process whose RSS the kernel does not show has no verdict" {
    needs_root
    start blank unshare -m heaptrend run -o blank.ht families burst 0
    # This is how gVisor's status file reads.
    grep -v '^Rss' "/proc/$(<blank.pid)/status" >status.text
    nsenter -m -t "$(<blank.job)" mount --bind "$PWD/status.text" "/proc/$(<blank.pid)/status"
    eventually lasts blank 10
    kill -USR1 "$(<blank.pid)"
    ends_with 7 blank
    no_verdict blank 'has no resident memory to read'
}

@test "a large heap is never walked under the kernel's lock, and a leak beside it is still measured" {
    start large heaptrend run -o large.ht families large_heap 12
    heaptrend mark "$(<large.pid)" filled
    strace -q -o large.calls -e trace=openat -p "$(<large.job)" 3>&- &
    stop large
    wait $!
    grep -q pagemap large.calls
    run ! grep smaps large.calls
    holds "[.findings[] | [.site.function, (.bytes_per_minute | near($MAPPED_RATE; 0.2))]] == [[\"planted_mapping\", true]]" \
        report --from filled large.ht
}

# limit_is BYTES FILE VALUE [FILE VALUE]...: in a cgroup with those files, and with /proc/meminfo hidden
limit_is() {
    unshare -m sh -ec 'mount -t tmpfs none /sys/fs/cgroup; mount --bind /dev/null /proc/meminfo
        printf "anon 1000000\nshmem 2000000\n" >/sys/fs/cgroup/memory.stat
        while [ $# != 0 ]; do echo "$2" >"/sys/fs/cgroup/$1"; shift 2; done
        heaptrend run -o limited.ht sleep 0.5' - "${@:2}"
    holds ".processes[0].memory_limit_bytes == $1" report limited.ht
}

@test "the memory limit is the tighter of memory.max and memory.high, also without /proc/meminfo" {
    needs_root
    grep -q '^0::' /proc/self/cgroup || skip "needs cgroup version 2"
    limit_is 300000000 memory.max 300000000 memory.high max
    limit_is 200000000 memory.max 300000000 memory.high 200000000
    limit_is null memory.max max memory.high max
}

@test "a program that has ended before the supervisor first looks is still tracked" {
    # The supervisor's main thread is held up just after it has started the relay.
    run -7 strace -o /dev/null -e inject=flock:delay_enter=500000:when=1 heaptrend run -o brief.ht families reaper 0
    holds '[.processes[] | [.name, .untracked]] == [["families", null]]' report brief.ht
}

@test "a library that is preloaded into heaptrend keeps its descriptors to itself, in a scan too" {
    timeout 60 heaptrack -o profiled heaptrend run -o profiled.ht shapes plain 6
    [[ $(uname -m) != x86_64 ]] || heaptrend why profiled.ht
    holds '[.processes[].name] == ["shapes"]' report profiled.ht
}

@test "a process that sleeps is seldom looked at, and what it starts afterwards is found" {
    strace -e trace=openat -o opened heaptrend run -o quiet.ht sh -c 'echo $$ >quiet.pid; sleep 5; shapes-static clean 3; true' 2>/dev/null
    # There are 80 ticks, and each count of the pages reads the status twice more.
    (($(grep -c "/proc/$(<quiet.pid)/status" opened) < 40))
    holds 'any(.processes[]; .untracked == "static")' report quiet.ht
}
