# Small files that stand for more than any machine could hold.
load common

# too_much THING LIMIT: refused by name, in less memory than building it would take
too_much() {
    python3 "$BATS_TEST_DIRNAME/../programs/too_much.py" "$1" >records
    { head -c 24 "$BATS_TEST_DIRNAME/../data/format-1.recording" && zstd -1c records; } >"$1.ht"
    rm records
    (
        ulimit -v 500000
        refuses 2 ": the limit is $2" report "$1.ht"
    )
}

@test "each count in a recording has a limit" {
    too_much ticks '59,999 ticks'
    too_much modules '250,000 modules'
    too_much frames '4 million frames'
    too_much names '16 million names'
    too_much processes '250,000 processes'
    too_much threads '4 million threads'
    too_much statuses '5 million statuses'
    too_much outflows '32 million outflows'
    too_much stacks '4 million stacks'
    too_much depths '160 million frames in all stacks'
    too_much histories '25 million histories'
    too_much cohorts '32 million cohorts'
    too_much marks '1 million marks'
}

@test "so have the products of counts" {
    too_much process_ticks '112 million for processes times ticks'
    too_much lives '5 million statuses'
    too_much stack_ticks '2 billion for stacks times ticks'
}

@test "a heaptrack trace has the same limits" {
    { echo 'v 10400 3' && seq 250002 | awk '{ printf "s 1 %s\ni 1 %x\n", $1, NR }'; } >trace
    refuses 2 'the limit is 250,000 modules' report trace
    { printf 'v 10400 3\ns 1 f\n' && seq 250002 | awk -v names="$(printf ' 1 1 1%.0s' {1..64})" '{ printf "i %x 1%s\n", NR, names }'; } |
        zstd -1 >trace
    refuses 2 'the limit is 16 million names' report trace
}

@test "so have a dump and a massif file" {
    { echo heap_v2/1 && yes @ | head -n 4000002; } >dump
    refuses 2 'the limit is 4 million stacks' report dump
    { printf 'desc: none\nsnapshot=0\nheap_tree=peak\nn250003: 1 all\n' && seq 250003 | sed 's/.*/n0: 0 0x1: f (in &)/'; } >massif
    refuses 2 'the limit is 250,000 modules' report massif
}
