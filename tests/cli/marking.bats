#!/usr/bin/env bats
# The scan's reading and marking, on heaps whose fates are known: see tests/scan.
load common

ALLOCATORS=(glibc jemalloc tcmalloc mimalloc)
LEAKY=(plain children lists double_lists self_owners pairs rings freed_holders sizes alignments regrown interior
    threads ended_threads containers)

setup() {
    [[ $(uname -m) == x86_64 ]] || skip "heaps are read only on x86-64"
    # From 3.5 its pages are described in ways that are not read.
    if [[ $(readlink -f "$(cc -print-file-name=libmimalloc.so)") =~ \.so\.3\.([5-9]|[1-9][0-9]) ]]; then
        unread=mimalloc
        unset 'ALLOCATORS[-1]'
    fi
}

library() {
    case $1 in
    jemalloc) echo libjemalloc.so.2 ;;
    tcmalloc) echo libtcmalloc_minimal.so.4 ;;
    mimalloc) echo libmimalloc.so ;;
    esac
}

# scans JQ_EXPRESSION CASE [SCANNER_OPTION...]: it is true of the array of scans, on each allocator
scans() {
    local allocator
    for allocator in "${ALLOCATORS[@]}"; do
        # shellcheck disable=SC2086 # a case may have a size
        "${SCANNER:-scanner}" "${@:3}" "$(library "$allocator")" holdings $2 >scans.json
        jq -es --arg allocator "$allocator" "
            def examined: .allocator == \$allocator and (.untrue // 0) == 0;
            def total: .held + .lost + .unexamined;
            $1" scans.json >/dev/null || {
            echo "not true of $2 on $allocator: $1"
            tail -n 5 scans.json
            return 1
        }
    done
}

# scan JQ_EXPRESSION CASE: it is true of one scan, which examined the heap
scan() {
    scans "length == 1 and (.[0] | examined and ($1))" "$2"
}

@test "the sites that are lost are those that LeakSanitizer finds, and no other loses a block" {
    for case in "${LEAKY[@]}"; do
        run holdings-lsan "$case"
        leaked=$(grep -o ' in site_[a-z_]*' <<<"$output" | cut -d_ -f2- | jq -Rsc 'split("\n")[:-1] | unique')
        [[ $leaked != '[]' ]]
        scan "(.sites | map_values(select(.lost > 0)) | keys) == $leaked
            and (.sites | map_values(select(.lost > 0.7 * total)) | keys) == $leaked" "$case"
    done
}

@test "nothing is lost among 100,000 samples in queues that move, tables that rehash and vectors that relocate" {
    scans 'map(select(examined)) | length >= 7 and all(.examined > 100000 and all(.sites[]; .lost == 0))' moving -n 10
}

@test "a heap is read while a thread is inside the allocator" {
    scans 'map(select(examined)) | length >= 8 and all(.sites.kept_node.held == 300)' growing -n 10
}

@test "tagged pointers, the kernel's, and those in any kind of mapping hold blocks" {
    scan '(.sites | length) == 7 and all(.sites[]; .held == 300) and .sites.read_only.roots.mapping > 290' hidden
}

@test "stacks and TLS are told apart" {
    scan '.sites.on_stack.roots.stack == 120 and .sites.in_tls.roots.tls == 120' threads
}

@test "chains lead to the container that holds the blocks, though these were never written" {
    # A site's samples vote, so some may be outbid by the stale pointers that such blocks are full of.
    scan '[.sites | .tree, .table, .chain, .queue, .rows] | all(.by_holder >= 0.8 * total)' containers
}

@test "long lists and deep chains lead to their heads" {
    scan '.sites.kept_node.by_holder == 20000' lists
    scan '.sites.deep.by_holder >= 0.95 * 50000' deep
}

@test "lost blocks lie on their cycles, or hang from them" {
    local length=0
    for case in self_owners pairs rings; do
        length=$((length + 1))
        scan ".sites | .peer.on_cycle_of == {\"$length\": .peer.lost} and .child.below_cycle_of == {\"$length\": .child.lost}
            and .child.heads == {peer: .child.lost} and .child.lost > 0" "$case"
    done
}

@test "the children of a lost object have it as their head" {
    scan '.sites.child | .lost > 0 and .heads == {parent: .lost} and .below_cycle_of == {"0": .lost}' children
}

@test "blocks in the allocator's caches are not blocks" {
    scan '.sites.child | .lost > 0 and .heads == {child: .lost}' freed_holders
}

@test "probes say what keeps the whole heap" {
    scan '(.keepers | add) / .heap_bytes - 1 | fabs < 0.01' sizes
    scan '.keepers.kept_sized / .heap_bytes > 0.49 and (.keepers.lost / .lost_bytes - 1 | fabs) < 0.05' sizes
}

@test "large heaps take less than half their size to scan" {
    for case in large_buffers large_tree large_table large_shuffled; do
        scan '.heap_bytes > 30e6 and .peak_bytes < .heap_bytes / 2 and .sites.bulk.lost == 0' "$case 64"
    done
}

@test "a running process is read too" {
    scans 'all(examined and .sites.on_stack.roots.stack == 120 and .sites.plain.lost > 0)' threads -l
}

@test "a list that grows at its front keeps its holder in a running process" {
    # Such a scan is never certain, and now and then loses a race.
    scans 'map(select(examined and .sites.kept_node.by_holder == 300)) | length >= 12' pushing -l -n 20
}

@test "nothing is examined if the samples do not match the blocks" {
    scans 'all(.examined == 0 and (.error | test("not laid out")))' plain -w
}

@test "nothing is examined without the room for it, and the bound is kept" {
    for bytes in 100000 2000000 3000000 4000000; do
        SCANNER=scanner-sanitized scans "all(.examined == 0 and .peak_bytes <= $bytes and (.error | test(\"too much memory\")))" deep -m "$bytes"
    done
}

@test "nothing is examined in a version of an allocator that is not known" {
    [[ ${unread-} ]] || skip "every allocator here is read"
    scanner "$(library "$unread")" holdings plain | jq -e '.examined == 0 and .error != null'
}

@test "no corrupt or changing heap upsets the scan" {
    SCANNER=scanner-sanitized scans 'length == 60 and any(.error) and any(.error == null)' mixed -n 60 -s 1
    SCANNER=scanner-sanitized scans 'length == 3' moving -n 3 -l
}
