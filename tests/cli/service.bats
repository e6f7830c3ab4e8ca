load common

# start NAME OPTIONS...: sets `supervisor` and `program`, in a process group of their own
start() {
    setsid env --default-signal heaptrend run "${@:2}" >"$1.out" 2>"$1.err" 3>&- &
    supervisor=$!
    eventually grep -q ready "$1.out"
    program=$(awk '{ print $2 }' "$1.out")
}

@test "stdio and the exit status pass through" {
    run -5 --separate-stderr heaptrend run -o io.ht sh -c 'tr a b; exit 5' <<<banana
    [[ $output == bbnbnb ]]
}

@test "the program has just the descriptors and the signal state that it was given" {
    show='ls /proc/self/fd; exec grep -E "^Sig(Blk|Ign)|^Threads" /proc/self/status'
    given=(env '--ignore-signal=HUP,PIPE' --block-signal=USR2)
    "${given[@]}" sh -c "$show" 7</dev/null <&- >alone.out
    "${given[@]}" heaptrend run -o io.ht sh -c "$show" 7</dev/null <&- >tracked.out
    diff alone.out tracked.out
}

@test "run does not wait for a child that its shell left it" {
    timeout 10 bash -c 'exec heaptrend run -o io.ht true 2> >(cat >reader.log)'
    eventually grep -q Recording reader.log
}

@test "a signal to the supervisor or to its whole group reaches the program once" {
    start signals -o signals.ht processes count_signals 3
    kill -USR1 "$supervisor"
    sleep 0.5
    kill -INT -- "-$supervisor"
    sleep 0.5
    kill -INT "$supervisor"
    wait "$supervisor"
    [[ $(tail -1 signals.out) == '3 signals' ]]
}

# shellcheck disable=SC2094 # the typist waits for what the terminal shows
@test "Ctrl-C on a terminal reaches the program once" {
    { eventually grep -q ready terminal.out && printf '\3' && sleep 2; } |
        env --default-signal script -qfec 'exec heaptrend run -o terminal.ht processes count_signals 2' /dev/null >terminal.out
    grep -q '1 signals' terminal.out
}

@test "a stopped supervisor holds nothing up, and loses nothing" {
    start stopped -o stopped.ht processes count_signals 9
    sleep 3
    kill -STOP "$supervisor"
    sleep 2
    kill -CONT "$supervisor"
    wait "$supervisor"
    only_finding stopped planted_leak 6000000
}

@test "when the supervisor is killed the program runs on, and the recording reads" {
    start killed -o killed.ht sh -c 'processes count_signals 2; processes threaded_fork 0.3'
    eventually heaptrend report killed.ht
    kill -KILL "$supervisor"
    wait "$supervisor" || true
    refuses 2 'has gone' snapshot -o none.ht "$program"
    eventually grep -q '0 failures' killed.out
    heaptrend report killed.ht
}

@test "a suspended program and supervisor invent no leak" {
    setsid heaptrend run -o suspended.ht shapes cache 10 2>/dev/null 3>&- &
    sleep 5
    kill -STOP -- "-$!"
    sleep 2
    kill -CONT -- "-$!"
    wait $!
    steady suspended
}

@test "a wall clock that runs fast changes no rate" {
    FAKETIME_DONT_FAKE_MONOTONIC=1 faketime -f '+0 x1000' heaptrend run -o clock.ht \
        env -u LD_PRELOAD -u FAKETIME shapes plain 5
    only_finding clock planted_leak 6000000
}

@test "with a full disk the program runs on, and what was recorded reads" {
    mkdir small
    unshare -Urm true || skip "needs user namespaces"
    run -0 unshare -Urm sh -c 'mount -t tmpfs -o size=4k none small &&
        heaptrend run -o small/full.ht daemon 6 && heaptrend report small/full.ht'
    [[ $output == *'No space left'*'served 6000 clients'*' in daemon (pid '*'remember_client'* ]]
}

@test "when the recording cannot start, the program does" {
    run -4 heaptrend run -o /nonexistent/folder/x.ht sh -c 'echo hello; exit 4'
    [[ $output == *hello* && $output == *'cannot write /nonexistent/folder/x.ht'* ]]
}

@test "with --detach the program keeps the pid, and has no new child" {
    heaptrend run --detach -o detached.ht processes count_signals 6 >detached.out 2>detached.err 3>&- &
    eventually grep -q ready detached.out
    [[ $(<detached.out) == "ready $!" && -z $(<"/proc/$!/task/$!/children") ]]
    wait $!
    eventually grep -q '^Recording: detached.ht' detached.err
    only_finding detached planted_leak 6000000
    refuses 127 'cannot run' run --detach ./missing
}

@test "an earlier recording is moved aside, and a restart loop keeps a bounded number" {
    heaptrend run -o loop.ht shapes plain 1
    cp loop.ht first.copy
    heaptrend run -o loop.ht true
    cmp loop.ht.1 first.copy
    mkdir default
    for _ in {1..30}; do
        heaptrend run -o loop.ht true
        (cd default && heaptrend run true)
    done 2>/dev/null
    kept=(loop.ht*) defaults=(default/heaptrend.true.*.ht)
    [[ ${#kept[@]} == 10 && ${#defaults[@]} == 21 ]]
    cmp loop.ht.9 first.copy
}

@test "a script of 10,000 commands runs through, and leaves a small recording" {
    # shellcheck disable=SC2016
    run -0 --separate-stderr heaptrend run -o script.ht sh -c 'i=0; while [ $i -lt 10000 ]; do /bin/true; i=$((i + 1)); done; echo $i'
    [[ $output == 10000 ]]
    (($(stat -c %s script.ht) < 300000))
}

@test "a writer that is killed while it compacts leaves a whole recording" {
    # Each snapshot adds a tick, and after some 450 of them the recording is written anew.
    strace -o /dev/null -e trace=rename -e inject=rename:signal=KILL \
        heaptrend run -o compacting.ht processes count_signals 60 >compacting.out 2>&1 3>&- &
    eventually grep -q ready compacting.out
    orphan=$(awk '/ready/ { print $2 }' compacting.out)
    while heaptrend snapshot -o /dev/null "$orphan"; do :; done
    kill "$orphan"
    [[ -s compacting.ht.new ]]
    run -0 --separate-stderr heaptrend snapshot -o whole.ht compacting.ht
    [[ -z $(heaptrend report compacting.ht 2>&1 >/dev/null) ]]
}

@test "another user can neither take a snapshot nor read the recording or a segment" {
    needs_root
    start private -o private.ht processes count_signals 3
    as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    name=$(grep -om1 'heaptrend\.[0-9a-f]\{16\}' "/proc/$program/maps")
    request='import socket, sys
line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
line.connect("\0" + sys.argv[1])
line.send(b"\2" + bytes(35))
print(len(socket.recv_fds(line, 99, 1)[1]))'
    [[ $(/usr/bin/python3 -c "$request" "$name") == 1 ]]
    [[ $("${as_nobody[@]}" /usr/bin/python3 -c "$request" "$name") == 0 ]]
    run ! "${as_nobody[@]}" ls "/proc/$program/map_files" "/proc/$supervisor/fd"
    [[ $(stat -c %a private.ht) == 600 ]]
    wait "$supervisor"
}

@test "the tracker keeps under 1 MB resident in a small process" {
    resident() {
        "$@" sh -c 'sleep 1; cat /proc/$$/smaps' 2>/dev/null | awk '/^(Anonymous|Pss_Shmem)/ { sum += $2 }
            /memfd:/ { shared = 1 } /^Rss/ { sum += shared * $2; shared = 0 } END { print sum }'
    }
    added=$(($(resident heaptrend run -o small.ht) - $(resident env)))
    ((added > 0 && added < 1000))
}
