# What is said while the program runs. The verdicts themselves are tested on tests/corpus.
# shellcheck disable=SC2016 # the dollars in single quotes are those of jq
load common

setup_file() {
    record daemon --no-scan daemon 20
    record fixed daemon 20 fixed
    record slow_fill shapes slow_fill 20
    for mode in pool paused_cache inherited_cache needle_by_size needle_by_depth; do
        record "$mode" shapes "$mode" 14
    done
    heaptrend run --no-scan -o stopped.ht shapes plain 30 2>stopped.err 3>&- &
    local supervisor=$!
    eventually grep -q 'growing by' stopped.err
    kill -STOP "$supervisor"
    sleep 14
    kill -CONT "$supervisor"
    wait "$supervisor"
    finish
}

@test "a young leak that no scan has seen is announced once, as growth, before the report" {
    only_finding daemon remember_client 14880000
    head -1 daemon.err | grep -q '^heaptrend: growing by .* for .* at remember_client daemon.c:[0-9]*, in daemon'
    [[ $(grep -c "growing by\|confirmed" daemon.err) == 1 ]]
    [[ $(tail -1 daemon.err) == 'Recording: daemon.ht' ]]
}

@test "a leak is neither withdrawn nor lost because heaptrend was stopped, and the gap is told" {
    run ! grep withdrawn stopped.err
    only_finding stopped planted_leak 6000000
    grep -q '^Nothing was recorded from' stopped.err
}

@test "peaks raise no alarm" {
    head -1 fixed.err | grep -q '^heaptrend: no leak'
}

@test "a cache that levels off has its alarm withdrawn" {
    grep -A1 'growing by.*cache_entry' slow_fill.err | grep -q 'alarm withdrawn: cache_entry'
}

@test "60 kB/min is sampled beside 1 GB/s through the same wrapper" {
    holds '[.findings[].site.function] == ["needle_by_size"]' report needle_by_size.ht
    holds '[.findings[].site.function] == ["rare_event"]' report needle_by_depth.ht
}

@test "the frees of blocks from before a fork or a resume are counted" {
    # The worker does copy each of its parent's pages that it reuses.
    holds 'all(.findings[]; .kind == "copy-on-write") and any(.sites[]; .replaces_older)' report inherited_cache.ht
    steady paused_cache
}

@test "a program's own pool is tracked, and the header does nothing without heaptrend" {
    only_finding pool take_slot 6000000 pool
    shapes pool 0.1
    shapes paused_cache 0.1
}
