# A pool's new chunk is the pool's, and not of the caller that found it empty.
load common

setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip "scans work only on x86-64"
    for mode in $(pools); do
        record "$mode" pools "$mode" 12
    done
    finish
}

@test "a hand-written free list heads its own finding" {
    holds '[.findings[].site.function] == ["refill"]' report free_list.ht
    holds '[.findings[].site.function] == ["refill"]' report small_pieces.ht
}

@test "so does a pool of the standard library" {
    holds '.findings != [] and all(.findings[]; .site.function | test("synchronized_pool_resource"))' report standard.ht
}

@test "a block that a pool passes on whole is its caller's" {
    holds '.findings[0].site.function == "keep_whole"' report oversized.ht
}

@test "a vector of short strings and empty containers is no pool" {
    holds '[.findings[].site.function] == ["keep_row"]' report rows.ht
}
