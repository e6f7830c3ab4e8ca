# What scans add to the verdicts and to the views.
load common

setup_file() {
    for mode in $(losses); do
        record "$mode" losses "$mode" 14
    done
    for mode in $(keepers); do
        record "$mode" keepers "$mode" 14
    done
    record unscanned --no-scan losses one_holder 14
    finish
}

@test "blocks that go on being lost are a leak among long lives of their own stack" {
    only_finding among_long_lives open_session 6000000
    holds '.findings[0] | .reason == "blocks-are-lost" and .kept.lost > 0.9 and .kept.certain' report among_long_lives.ht
    grep -q '^heaptrend: leak confirmed .* lost at open_session' among_long_lives.err
}

@test "blocks that were lost once, at the start, are none" {
    steady lost_at_the_start
}

@test "blocks that one holder keeps are one finding, which no live line calls a leak" {
    holds '(.findings | length) == 1 and (.findings[0] | (.bytes_per_minute | near(6e6; 0.2)) and .kept.held > 0.9
        and (.kept.holders[0] | (.text | startswith("journal (losses.c:")) and .path[0].kind == "global"))' report one_holder.ht
    holds '(.findings | length) == 2 and all(.findings[]; .kept == null)' report unscanned.ht
    run ! grep 'leak confirmed' one_holder.err
}

@test "collections within a growing one are part of its finding" {
    holds '[.findings[].kept.holders[0].path[0].name] == ["sessions"]' report nested.ht
}

@test "different holders are different findings, though they grow in step or share the line that allocates" {
    holds '[.findings[].kept.holders | map(.path[0].name) | unique] | sort == [["errors"], ["sessions"]]' report in_step.ht
    holds '[.findings[].site.function] | sort == ["log_access", "log_error"]' report one_helper.ht
}

@test "the table, Markdown, the page and diff say why the blocks are alive" {
    for format in table markdown html; do
        heaptrend report --format $format one_holder.ht | grep -q 'Held by journal'
        heaptrend report --format $format among_long_lives.ht | grep -q 'Lost: no pointer'
    done
    heaptrend snapshot --at 1s -o early.ht one_holder.ht
    heaptrend diff early.ht one_holder.ht | grep -q 'Held by journal'
}

@test "check --lost fails on lost blocks alone, and does not pass growth that no scan has seen" {
    run -1 heaptrend check --lost among_long_lives.ht
    run -1 heaptrend check one_holder.ht
    run -0 heaptrend check --lost one_holder.ht
    run -3 heaptrend check --lost unscanned.ht
}

@test "the metrics call a loss a leak, and give its rate" {
    heaptrend run -o metered.ht --textfile metered.prom losses among_long_lives 100 2>metered.err 3>&- &
    eventually grep -q '^heaptrend_verdict{verdict="leak".*} 1' metered.prom
    rate=$(awk '/^heaptrend_growth_lost_bytes_per_second/ { print int($NF) }' metered.prom)
    kill $!
    wait $! || true
    ((rate > 50000 && rate < 150000))
}
