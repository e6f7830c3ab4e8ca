load common

setup_file() {
    record daemon daemon 16
    record fixed daemon 16 fixed
    record threads shapes threads 10
    record two_leaks shapes two_leaks 10
    record short shapes clean 1
    eventually heaptrend report daemon.ht
    pid=$(heaptrend report --format json daemon.ht | jq '.processes[0].pid')
    supervisor=$(awk '/^PPid/ { print $2 }' "/proc/$pid/status")
    eventually has_lasted daemon 2
    heaptrend snapshot -o early.ht "$pid"
    eventually has_lasted daemon 11
    heaptrend snapshot -o late.ht "$supervisor"
    has_lasted early 2
    has_lasted late 11
    finish
}

@test "snapshots of a live process, by its pid or its supervisor's, show the leak between them" {
    holds '[.findings[].site.function] == ["remember_client"] and .window_seconds[0] >= 2
        and (.findings[0].bytes_per_minute | near(14880000; 0.2))' diff early.ht late.ht
    [[ $(heaptrend diff early.ht late.ht) == "$(heaptrend diff late.ht early.ht)" ]]
}

@test "diff is not fooled by a snapshot on a peak" {
    heaptrend snapshot --at 4.5s -o trough.ht daemon.ht
    heaptrend snapshot --at 14.85 -o peak.ht daemon.ht
    holds '[.findings[].site.function] == ["remember_client"]
        and (.sites[] | select(.site.function == "render_report") | .change_bytes > 30e6)' diff trough.ht peak.ht
}

@test "diff compares two runs by name" {
    holds '.findings == [] and .gone[0].site.function == "remember_client"' diff daemon.ht fixed.ht
    holds '.findings[0].change == "new"' diff fixed.ht daemon.ht
    heaptrend diff daemon.ht fixed.ht | grep -q '^gone .* remember_client'
}

@test "check gates on the rate, and a short run never passes" {
    run -0 heaptrend check fixed.ht
    run -1 heaptrend check daemon.ht
    run -1 heaptrend check --max-rate 5MB/min fixed.ht daemon.ht short.ht
    run -0 heaptrend check --max-rate '1 MiB/s' daemon.ht
    run -3 heaptrend check short.ht fixed.ht
    run -3 heaptrend check --max-rate 1kB/h fixed.ht
    run -2 heaptrend check missing.ht
}

@test "check counts only what is new since a baseline" {
    run -0 heaptrend check --baseline late.ht daemon.ht
    run -1 heaptrend check --baseline fixed.ht daemon.ht
    run -1 heaptrend check --baseline daemon.ht two_leaks.ht
}

@test "report filters by thread, function, module and process" {
    holds '.findings | length == 2' report threads.ht
    holds '[.findings[].bytes_per_minute | near(1872000; 0.2)] == [true]' report --thread indexer threads.ht
    holds '[.findings[].site.function] == ["on_search"]' report --function on_sea two_leaks.ht
    holds '.findings | length == 2' report --module shapes --process shapes two_leaks.ht
    refuses 2 'no stack' report --function nowhere two_leaks.ht
    refuses 2 'no process' report --process 1 two_leaks.ht
}

@test "report ranks sites by other figures, by self or total" {
    heaptrend report --sort peak daemon.ht | grep -A1 '^VERDICT' | grep -q '^transient .* render_report'
    heaptrend report --sort growth daemon.ht | grep -A1 '^VERDICT' | grep -q '^leak .* remember_client'
    holds '.sites[0] | .site.function == "main" and (.allocated_bytes > 250e6)' report --sort allocated --total daemon.ht
}

@test "report shows the source, and run's report does not" {
    heaptrend report daemon.ht | grep -q '> *[0-9]* *last_client = calloc'
    run ! grep calloc daemon.err
}

@test "suppressions take out a finding, and the report says so" {
    printf '# known\r\nleak:on_login\r\n' >known.supp
    holds '[.findings[].site.function] == ["on_search"] and .suppressed == 1' report --suppressions known.supp two_leaks.ht
    echo leak:shapes.c >all.supp
    run -0 heaptrend check --suppressions all.supp two_leaks.ht
    echo on_login >bad.supp
    refuses 2 bad.supp:1 report --suppressions bad.supp two_leaks.ht
}

@test "-o picks the format by extension, and never overwrites a recording" {
    heaptrend report -o out.json daemon.ht
    jq -e '.schema == 1' out.json
    refuses 2 'would destroy' report -o fixed.ht daemon.ht
    refuses 2 'No space left' report -o /dev/full daemon.ht
}

@test "a recording is private, and plain zstd" {
    [[ $(stat -c %a daemon.ht early.ht | sort -u) == 600 ]]
    zstd -t daemon.ht
}

@test "a torn recording reads up to the tear, says so, and cannot pass a check" {
    head -c $(($(stat -c %s fixed.ht) - 30)) fixed.ht >torn.ht
    run -0 --separate-stderr heaptrend report torn.ht
    [[ $output == 'heaptrend: no verdict'*'render_report'*'end is missing'* ]]
    heaptrend report torn.ht 2>&1 >/dev/null | grep -q 'torn.ht is cut off after byte'
    run -3 heaptrend check torn.ht
}

@test "recordings of format 1 still read" {
    holds '[.findings[] | [.site.function, .site.line != null, (.bytes_per_minute | near(6e6; 0.1))]]
        == [["planted_leak", true, true]] and .marks[0].text == "deploy"' report "$BATS_TEST_DIRNAME/../data/format-1.recording"
}

@test "bad input gets one line that names the cause" {
    : >empty.ht
    head -c 40 daemon.ht >stub.ht
    { head -c 20 daemon.ht && printf '\x63\0\0\0'; } >future.ht
    refuses 2 'No such file' report missing.ht
    refuses 2 'is empty' report empty.ht
    refuses 2 'cut off' report stub.ht
    refuses 2 'not a heaptrend recording' report /etc/passwd
    refuses 2 'Is a directory' report /
    refuses 2 'format version 99' report future.ht
    refuses 2 'no option --frobnicate' report --frobnicate daemon.ht
    refuses 2 'no format "xml"' report --format xml daemon.ht
    refuses 2 'not a duration' report --from soon daemon.ht
    refuses 2 'past the end' snapshot --at 1h -o none.ht daemon.ht
    refuses 2 'is empty' report --from 9s --to 5s daemon.ht
    refuses 2 'not a rate' check --max-rate 5MB daemon.ht
    refuses 2 'two snapshots' diff daemon.ht
    refuses 2 'same moment' diff daemon.ht daemon.ht
    refuses 2 'not tracked' snapshot -o none.ht $$
    refuses 2 'no command "frob\x1b"' $'frob\e'
    refuses 127 'cannot run ./missing' run ./missing
    refuses 126 'Permission denied' run ./empty.ht
    [[ ! -e none.ht ]]
}

@test "every command has help with an example" {
    for command in run report snapshot diff check; do
        heaptrend "$command" --help | grep -A1 '^Example' | grep -q "heaptrend $command "
        heaptrend --help | grep -q "^  $command "
    done
}

@test "a snapshot cannot take the place of a recording that is being written" {
    heaptrend run -o busy.ht sleep 60 2>/dev/null 3>&- &
    eventually heaptrend report busy.ht
    refuses 2 "being written" snapshot -o busy.ht $!
    kill $!
    wait $! || true
    [[ ! -e busy.ht.1 ]]
}
