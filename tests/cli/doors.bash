# shellcheck shell=bash
# For tests of programs/doors.c.

# counts_once PROGRAM NAME...: each way of allocating holds its bytes, and each way of freeing none
counts_once() {
    LD_PRELOAD=${ALLOCATOR:-} heaptrend run -o /dev/null "$1" use "${@:2}" >used 2>use.err
    heaptrend report --format json --limit 0 use.ht >use.json
    jq -e '.processes[0].untracked == null' use.json
    heaptrend report --format folded use.ht >held
    awk 'NR == FNR { if (match($0, /via_[A-Za-z0-9_]+/)) held[substr($0, RSTART + 4, RLENGTH - 4)] += $NF; next }
        { low = $1 ~ /_small/ ? 0.3 : 0.95; high = $1 ~ /_small/ ? 2.5 : 1.3 }
        held[$1] < low * $2 || held[$1] > high * $2 { print $1, "holds", held[$1] + 0, "and not", $2; wrong = 1 }
        END { exit wrong || !FNR }' held used
}
