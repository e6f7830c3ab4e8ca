#!/usr/bin/env bats
# The HTML report and the SVG flame graph, in headless Chromium and Firefox. Every check also fails on a
# console message or a network request.
load common

# Debian's python3-selenium is for Debian's own interpreter.
page_script() {
    BUILD=$BUILD /usr/bin/python3 -B "$BATS_TEST_DIRNAME/../page/$1" "${@:2}"
}

setup_file() {
    record daemon daemon 16
    record fixed daemon 16 fixed
    for mode in two_leaks workers buffer; do
        record "$mode" shapes "$mode" 14
    done
    record journal losses one_holder 14
    record cycles cycles pairs 14
    record late shapes late 4
    record paused shapes paused_cache 8
    capture massif valgrind --tool=massif --massif-out-file=massif.out shapes plain 2
    record short shapes plain 1
    record static shapes-static plain 2
    finish
    page_script made_up.py hostile 6 hostile.ht
    page_script made_up.py nested 6 nested.ht
    page_script made_up.py turns 5 turns.heaptrack
    page_script made_up.py teardown 5 teardown.heaptrack
    page_script made_up.py burst 20 burst.heaptrack
    "$BUILD/bench/stacks" program.ht 100000
    page_script made_up.py noise 100000 noise.ht
}

@test "the page shows the verdict, the leak beneath the peaks, and its source" {
    page_script checks.py Leak
}

@test "the page draws the path from a holder, and a lost cycle" {
    page_script checks.py Holders
}

@test "the flame graph weighs, zooms, searches and inverts, by mouse and by keyboard" {
    page_script checks.py Flame
}

@test "the table of sites sorts, filters and copies" {
    page_script checks.py Sites
}

@test "the header, the timeline and the flame graph agree" {
    page_script checks.py Totals
}

@test "the address keeps the view" {
    page_script checks.py Address
}

@test "the page works on a phone, and passes axe-core's rules of accessibility" {
    page_script checks.py Phone Accessibility
}

@test "diff has a differential flame graph" {
    page_script checks.py Differences
}

@test "the page suits clean, short, paused and forking runs" {
    page_script checks.py Runs
}

@test "the page suits other profilers' files, and fleets" {
    page_script checks.py Sources
}

@test "names stay text in the page and the SVG" {
    page_script checks.py Names
}

@test "with 100,000 stacks the page is under 5 MB" {
    page_script checks.py Large
}

@test "all of that holds in Firefox too" {
    PAGE_BROWSER=Firefox page_script checks.py
}
