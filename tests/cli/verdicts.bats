# shellcheck disable=SC2016 # the dollars in single quotes are those of jq
load common

# The recordings are those of tests/corpus/cases, and the answers here are model-labelled.
setup_file() {
    cp "$BATS_TEST_DIRNAME"/../corpus/*.ht .
}

# says NAME PATTERN
says() {
    heaptrend report "$1.ht" | tee /dev/stderr | grep -E -- "$2" >/dev/null
}

@test "5 MB is found under 60 MB peaks, at its line" {
    only_finding daemon remember_client 14880000
    holds ".findings[0].site.line == 27 and (.peak_bytes | near(64e6; 0.2))
        and (.findings[0] | .interval[0] < .bytes_per_minute and .bytes_per_minute < .interval[1]
             and (.blocks_per_minute | near(60000; 0.2)))" report daemon.ht
    says daemon '^heaptrend: 1 growing site in daemon \(pid [0-9]*\), 2[0-9] s'
    says daemon 'Called from accept_client daemon.c:[0-9]* < main daemon.c:'
    says daemon '^Large but not growing: render_report daemon.c:[0-9]* \(peaks at .* MB, always freed\)'
}

@test "with the leak fixed, the peaks are no finding, and the report says what it rules out" {
    steady fixed
    says fixed '^Only a leak of under .*B/min could have been missed'
    holds '.sites[] | select(.site.function == "render_report") | .verdict == "transient"' report fixed.ht
}

@test "held blocks are growing until they have piled up for ten minutes, and then a leak" {
    holds '.verdict == "growing" and .findings[0].reason == "blocks-pile-up"' report --to 10min held_for_long.ht
    holds '.verdict == "leak" and (.findings | length) == 1 and .findings[0].reason == "keeps-piling-up"
        and .findings[0].kept.held > 0.95' report held_for_long.ht
}

@test "a heap's rise to the room that its peaks need is not carried on into the time to the limit" {
    holds '.charged_bytes_per_minute.total > 10 * .findings[0].bytes_per_minute' report thunks.ht
    says thunks '^If this growth goes on adding [1-3][0-9] MB/min to RSS'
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

@test "a leak beside such a cache is found, and the cache is not blamed" {
    only_finding leak_beside_refresh keep_entry 8800000
}

@test "a cache that levels off is shown with its span" {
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

@test "a leak that moves from one stack to another is counted once" {
    only_finding moving moving 6000000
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
    holds '.findings[0] | (.live_bytes | near(1.4e6; 0.1)) and .peak_bytes >= 4e6' report large_vector.ht
    holds '.findings == []' report --suppressions <(echo leak:double_journal) large_vector.ht
}

@test "RSS that creeps as a large block fills leaves that block in doubt" {
    holds '.verdict == "too-early" and .findings == [] and [.sites[] | select(.in_doubt).reason] == ["block-may-fill"]' report reserved.ht
    says reserved '^May be growing: reserved shapes.c'
}

@test "a large block that fills is found, even where the allocator keeps the pages of peaks" {
    only_finding reserved_under_peaks reserved_under_peaks 24000000
    holds '.findings[0].reason == "block-fills"' report reserved_under_peaks.ht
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
    says among_random_lives '^(May be growing:|1 .*) open_session'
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
    says recycled '^That leaves out 7 processes'
}

@test "a program's own pool is trended" {
    only_finding pool take_slot 6000000 pool
}

# reaches_limit NAME BYTES_PER_MINUTE: the machine's limit, of which little was in use
reaches_limit() {
    holds "[.processes[] | select(.minutes_to_limit) | .minutes_to_limit * $2 / .memory_limit_bytes] |
        length > 0 and all(near(0.9; 0.2))" report "$1.ht"
}

@test "the time to the limit goes by what the kernel charges all workers, at the end" {
    reaches_limit workers 18e6
    reaches_limit untouched 24.6e6
    reaches_limit speeds_up 60e6
}

@test "a leak that speeds up says so, holds all that piled up, and is checked as it goes now" {
    holds '.findings[0] | (.end_bytes_per_minute | near(60e6; 0.2)) and (.changed_seconds | near(12; 0.05))
        and (.live_bytes | near(5.2e6; 0.1))' report speeds_up.ht
    says speeds_up 'It has sped up to .* since 12 s'
    run -1 heaptrend check --max-rate 40MB/min speeds_up.ht
    holds '.findings[0] | .end_bytes_per_minute == .bytes_per_minute and .changed_seconds == null' report daemon.ht
}

@test "a few chunks from changing stacks are one leak, though the exit frees them" {
    only_finding chunks add_chunk 800000
}

@test "memory outside malloc counts by what is resident" {
    for name in mappings partial_unmap remap commit; do
        only_finding "$name" map 98304000 mmap
    done
    only_finding program_break program_break 98304000 mmap
    holds '.findings[0] | .kind == "thread-stack" and .site.function == "start_helper"' report unjoined.ht
    for name in reservations given_back joined; do
        steady "$name"
    done
}

@test "memory that no code allocates is a finding, with its cure, and fails a check" {
    only_finding raw_mappings '(not tracked)' 98304000 unexplained
    says raw_mappings 'Raw system calls'
    only_finding fragmentation '(free in the allocator)' 1e8 allocator-free
    says fragmentation MALLOC_ARENA_MAX
    only_finding copied_pages '(copied on write)' 98304000 copy-on-write
    says copied_pages '^heaptrend: copy-on-write growth in'
    for name in raw_mappings fragmentation copied_pages; do
        run -1 heaptrend check "$name.ht"
    done
}

@test "uneven fragmentation comes before the small leak that pins it, and names it" {
    holds '[.findings[].kind] == ["allocator-free", "malloc"] and .findings[0].stacks[0].frames[0].function == "keep_summary"' report holes.ht
    says holes '^heaptrend: fragmentation and 1 growing site'
}

@test "a rise to the peaks' high-water mark is no growth, nor are pages that are lazily freed" {
    steady high_water
    steady lazily_freed
}

@test "shared memory is found by its site" {
    only_finding shared_frames share_frame 98304000 mmap
}

@test "workers that pile up are not cleared, though each is level" {
    holds '.verdict == "too-early"' report idle_workers.ht
    says idle_workers '^RSS is rising at the end'
}

@test "a surge is a finding if the process is killed in it, and in doubt if it is not" {
    only_finding killed_in_surge expand_entity 4.8e9
    holds '.findings[0].reason == "runaway" and .processes[0].ended == {signal: "SIGKILL"}' report killed_in_surge.ht
    says killed_in_surge 'was killed by SIGKILL at 16 s, with an RSS of 1[12][0-9] MB'
    holds '.verdict == "too-early" and .processes[0].ended == {status: 0}' report surge.ht
    steady killed_at_rest
}

@test "growth that slows but goes on is a finding" {
    holds '[.findings[] | .site.function, .reason] == ["widen_line", "rises-with-total"]' report longest_lines.ht
}

@test "blocks that outgrow the process are freed unseen, unless they are only untouched" {
    holds '.verdict == "too-early" and [.sites[] | select(.in_doubt).reason] == ["freed-unseen"]' report freed_unseen.ht
    only_finding untouched open_buffer 3e9
}

@test "--explain gives each site's evidence and reason" {
    heaptrend report --explain daemon.ht >explained
    grep -A1 'Reason: blocks-pile-up' explained | grep -q 'survivors: 15 MB/min'
    grep -A1 ' render_report ' explained | grep -q 'Reason: frees-its-peaks'
}

@test "in every recording the parts add up, now is at most the peak, and a site at most its heap" {
    for file in *.ht; do
        figures_agree "$file"
    done
}

@test "every view shows a finding that no code allocates, alone and in a fleet" {
    for format in table json markdown csv html svg pprof folded callgrind massif dot; do
        heaptrend report --format "$format" -o "holes.$format" holes.ht
        heaptrend report --format "$format" -o "fleet.$format" holes.ht fragmentation.ht copied_pages.ht
    done
    grep -l 'free in the allocator' {holes,fleet}.{table,json,markdown,csv,html} | wc -l | grep -qx 10
    heaptrend check --baseline fragmentation.ht fragmentation.ht
}

@test "prepared statements that pile up, and a proxy's cache that fills, are one finding each" {
    for name in postgresql_prepare varnish_filling; do
        holds '(.findings | length) == 1 and .findings[0].bytes_per_minute > 0.8 * .charged_bytes_per_minute.heap' report "$name.ht"
    done
}

@test "real servers under steady load have no leak" {
    while read -r name _; do
        steady "$name"
    done < <(grep ' server$' "$BATS_TEST_DIRNAME/../corpus/cases" | grep -Ev '^(haproxy|mariadb) ')
}

@test "the pools of haproxy and MariaDB, which still fill after ten minutes, are what the kernel's count bears out" {
    for name in haproxy mariadb; do
        holds '.verdict == "growing" and (.findings | length) == 1
            and .findings[0].bytes_per_minute < 1.25 * .charged_bytes_per_minute.total' report --to 10min "$name.ht"
    done
}
