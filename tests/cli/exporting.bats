#!/usr/bin/env bats
# Each written format is opened by the tool that it is for, and its totals set against the JSON's.
# shellcheck disable=SC2016 # The backticks are part of a name.
load common

# Each holds what would end or start something in one of the formats.
HOSTILE_LEAF=$'=cmd()|`x`;"q"\\N</script>&lt;#\e[31m\n\xff 12'
HOSTILE_CALLER='(1) <b>[x](y)</b>\|'

setup_file() {
    local program
    program=$(command -v daemon)
    objcopy --strip-debug --redefine-sym "remember_client=$HOSTILE_LEAF" \
        --redefine-sym "accept_client=$HOSTILE_CALLER" "$program" $'./-ho"st\eile#'
    record hostile $'./-ho"st\eile#' 10
    record leak daemon 10
    record fixed daemon 10 fixed
    record workers shapes workers 10
    record staggered sh -c 'shapes plain 9.7 & shapes plain 10; wait'
    record recursion shapes recursion 10
    finish
    heaptrend snapshot --at 5s -o early.ht leak.ht
    "$BUILD/bench/stacks" many.ht 3000
    # Debian's Go builds the tool anew each time that it is run.
    go build -o pprof cmd/pprof
}

# truth KEY REPORT_ARGUMENTS...: live, allocated or peak bytes, or growth
truth() {
    heaptrend report --format json --limit 0 "${@:2}" | jq --arg key "$1" '{
        growth: [.findings[].bytes_per_minute],
        live: [.findings[].stacks[].live_bytes, .sites[].live_bytes],
        allocated: [(.findings + .sites)[].allocated_bytes],
        peak: [.peak_bytes]}[$key] | add // 0'
}

# agree ONE OTHER: to within the rounding of each stack
agree() {
    echo "$1 against $2"
    jq -en "($1 - $2 | fabs) <= 2 + ($2 | fabs) / 10000" >/dev/null
}

pprof_total() {
    ./pprof -top -nodefraction=0 -unit=B "$@" | sed -n 's/^Showing nodes accounting for \(-\?[0-9]*\).*/\1/p'
}

folded_total() {
    awk '{ sum += $NF } END { printf "%.0f", sum }'
}

# column FILE NAME: as Python's csv module reads it
column() {
    python3 -c 'import csv, sys
for row in csv.DictReader(open(sys.argv[1], newline=""), strict=True):
    assert None not in row and None not in row.values()
    print(row[sys.argv[2]])' "$@"
}

is_plain_text() {
    iconv -f UTF-8 -t UTF-8 "$1" >/dev/null && ! LC_ALL=C grep -qP '[\x00-\x08\x0b-\x1f\x7f]' "$1"
}

@test "pprof reads all four weights" {
    for run in leak workers many; do
        heaptrend report -o $run.pb.gz $run.ht
        agree "$(pprof_total $run.pb.gz)" "$(truth live $run.ht)"
        agree "$(pprof_total -sample_index=growth $run.pb.gz)" "$(truth growth $run.ht)"
        agree "$(pprof_total -alloc_space $run.pb.gz)" "$(truth allocated $run.ht)"
    done
    agree "$(pprof_total -sample_index=peak_space leak.pb.gz)" "$(truth peak leak.ht)"
    ./pprof -top -lines -tagfocus verdict=leak leak.pb.gz | grep -E '% +remember_client .*daemon.c:[0-9]+'
    ./pprof -list remember_client leak.pb.gz | grep -E 'MB .*calloc'
    ./pprof -top leak.pb.gz | grep -x 'File: daemon'
}

@test "callgrind_annotate reads the totals, and adds the calls up to them" {
    for run in leak recursion many; do
        heaptrend report -o callgrind.out.$run $run.ht
        for key in Live Growth Allocated; do
            callgrind_annotate --auto=no --threshold=100 --show=$key --sort=$key --show-percs=no \
                callgrind.out.$run 2>errors | tr -d , >own
            [[ ! -s errors ]]
            total=$(truth ${key,} $run.ht)
            agree "$(awk '/PROGRAM TOTALS/ { print $1 }' own)" "$total"
            agree "$(awk '/file:function/ { on = 1 } on { sum += $1 } END { printf "%.0f", sum }' own)" "$total"
        done
        callgrind_annotate --auto=no --inclusive=yes --show=Live --show-percs=no callgrind.out.$run | tr -d , >all
        agree "$(awk '/file:function/ { on = 1 } on && $1 + 0 > most { most = $1 } END { print most }' all)" \
            "$(truth live $run.ht)"
    done
    callgrind_annotate callgrind.out.leak | grep -E '^[0-9, ]+\(.*calloc'
}

@test "ms_print reads the peak, the end and the callers" {
    heaptrend report -o massif.out.leak leak.ht
    ms_print massif.out.leak >printed
    peak=$(sed -n 's/.*[[ ]\([0-9]*\) (peak).*/\1/p' printed)
    tr -d , <printed | awk 'NF == 6 && /^ *[0-9]+ +[0-9]+ +[0-9]+ / { print $1, $3 }' >rows
    agree "$(awk -v peak="$peak" '$1 == peak { print $2 }' rows)" "$(truth peak leak.ht)"
    agree "$(tail -1 rows | cut -d' ' -f2)" "$(truth live leak.ht)"
    (($(wc -l <rows) > 20 && $(wc -l <rows) <= 101))
    grep -A1 -E '^->[0-9.]+% .* remember_client \(daemon.c:[0-9]+\)' printed | grep accept_client

    for run in workers staggered many; do
        heaptrend report --format massif $run.ht >$run.massif
        ms_print $run.massif >/dev/null
        agree "$(sed -n 's/mem_heap_B=//p' $run.massif | tail -1)" "$(truth live $run.ht)"
    done
}

@test "dot draws the graph, with the report's figures" {
    heaptrend report -o leak.dot leak.ht
    dot -Tplain leak.dot 2>errors >laid
    [[ ! -s errors ]]
    rate=$(heaptrend report leak.ht | awk '$1 == 1 { print $2, $3; exit }')
    for name in main accept_client remember_client; do
        grep -F "\"$name\\n$rate" laid
    done
    run ! grep render_report laid
    heaptrend report --format dot --sort peak leak.ht | dot -Tplain | grep render_report
    heaptrend report --format dot --sort live many.ht | dot -Tplain >laid
    [[ $(grep -c ^node laid) == 60 ]]
}

@test "folded stacks run from the root, and add up" {
    heaptrend report --format folded leak.ht | grep -E ';main;accept_client;remember_client [0-9]+$'
    for key in live growth allocated; do
        agree "$(heaptrend report -f folded --sort $key many.ht | folded_total)" "$(truth $key many.ht)"
    done
    agree "$(heaptrend report -f folded --total many.ht | folded_total)" "$(truth live many.ht)"
    [[ $(heaptrend report -f folded workers.ht | grep -c planted_leak) == 1 ]]
}

@test "filters, suppressions and the window apply" {
    echo leak:render_report >known
    for narrowing in '--function render_report' '--suppressions known' '--from 3s --to 8s'; do
        read -ra options <<<"$narrowing"
        heaptrend report -o narrow.pprof "${options[@]}" leak.ht
        agree "$(pprof_total -alloc_space narrow.pprof)" "$(truth allocated "${options[@]}" leak.ht)"
        (($(truth allocated "${options[@]}" leak.ht) < $(truth allocated leak.ht)))
    done
}

@test "csv has a row for every site" {
    heaptrend report -o many.csv many.ht
    holds "(.findings | length) + .site_count == $(column many.csv verdict | wc -l)" report many.ht
    agree "$(column many.csv bytes_per_minute | folded_total)" "$(truth growth many.ht)"
    agree "$(column many.csv allocated_bytes | folded_total)" "$(truth allocated many.ht)"
}

@test "markdown renders as a table" {
    heaptrend report --sort peak -o leak.md leak.ht
    cmark-gfm -e table leak.md >rendered
    grep -x '<h2>heaptrend: 1 leak</h2>' rendered
    grep -E '^<td><code>remember_client daemon.c:[0-9]+</code></td>' rendered
    grep -E '^<td><code>render_report daemon.c:[0-9]+</code></td>' rendered
}

@test "markdown lists the sites of a dump that is too little for a verdict" {
    MALLOC_CONF=prof:true,lg_prof_sample:12,prof_final:true,prof_prefix:lone LD_PRELOAD=libjemalloc.so.2 daemon 1
    heaptrend report -f markdown lone.*.heap | grep -E '^\| too-early .*remember_client'
}

@test "a diff of two snapshots holds their difference" {
    change=$(($(truth live leak.ht) - $(truth live early.ht)))
    heaptrend diff -o change.pprof early.ht leak.ht
    agree "$(./pprof -raw change.pprof | awk '/^ +-?[0-9]+ .*[0-9]: / { sum += $2 } END { printf "%.0f", sum }')" $change
    agree "$(heaptrend diff -f folded early.ht leak.ht | awk '{ sum += $NF - $(NF - 1) } END { printf "%.0f", sum }')" $change
}

@test "a diff of two runs matches them by name" {
    heaptrend diff -f folded --sort growth leak.ht fixed.ht | grep -E 'remember_client [1-9][0-9]* 0$'
    heaptrend diff -o gone.csv leak.ht fixed.ht
    column gone.csv change | grep -x gone
    heaptrend diff -f markdown fixed.ht leak.ht | grep -E '^\| new .*remember_client'
    heaptrend diff -f dot fixed.ht leak.ht | dot -Tplain | grep -E 'remember_client.*was 0 B/min'
    heaptrend diff -o new.callgrind fixed.ht leak.ht
    callgrind_annotate --show=Growth,GrowthBefore new.callgrind | grep -E '^[1-9].*\) +0 +PROGRAM TOTALS'
    heaptrend diff -o new.pprof fixed.ht leak.ht
    agree "$(pprof_total -sample_index=growth new.pprof)" "$(truth growth leak.ht)"
    refuses 2 "no way to compare" diff -f massif fixed.ht leak.ht
}

@test "hostile names stay text" {
    for format in csv markdown folded callgrind massif dot pprof; do
        heaptrend report -f $format -o hostile.$format hostile.ht
        [[ $format == pprof ]] || is_plain_text hostile.$format
    done
    leaf='=cmd()|`x`;"q"\N</script>&lt;#\x1b[31m\x0a\xff 12'
    [[ $(column hostile.csv function | head -1) == "'$leaf" && $(column hostile.csv process | head -1) == "'-ho"* ]]

    ./pprof -top hostile.pprof >printed
    is_plain_text printed
    grep -F "$leaf" printed

    callgrind_annotate --inclusive=yes --threshold=100 hostile.callgrind >printed
    grep -F "$leaf" printed
    grep -F "$HOSTILE_CALLER" printed

    ms_print hostile.massif | grep -F "${leaf/\#/\\x23}"
    grep -F ";main;$HOSTILE_CALLER;=cmd()" hostile.folded | grep -E '^([^;]*;){5}[^;]*_12 [0-9]+$'

    dot -Tsvg hostile.dot | python3 -c 'import sys, xml.etree.ElementTree as xml
print("\n".join(xml.parse(sys.stdin).getroot().itertext()))' | grep -xF "$leaf"

    cmark-gfm --unsafe -e table -e autolink hostile.markdown >rendered
    run ! grep -E '<(/script|b|a)[ >]' rendered
    grep -F '<td><code>=cmd()|`x`;&quot;q&quot;\N&lt;/script&gt;&amp;lt;#' rendered
}

@test "the output's name chooses the format, and --format overrides it" {
    for pair in csv:A.CSV markdown:a.md pprof:a.prof folded:a.collapsed dot:a.gv \
        callgrind:callgrind.out massif:massif.out.7 json:massif.out.json table:a.unknown; do
        heaptrend report -o "${pair#*:}" leak.ht
        heaptrend report --format "${pair%:*}" leak.ht | cmp - "${pair#*:}"
    done
    heaptrend report --format MD -o a.csv leak.ht
    cmp a.csv a.md
    refuses 2 "choose from table, json" report --format pdf leak.ht
}

@test "binary output does not go to a terminal" {
    run -2 script -qec 'heaptrend report --format pprof leak.ht' /dev/null
    [[ $output == *"not for a terminal"* && ${#lines[@]} == 1 ]]
}

@test "no input is overwritten" {
    echo leak:nothing >rules.txt
    ln rules.txt link.txt
    refuses 2 "is an input" report --suppressions rules.txt -o link.txt leak.ht
    refuses 2 "is a recording" report -o fixed.ht leak.ht
    heaptrend report -o input.massif leak.ht
    cp input.massif kept
    refuses 2 "is an input" report -o ./input.massif input.massif
    cmp input.massif kept
    [[ $(<rules.txt) == leak:nothing ]]
}

@test "a run with no heap still makes files that open" {
    heaptrend run -o empty.ht shapes-static plain 0.2 2>/dev/null
    for format in csv markdown folded callgrind massif dot pprof; do
        heaptrend report -f $format -o empty.$format empty.ht
    done
    ./pprof -raw empty.pprof
    callgrind_annotate empty.callgrind
    ms_print empty.massif
    dot -Tplain empty.dot
}
