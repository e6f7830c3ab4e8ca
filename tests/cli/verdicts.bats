# shellcheck disable=SC2016 # the dollars in single quotes are those of jq
load common

setup_file() {
    for mode in clean two_leaks one_object recursion cache refreshed_cache inherited_cache paused_cache \
        idle_tail slow_teardown chunks buffer workers pool needle_by_size needle_by_depth \
        uneven_buffer large_vector reserved last_moments rebuilt recycled reserved_under_peaks among_expiring \
        lump displacing reloads among_random_lives dwindling mixed_sizes; do
        record "$mode" shapes "$mode" 14
    done
    record late shapes late 20
    record slow_fill shapes slow_fill 20
    record daemon daemon 20
    record fixed daemon 20 fixed
    record short shapes plain 1
    finish
}

@test "5 MB is found under 60 MB peaks, at its line" {
    only_finding daemon remember_client 14880000
    line=$(grep -n 'last_client = calloc' "$BATS_TEST_DIRNAME/../programs/daemon.c" | cut -d: -f1)
    holds ".findings[0].site.line == $line and (.peak_bytes | near(64e6; 0.2))
        and (.findings[0] | .interval[0] < .bytes_per_minute and .bytes_per_minute < .interval[1]
             and (.blocks_per_minute | near(60000; 0.2)))" report daemon.ht
    grep -q '^heaptrend: 1 leak in daemon (pid [0-9]*), 2[0-9] s' daemon.err
    grep -q '< accept_client daemon.c:[0-9]* < main daemon.c:' daemon.err
    grep -q '^Large but not growing: render_report daemon.c:[0-9]* (peaks at .* MB, always freed)' daemon.err
    [[ $(tail -1 daemon.err) == 'Recording: daemon.ht' ]]
}

@test "the leak is confirmed once, before the report" {
    head -1 daemon.err | grep -q '^heaptrend: leak confirmed in daemon .* at remember_client daemon.c:'
    [[ $(grep -c confirmed daemon.err) == 1 ]]
}

@test "with the leak fixed, the peaks raise no alarm, and the report says what it rules out" {
    steady fixed
    run ! grep confirmed fixed.err
    grep -q '^Nothing leaked faster than .*B/min' fixed.err
    holds '.sites[] | select(.site.function == "render_report") | .verdict == "transient"' report fixed.ht
}

@test "a short run is too early to say" {
    holds '.verdict == "too-early" and .findings == [] and .detection_limit_bytes_per_minute == null' report short.ht
}

@test "two leaks under one event loop and one wrapper are two findings, in the callers" {
    holds '[.findings[].site.function] == ["on_login", "on_search"]' report two_leaks.ht
}

@test "the parts of one object are one finding" {
    only_finding one_object make_order 6480000
    holds '.findings[0].stacks | length == 3' report one_object.ht
}

@test "recursion is folded" {
    only_finding recursion planted_leak 6000000
    holds '[.findings[0].stacks[].frames | length] | max < 12' report recursion.ht
}

@test "identical workers are joined" {
    only_finding workers planted_leak 18000000
    holds '.findings[0].processes == 3' report workers.ht
}

@test "60 kB/min is found beside 1 GB/s through the same wrapper, by size or by depth" {
    only_finding needle_by_size needle_by_size 62400
    only_finding needle_by_depth rare_event 62400
}

@test "churn and a full cache are steady" {
    steady clean
    steady cache
    holds '.sites[] | select(.site.function == "cache_entry") | .verdict == "plateau"' report cache.ht
}

@test "a cache that was filled elsewhere, inherited, or filled in a pause is no leak as it turns over" {
    steady refreshed_cache
    steady inherited_cache
    steady paused_cache
}

@test "a cache that levels off has its alarm withdrawn, and is shown with its span" {
    grep -A1 'leak confirmed.*cache_entry' slow_fill.err | grep -q 'alarm withdrawn: cache_entry'
    steady slow_fill
    holds '.stopped[0] | .site.function == "cache_entry" and (.stopped_seconds | near(11; 0.1))
        and (.bytes_per_minute | near(12e6; 0.2))' report slow_fill.ht
}

@test "a leak that has stopped is in a window before that, and absent from one after" {
    holds '.findings[0].site.function == "cache_entry"' report --to 10s slow_fill.ht
    holds '.findings == [] and .stopped == []' report --from 11.5s slow_fill.ht
}

@test "a late leak has its onset and its own rate, and a mark serves as a time" {
    only_finding late planted_leak 6000000
    holds '.findings[0] | (.began_seconds | near(10; 0.1)) and .running' report late.ht
    holds '.verdict == "steady"' report --to deploy late.ht
}

@test "neither a load that ends early nor a slow teardown hides a leak" {
    only_finding idle_tail planted_leak 6000000
    holds '.findings[0].running | not' report idle_tail.ht
    only_finding slow_teardown cache_entry 12000000
}

@test "a buffer that grows by realloc is growing" {
    only_finding buffer append_log 6000000
    holds '.verdict == "growing"' report buffer.ht
}

@test "a buffer that grew in spurts is not cleared because the exit freed it" {
    holds '.verdict != "steady"' report uneven_buffer.ht
}

@test "a vector that doubles too seldom for its own floor is found by the pages that it fills" {
    only_finding large_vector double_journal 6000000
    holds '.findings[0].live_bytes | near(4e6; 0.05)' report large_vector.ht
    holds '.findings == []' report --suppressions <(echo leak:double_journal) large_vector.ht
}

@test "RSS that rises steadily with no site to blame leaves no verdict" {
    holds '.verdict == "too-early" and .findings == []' report reserved.ht
    grep -q '^RSS rises steadily' reserved.err
}

@test "a large block that fills is named, even where the allocator keeps the pages of peaks" {
    for name in reserved reserved_under_peaks; do
        holds '.verdict != "steady" and .findings == []' report "$name.ht"
        grep -q "^RSS grows as if the block of 64 MB from $name shapes.c:[0-9]* were being filled" "$name.err"
    done
}

@test "a leak is found among blocks of its own stack that live for a quarter of the run" {
    only_finding among_expiring open_session 6000000
}

@test "entries that last, in a cache that stays as full as it was, are no leak" {
    steady displacing
}

@test "a leak stays one when its stack's other blocks dwindle as fast" {
    only_finding dwindling open_session 6000000
}

@test "a line that allocates in several ways is no wrapper" {
    only_finding mixed_sizes add_rule 6000000
}

@test "a part of a table that each reload forgets is a leak" {
    only_finding reloads open_session 8570000
}

@test "a leak that long lives may hide is found or named as in doubt, and never cleared" {
    holds '.verdict != "steady"' report among_random_lives.ht
    grep -qE '^(In doubt:|1 .*) open_session' among_random_lives.err
}

@test "one lump does not become the leak's whole life, wherever the window ends" {
    for end in {11,12}.{0..9}; do
        holds '.findings[0] | .began_seconds < 1 and (.bytes_per_minute | near(6.5e6; 0.2))' report --to "$end" lump.ht
    done
}

@test "a leak that began too late to be established is not cleared" {
    holds '.verdict == "too-early"' report last_moments.ht
}

@test "a table that is rebuilt near the end counts once" {
    steady rebuilt
    holds '.live_bytes | near(2e6; 0.1)' report rebuilt.ht
}

@test "a clean verdict says which processes it leaves out" {
    grep -q '^That leaves out 7 processes' recycled.err
}

@test "a program's own pool is trended, and the header does nothing without heaptrend" {
    only_finding pool take_slot 6000000 pool
    shapes pool 0.1
    shapes paused_cache 0.1
}

@test "the time left is the headroom over the rate" {
    holds '.processes[0] as $process | $process.minutes_to_limit > 0 and
        $process.minutes_to_limit * .findings[0].bytes_per_minute < $process.memory_limit_bytes' report daemon.ht
}

@test "a few chunks from changing stacks are one leak, though the exit frees them" {
    only_finding chunks add_chunk 800000
}
