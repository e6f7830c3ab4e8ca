# shellcheck shell=bash
# A verdict takes seconds of real time, so each file records all its programs at once, in setup_file.
bats_require_minimum_version 1.5.0

BUILD=${BUILD:-$BATS_TEST_DIRNAME/../../build}
PATH=$BUILD/bin:$BUILD/programs:$BUILD/servers/bin:$PATH
# While bats only lists the tests, it has made no folder yet.
cd "${BATS_FILE_TMPDIR:-.}" || exit

# record NAME COMMAND...: in the background, into NAME.ht, NAME.out, NAME.err and NAME.status
record() {
    capture "$1" heaptrend run -o "$1.ht" "${@:2}"
}

capture() {
    (
        status=0
        "${@:2}" >"$1.out" 2>"$1.err" </dev/null || status=$?
        echo "$status" >"$1.status"
    ) 3>&- 2>/dev/null &
    started+=($!)
}

# in_turn NAME COMMAND...: as capture, for what would keep a core busy. It waits while each core has one.
in_turn() {
    if ((${#taking_turns[@]} >= $(nproc))); then
        wait "${taking_turns[0]}"
        taking_turns=("${taking_turns[@]:1}")
    fi
    capture "$@"
    taking_turns+=($!)
    unset 'started[-1]'
}

finish() {
    wait "${started[@]}" "${taking_turns[@]}"
    started=() taking_turns=()
}

# holds JQ_EXPRESSION HEAPTREND_ARGUMENTS...
holds() {
    local json
    json=$(heaptrend "$2" --format json "${@:3}") || return
    jq -e "def near(\$truth; \$share): (. / \$truth - 1 | fabs) <= \$share; $1" <<<"$json" >/dev/null || {
        echo "not true: $1"
        heaptrend "${@:2}"
        return 1
    }
}

# only_finding NAME FUNCTION BYTES_PER_MINUTE [KIND]
only_finding() {
    holds "(.findings | length) == 1 and (.findings[0] | .site.function == \"$2\" and .kind == \"${4:-malloc}\"
        and (.bytes_per_minute | near($3; 0.2)))" report "$1.ht"
}

steady() {
    holds '.verdict == "steady" and .findings == []' report "$1.ht"
}

# figures_agree FILE...: the parts add up, now is at most the peak, and a site is at most its heap
# shellcheck disable=SC2016 # the dollars are those of jq
figures_agree() {
    holds 'def adds_up: . as $split | [.[]] | add - 2 * $split.total | fabs <= 5;
        .peak_bytes as $peak | .live_bytes <= $peak
        and all((., .processes[]) | .charged_bytes; adds_up and all(.[]; . >= 0))
        and all(.charged_bytes_per_minute, .processes[].rss_bytes_per_minute | values; adds_up)
        and all(.processes[]; .live_bytes <= .peak_bytes)
        and all(.findings[], .sites[]; .live_bytes <= .peak_bytes and .reason)
        and all((.findings[], .sites[]) | select(.kind == "malloc" and .processes == 1); .peak_bytes <= 1.01 * $peak)
        and all(.findings[] | select(.interval); .interval[0] <= .bytes_per_minute and .bytes_per_minute <= .interval[1])' \
        report --limit 0 "$@"
}

# has_lasted NAME SECONDS: its recording goes on for that long after its last mark, or its start
has_lasted() {
    holds "$2 <= .window_seconds[1] - (.marks[-1].seconds // 0)" report "$1.ht"
}

# eventually COMMAND...: tries for about a minute, and soon less often, to leave the cores to what it waits for
eventually() {
    local try
    for try in {1..300}; do
        if "$@" >/dev/null 2>&1; then
            return 0
        fi
        if ((try <= 20)); then sleep 0.05; else sleep 0.2; fi
    done
    "$@"
}

# refuses STATUS TEXT HEAPTREND_ARGUMENTS...: with one line on stderr, and nothing on stdout
refuses() {
    local status=0
    heaptrend "${@:3}" >refusal.out 2>refusal.err || status=$?
    cat refusal.err
    [[ $status == "$1" && ! -s refusal.out && $(wc -l <refusal.err) == 1 ]] && grep -qF -- "$2" refusal.err
}

needs_root() {
    [[ $(id -u) == 0 ]] || skip "needs root"
}
