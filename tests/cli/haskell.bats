load common

# Set GHC to test with another compiler.
# build NAME SOURCE [FLAGS AND SOURCES...]; variants of one source share their objects.
build() {
    local programs=$BATS_TEST_DIRNAME/../programs
    "${GHC:-ghc}" -v0 -O -outputdir "$2.objects" -o "$1" "$programs/$2" "${@:3}"
}

# ghc_is SERIES...
ghc_is() {
    "${GHC:-ghc}" --numeric-version | grep -qFf <(printf '%s\n' "$@")
}

line_of() {
    grep -n -- "$2" "$BATS_TEST_DIRNAME/../programs/$1" | cut -d: -f1
}

LEAKS=(thunks-under-peaks thunks sessions stable-pointers pinned slices foreign-pointers threads private-threads deep-stack caf desk half-mended-desk)
CONTROLS=(peaks turnover cache evictions orphans selectors)

setup_file() {
    build tickets Tickets.hs
    build tickets-threaded Tickets.hs -threaded -g -fforce-recomp
    build heaps Heaps.hs
    build heaps-threaded Heaps.hs -threaded -rtsopts
    # GHC would leave the object beside its source.
    cp "$BATS_TEST_DIRNAME/../programs/queries.c" .
    build queries Queries.hs -g -threaded -with-rtsopts=-N2 queries.c
    strip heaps -o heaps-stripped
    if ghc_is 9.6. 9.10.; then
        build tickets-mapped Tickets.hs -finfo-table-map -fforce-recomp
        strip tickets-mapped
        record tickets-mapped ./tickets-mapped
    fi

    for mode in "${LEAKS[@]}" "${CONTROLS[@]}"; do
        record "$mode" ./heaps "$mode" 14
    done
    record tickets ./tickets
    record tickets-threaded ./tickets-threaded
    record stripped ./heaps-stripped sessions 14
    record stripped-thunks ./heaps-stripped thunks 14
    finish
    record queries ./queries 10
    record parallel ./heaps-threaded sessions 14 +RTS -N2 -c
    record nonmoving ./heaps-threaded sessions 14 +RTS -xn
    record catalog ./heaps catalog 14
    record forced-catalog --force-gc 4s ./heaps catalog 14
    record large-evictions ./heaps large-evictions 14
    record forked ./heaps forked 14
    record busy ./heaps busy-slow-thunks 14
    record forced --force-gc 500ms ./heaps busy-slow-thunks 14
    finish
}

# heap_leak NAME FUNCTION BYTES_PER_MINUTE: the one finding in the Haskell heap
heap_leak() {
    holds "[.findings[] | select(.kind == \"ghc-heap\")] | length == 1 and (.[0] | .verdict == \"growing\"
        and (.site.function | startswith(\"$2\")) and (.bytes_per_minute | near($3; 0.15)))" report "$1.ht"
}

# held_by NAME PATTERN: the first holder of its first finding in the Haskell heap
held_by() {
    holds "[.findings[] | select(.kind == \"ghc-heap\")][0].kept | .held == 1 and (.holders[0].text | test(\"$2\"))" report "$1.ht"
}

@test "of two callers of newCString, the one that leaks is named" {
    for variant in tickets tickets-threaded; do
        holds '(.findings | length) == 2 and (.findings[0].site.function | startswith("Main.issueTicket"))
            and all(.findings[0].stacks[].frames[]; .function // "" | contains("checkTicket") | not)' report $variant.ht
    done
    grep -q '^The growth is in C allocations ([^)]*)[.]$' tickets.err
}

@test "a leak behind a safe call has its line with -g, and a name marked as inferred without" {
    holds ".findings[1].site | .function == \"Main.archiveTicket\" and (.file | endswith(\"Tickets.hs\"))
        and (.line - $(line_of Tickets.hs '<- duplicate') | fabs) <= 1" report tickets-threaded.ht
    holds '.findings[1].site.function | test("^Main[.].* [(]inferred[)]$")' report tickets.ht
}

@test "a long safe call never gets another thread's stack, in a program with Template Haskell" {
    holds '(.findings | length) == 1 and .findings[0].site.function == "query_user"' report queries.ht
    heaptrend report --format json --sort allocated --limit 0 queries.ht |
        jq '[(.findings, .sites)[].stacks[] | {held: .live_bytes, names: ([.frames[].function] | tostring)}]' >stacks.json
    # shellcheck disable=SC2016
    jq -e 'def with($text): map(select(.names | contains($text)));
        (with("query_user") | with("fetchOrder")) + (with("query_order") | with("fetchUser")) == []
        and (with("query_user") | (with("fetchUser") | map(.held) | add) > 0.9 * (map(.held) | add))' stacks.json
}

# Each visit leaves a thunk of 40 bytes and a function of 16.
@test "thunks that pile up under peaks are one finding, named by their function" {
    heap_leak thunks-under-peaks Main.countVisit $((56 * 35 * 6000))
    holds '(.findings | length) == 1' report thunks-under-peaks.ht
    grep -q '^The growth is in the Haskell heap ([^)]*)[.]$' thunks-under-peaks.err
    grep -q ' in thunks of Main[.]' thunks-under-peaks.err
}

@test "markdown says where the growth is, and in which closures" {
    heaptrend report -o thunks.md thunks-under-peaks.ht
    grep -q '^The growth is in the Haskell heap ' thunks.md
    grep -q ' in thunks of Main[.]' thunks.md
}

@test "a slow leak is found in a program that never collects" {
    heap_leak thunks Main.countVisit $((56 * 6000))
}

@test "records, their map and their keys are one finding, beside a large heap, in any runtime" {
    for variant in sessions parallel stripped forked nonmoving; do
        heap_leak $variant Main.Session $((96 * 10 * 6000))
        held_by $variant 'thread.* > IORef > Map > Main.Session$'
    done
}

@test "a small leak beside a large map of the same constructors has its own rate and size, also with --force-gc" {
    for variant in catalog forced-catalog; do
        heap_leak $variant Main.Session $((96 * 10 * 6000))
        holds '.findings[0].live_bytes < 1.6e6' report $variant.ht
    done
}

@test "two holders that grow in step are two findings, and mending one leaves the other as it was" {
    holds '[.findings[].kept.holders[0].text | sub(".*Main.Desk > "; "")] ==
        ["Chan > Main.Session", "IORef > list > Main.Session"]' report desk.ht
    run heaptrend diff desk.ht half-mended-desk.ht
    [[ $output == *gone* && $output != *new* ]]
    heaptrend check --baseline desk.ht half-mended-desk.ht
    run heaptrend check --baseline half-mended-desk.ht desk.ht
    [[ $status == 1 ]]
}

@test "holders last through a merge" {
    holds '.findings[0].kept.holders[0].text | endswith("Map > Main.Session")' report sessions.ht parallel.ht
}

@test "a CAF is a root, and heads its finding" {
    heap_leak caf Main.serials $((40 * 10 * 6000))
    held_by caf '^CAF Main.serials > list$'
    grep -q ' in list cells$' caf.err
}

@test "what stable pointers keep is a leak" {
    heap_leak stable-pointers Main.Session $((32 * 20 * 6000))
    held_by stable-pointers '^stable pointers > Main.Session$'
}

@test "pinned ByteStrings are said to be pinned memory" {
    heap_leak pinned "main thread > " $((1100 * 6000))
    held_by pinned 'IORef > list > ByteString$'
    grep -q '^The growth is in pinned memory ' pinned.err
}

@test "slices are told from the buffers that they pin" {
    heap_leak slices Main.Ticket $((8100 * 6000))
    grep -A1 '^1 ' slices.err | grep -q 'MB/min  *in pinned bytes that no ByteString uses$'
}

@test "much C memory that waits for finalizers is a finding, with its cure" {
    holds '(.findings | length) == 1 and (.findings[0] | .reason == "finalizers-lag"
        and (.bytes_per_minute | near(4 * 4000 * 6000; 0.15)))' report large-evictions.ht
    grep -q finalizeForeignPtr large-evictions.err
}

@test "foreign pointers that are never finalized leak on both sides" {
    holds '(.findings[0] | .kind == "malloc" and (.site.function | startswith("Main."))
        and (.bytes_per_minute | near(4 * 1000 * 6000; 0.15))) and .findings[1].kind == "ghc-heap"' report foreign-pointers.ht
    grep -q '^The growth is in C allocations ([^)]*) and the Haskell heap ' foreign-pointers.err
    grep -q 'About as many ForeignPtrs are held by .* > IORef > list > ForeignPtr$' foreign-pointers.err
}

@test "threads that wait for ever are a leak" {
    heap_leak threads Main.awaitTurn $((1080 * 6000))
    held_by threads 'MVar > threads.* blocked on an MVar in Main.awaitTurn'
    grep -q 'in Haskell threads: 1,[0-9]* now$' threads.err
    grep -q 'in the stacks of Haskell threads: 9[0-9][0-9] B for each$' threads.err
}

@test "a thread's label is shown if it is a literal of the program's, and is never recorded otherwise" {
    if ghc_is 9.6. 9.8. 9.10.; then
        grep -qF 'threads "waiter-" blocked' threads.err
    fi
    held_by private-threads 'MVar > threads blocked on an MVar'
    [[ $(zstd -dc private-threads.ht | grep -c some-user) == 0 ]]
}

@test "a stack that deepens is headed by its function" {
    heap_leak deep-stack Main.serve $((16 * 100 * 6000))
    held_by deep-stack '^a thread in Main.serve'
}

@test "-finfo-table-map gives a stripped program its names and lines" {
    ghc_is 9.6. 9.10. || skip "this GHC has no such tables, or none that are read"
    holds '.findings[0].site | .function == "Main.issueTicket" and (.file | endswith("Tickets.hs")) and .line > 0' \
        report tickets-mapped.ht
}

@test "attach --force-gc counts the heap of a program that never rests" {
    ./heaps busy-slow-thunks 600 3>&- &
    local pid=$!
    eventually grep -q '^4200000000-' "/proc/$pid/maps"
    run heaptrend attach --force-gc 500ms --duration 10s -o attached.ht "$pid"
    kill "$pid"
    heap_leak attached Main.countVisit $((56 * 5 * 6000))
}

@test "peaks, turnover, a full cache, and what the collector would drop are no leak" {
    for mode in "${CONTROLS[@]}"; do
        steady "$mode"
        holds '.processes[0].untracked == null and all(.sites[]; .kind != "mmap")' report "$mode.ht"
    done
    grep -q '^C memory has risen while finalizers wait' evictions.err
}

@test "a program that never rests and never collects in full is not cleared, until it is made to" {
    holds '.verdict == "too-early"' report busy.ht
    grep -q -- --force-gc busy.err
    heap_leak forced Main.countVisit $((56 * 5 * 6000))
    refuses 2 --force-gc run --force-gc 0 true
}

@test "a stripped program gets one line on what is missing" {
    [[ $(grep -c 'is stripped.*--no-strip' stripped-thunks.err) == 1 ]]
    holds '.findings | length == 1 and .[0].kind == "ghc-heap"' report stripped-thunks.ht
}

@test "every program ends as it does alone" {
    [[ $(cat ./*.status | sort -u) == 0 ]]
    script=$BATS_TEST_DIRNAME/../../scripts/lint
    run --separate-stderr shellcheck --enable=all "$script"
    alone="$status $output"
    run --separate-stderr heaptrend run -o shellcheck.ht shellcheck --enable=all "$script"
    [[ "$status $output" == "$alone" && -n $output ]]
}

@test "--debug-dir takes names from an unstripped copy without DWARF, and says when it has none" {
    mkdir copies others
    strip --strip-debug heaps -o copies/heaps
    cp heaps-stripped others
    holds '.findings[0].site.function | startswith("Main.countVisit")' report --debug-dir copies stripped-thunks.ht
    run --separate-stderr heaptrend report --debug-dir copies stripped-thunks.ht
    [[ $output != *"is stripped"* && -z $stderr ]]
    run --separate-stderr heaptrend report --debug-dir others stripped-thunks.ht
    [[ $stderr == *"no unstripped file"* ]]
}

@test "a label of the compiler's does not pass for a function" {
    for variant in tickets-threaded queries; do
        holds '[.. | .function? // empty | select(test("^Main[.]c[0-9A-Za-z]{3}$"))] == []' \
            report --sort allocated --limit 0 $variant.ht
    done
}
