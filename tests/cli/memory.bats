# shellcheck disable=SC2016 # the dollars in single quotes are those of jq
load common

# 16 KiB, a hundred times a second.
RATE=98304000

setup_file() {
    for mode in $(memory); do
        record "$mode" memory "$mode" 12
    done
    finish
}

@test "mappings count by what is resident" { only_finding mappings map $RATE mmap; }
@test "a mapping that is partly unmapped counts by what is left" { only_finding partial_unmap map $RATE mmap; }
@test "mremap" { only_finding remap map $RATE mmap; }
@test "a reservation counts as it is committed" {
    only_finding commit map $RATE mmap
    grep -q 'It maps nothing new' commit.err
    run ! grep 'It maps nothing new' mappings.err
}
@test "sbrk" { only_finding program_break program_break $RATE mmap; }
@test "reservations are no use" { steady reservations; }
@test "nor is what madvise has given back" { steady given_back; }
@test "nor the stacks of threads that are joined or detached" { steady joined; }

@test "the stacks of threads that are never joined are charged to their creator" {
    holds '.findings[0] | .kind == "thread-stack" and .site.function == "start_helper"
        and .stacks[0].frames[0].function == "pthread_create"' report unjoined.ht
    holds '.processes[0].rss_bytes_per_minute.total as $rss | .findings[0].bytes_per_minute | near($rss; 0.2)' report unjoined.ht
}

@test "RSS is split into mappings, what the allocator holds free, and the unexplained" {
    holds ".processes[0] | (.rss_bytes_per_minute.mappings | near($RATE; 0.2)) and (.rss_grows_without_heap | not)" report mappings.ht
    holds ".processes[0].rss_bytes_per_minute.unexplained | near($RATE; 0.2)" report raw_mappings.ht
    holds '.processes[0].rss_bytes_per_minute | .total as $total | .allocator_free | near($total; 0.2)' report fragmentation.ht
}

@test "RSS that grows without the heap is a verdict, with a cure, and fails a check" {
    grep -q '^heaptrend: fragmentation' fragmentation.err
    grep -q MALLOC_ARENA_MAX fragmentation.err
    grep -q 'Raw system calls' raw_mappings.err
    run -1 heaptrend check raw_mappings.ht
}
