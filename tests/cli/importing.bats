#!/usr/bin/env bats
# Other profilers' files, made here by the real tools, and checked against their own readers.

load common

# In twelve seconds the daemon loses 1,000 blocks a second, of 248 bytes as it asks for them.
setup_file() {
    local profile=$BATS_TEST_DIRNAME/../programs/imports/profile
    for tool in go ghc; do
        in_turn "$tool" "$profile" "$tool" "$tool" "$BUILD"
    done
    finish
    for tool in jemalloc gperftools massif heaptrack; do
        capture "$tool" "$profile" "$tool" "$tool" "$BUILD" 12
        capture "fixed-$tool" "$profile" "$tool" "fixed-$tool" "$BUILD" 12 fixed
    done
    finish
    zstd -dcf heaptrack/heaptrack.* >trace
}

# first_is FUNCTION BYTES_PER_MINUTE FILE...: a machine that stalls widens the stated range
first_is() {
    holds "(.findings | length) == 1 and (.findings[0] | .site.function == \"$1\" and
           ((.bytes_per_minute | near($2; 0.25)) or (.interval | .[0] <= $2 and $2 <= .[1])))" report "${@:3}"
}

# holds_bytes BYTES FILE...: within 0.1%, in all and as the sum of the sites
holds_bytes() {
    holds "(.live_bytes | near($1; 0.001)) and ([.sites[].live_bytes] | add | near($1; 0.001))" \
        report --limit 0 "${@:2}"
}

pprof_total() {
    go tool pprof -top -unit=B "$1" | sed -n 's/.* of \([0-9]*\)B total$/\1/p'
}

# What should not depend on how a file was saved.
essentials() {
    heaptrend report -f json "$@" |
        jq -ce '[.verdict, .peak_bytes, .live_bytes, ([.findings[], .sites[] | [.site.function, .live_bytes]] | sort)]'
}

@test "jemalloc: the leak is found, and a dump's total is jeprof's" {
    first_is remember_client 15.4e6 jemalloc/*.heap
    holds '.findings[0].site | .line == 27 and (.file | endswith("daemon.c"))' report jemalloc/*.heap
    local dump=(jemalloc/*.12.i12.heap)
    holds_bytes "$(jeprof --text --show_bytes "$BUILD/programs/daemon" "${dump[0]}" | awk '/^Total/ { print $2 }')" "${dump[0]}"
}

@test "gperftools: the leak is found, and a dump's total is pprof's" {
    first_is remember_client 14.9e6 gperftools/*.heap
    local file=gperftools/daemon.0012.heap
    holds_bytes "$(pprof_total $file)" $file
}

@test "Go: the leak is found in both formats, and the totals are pprof's" {
    for form in pb.gz txt; do
        holds '(.findings | length) == 1 and .findings[0].site.function == "main.openSession"' report go/heap-*."$form"
        holds_bytes "$(pprof_total "go/heap-8.$form")" "go/heap-8.$form"
    done
}

@test "massif: the leak is found, and the peak is ms_print's" {
    holds '(.findings | length) == 1 and .findings[0].site.function == "remember_client"' report massif/massif.out
    local peak
    peak=$(ms_print massif/massif.out | tr -d , | awk 'NF == 6 && $1 ~ /^[0-9]+$/ && $4 > most { most = $4 } END { print most }')
    holds ".peak_bytes == $peak" report massif/massif.out
}

@test "massif: with its default options, a plain leak is found and a clean run is not" {
    for mode in plain clean; do
        capture "$mode" valgrind -q --tool=massif --massif-out-file="$mode.massif" shapes "$mode" 8
    done
    finish
    holds '[.findings[].site.function] == ["planted_leak"]' report plain.massif
    holds '.findings == []' report clean.massif
}

@test "massif: a file that counts instructions says so, and takes times in them" {
    sed 's/^time_unit: ms/time_unit: i/' massif/massif.out >instructions
    heaptrend report instructions | grep 'counted in instructions'
    holds '.findings[0].bytes_per_minute == null' report instructions
    heaptrend report --from '2k' instructions | grep 'k instructions to'
    run -2 heaptrend report --from 2min instructions
    [[ $output == *"give a number of instructions"* ]]
    run -2 heaptrend check --max-rate 1MB/min instructions
    [[ $output == *"--max-rate cannot apply"* ]]
    run -2 heaptrend diff instructions massif/massif.out
    [[ $output == *"different units"* ]]
}

@test "a run of twice the length, without a wall clock, leaks at the same rate" {
    for snapshots in 40 80; do
        awk -v n=$snapshots 'BEGIN { print "desc: (none)\ncmd: a\ntime_unit: i"
            for (i = 0; i < n; i++) printf "snapshot=%d\ntime=%d\nmem_heap_B=%d\nheap_tree=empty\n", i, i * 1e6, i * 1e6 }' >$snapshots.out
    done
    heaptrend diff 40.out 80.out | grep -E '^same +1.0 MB/M instructions +1.0 MB/M'
}

@test "heaptrack: the leak is found by its ages, and the totals are heaptrack_print's" {
    first_is remember_client 14.9e6 heaptrack/heaptrack.*
    heaptrack_print --disable-builtin-suppressions heaptrack/heaptrack.* >printed
    local peak left
    peak=$(sed -n 's/^peak heap memory consumption: \(.*\)M$/\1e6/p' printed)
    left=$(sed -n 's/^total memory leaked: \(.*\)M$/\1e6/p' printed)
    holds "(.peak_bytes | near($peak; 0.001)) and (.live_bytes - $left | fabs) <= 5000" report trace
    # A stall bunches the births, and the ages then prove less. So set the clock by the daemon's own pace.
    awk '$1 == "a" { if ($2 == "f8") client = sprintf("+ %x", sorts); sorts++ }
         $1 != "c" { print } $0 == client && ++clients % 10 == 0 { printf "c %x\n", clients }' trace >paced
    holds '.verdict == "growing" and (.findings[0].bytes_per_minute | near(14.88e6; 0.01))' report paced
    run heaptrend report trace
    [[ $output == *"read $(sed -n 's/^calls to allocation functions: \([0-9]*\).*/\1/p' printed) allocations"* ]]
}

@test "heaptrack: a great many stacks are shortened, and no byte is lost" {
    cc -O2 -g -fno-builtin "$BATS_TEST_DIRNAME/../programs/imports/stacks.c" -o stacks
    heaptrack -o most ./stacks 260000 1
    heaptrend report --format folded --sort live most.* >stacks.txt 2>notes
    [[ $(awk '/branch/ { bytes += $NF } END { print bytes }' stacks.txt) == 260000000 ]]
    grep 'only the innermost 16 frames' notes
}

@test "the figures agree with each other, whichever tool gave them" {
    for files in {,fixed-}{jemalloc,gperftools,massif/massif.out,heaptrack/heaptrack.*} 'go/heap-*.pb.gz' ghc/*.{hp,eventlog}; do
        # shellcheck disable=SC2086
        figures_agree $files
    done
}

@test "the fixed daemon has no finding, whichever tool watched it" {
    for files in fixed-jemalloc fixed-gperftools fixed-massif/massif.out fixed-heaptrack/heaptrack.*; do
        holds '.findings == []' report "$files"
    done
}

@test "GHC: constructors and cost centres, in .hp files and eventlogs" {
    local last
    last=$(awk '/^BEGIN/ { sum = 0 } /\t/ { sum += $NF } /^END/ && sum { last = sum } END { print last }' ghc/types.hp)
    for form in hp eventlog; do
        holds ".live_bytes == $last and (.findings + .sites | any(.kind == \"ghc-heap\" and .site.function == \"main:Main.Entry\"))" report "ghc/types.$form"
        holds '.findings + .sites | any(.site.function // "" | test("^post, (in a lambda )+in main$"))' report "ghc/centres.$form"
    done
    holds '.findings + .sites | any(.site | .file != null and (.file | endswith("Ledger.hs")) and .line == 26)' report ghc/centres.eventlog
    heaptrend report ghc/types.hp | grep 'counted in CPU seconds'
}

@test "GHC: the constructor that is kept is the finding" {
    # Unlike the timer's, a census at every collection comes at the same points on any machine.
    (cd ghc && cp types every && ./every +RTS -hT -i0 -A8m -l)
    holds '[.findings[].site.function] == ["main:Main.Entry"]' report ghc/every.eventlog
}

@test "a series is ordered by what is in it, and not by the names" {
    mkdir shuffled
    for file in go/heap-*.pb.gz; do
        cp "$file" "shuffled/$(md5sum <"$file" | cut -c1-8)"
    done
    [[ $(essentials shuffled) == "$(essentials go/heap-*.pb.gz)" ]]
}

@test "dumps that have lost their dates are counted in dumps" {
    cp -r jemalloc copied
    touch -r jemalloc copied/*
    run heaptrend report copied
    [[ $output == *"counted in dumps"* && $output == *"B/dump"*remember_client* ]]
}

@test "each process has its own series, and two dumps each are no verdict" {
    holds '[.findings[].site.function] == ["remember_client"] and (.processes | length) == 2' report jemalloc fixed-jemalloc
    mkdir many
    for pid in 1 2 3 4 5 6; do
        for n in 0 1; do
            cp jemalloc/*.$n.i$n.heap many/jeprof.$pid.$n.i$n.heap
            touch -d "@$((2000000000 + n * 600 + pid * 80))" many/jeprof.$pid.$n.i$n.heap
        done
    done
    holds '.verdict == "too-early" and (.processes | length) == 6' report many
}

@test "a Go service that was restarted is two processes" {
    mkdir again
    go/service again 9
    holds '(.processes | length) == 2' report go/heap-*.pb.gz again/heap-*.pb.gz
}

@test "two dumps give a difference and no verdict" {
    local before after
    before=$(awk '$1 == "heap" { print $4 }' gperftools/daemon.0002.heap)
    after=$(awk '$1 == "heap" { print $4 }' gperftools/daemon.0020.heap)
    holds ".verdict == \"too-early\" and .findings == [] and ([.sites[].change_bytes] | add) == $after - $before" \
        diff gperftools/daemon.0002.heap gperftools/daemon.0020.heap
    run -3 heaptrend check gperftools/daemon.0002.heap gperftools/daemon.0020.heap
    run heaptrend diff fixed-gperftools/daemon.0020.heap gperftools/daemon.0020.heap
    [[ $status == 0 && $output == *"different processes"*remember_client* ]]
}

@test "check fails a leaking series, and a snapshot of one keeps its verdict" {
    run -1 heaptrend check --max-rate 1MB/min jemalloc/*.heap
    run -0 heaptrend check --baseline jemalloc jemalloc/*.heap
    heaptrend snapshot -o series.ht jemalloc
    first_is remember_client 15.4e6 series.ht
}

@test "no output replaces another profiler's file, though it may an earlier output" {
    refuses 2 'would destroy' report -o gperftools/daemon.0002.heap gperftools
    refuses 2 'would destroy' report -o go/heap-?.pb.gz
    for output in own.pprof own.massif own.pprof own.massif; do
        heaptrend report -o $output trace
    done
}

@test "a file that is named twice counts once" {
    [[ $(essentials jemalloc jemalloc/*.f.heap) == "$(essentials jemalloc)" ]]
    [[ $(essentials trace ./trace) == "$(essentials trace)" ]]
}

@test "diff compares two folders as two runs" {
    heaptrend diff fixed-gperftools gperftools | grep -E '^new .* remember_client'
    run -2 heaptrend diff fixed-gperftools/* gperftools/*
}

@test "a limit is never finer than the sampling can see" {
    cp -rp fixed-jemalloc coarse
    for file in coarse/*; do
        printf 'heap_v2/524288\n@ 0x1\n t*: 1: 9000000 [0: 0]\nMAPPED_LIBRARIES:\n' >"$file"
        touch -r "fixed-jemalloc/${file#*/}" "$file"
    done
    holds '.findings == []' report coarse
    run -3 heaptrend check --max-rate 1MB/min coarse
}

@test "runs of several hosts are summed" {
    first_is remember_client 30.3e6 jemalloc trace
    heaptrend report --function remember_client trace go/heap-*.pb.gz | grep remember_client
    run -2 heaptrend report --function nowhere trace jemalloc
}

@test "CRLF, compression, a title and spaces in the path change nothing" {
    local clean
    for file in jemalloc/*.12.i12.heap gperftools/daemon.0012.heap go/heap-8.txt massif/massif.out trace ghc/centres.hp; do
        clean=$(essentials "$file")
        { printf '\xef\xbb\xbfFrom the night run\n\n'; sed 's/$/ \r/' "$file"; } >'a b'
        [[ $(essentials 'a b') == "$clean" ]]
        [[ $(gzip <"$file" | essentials -) == "$clean" ]]
        [[ $(zstd <"$file" | essentials -) == "$clean" ]]
    done
    for file in go/heap-8.pb.gz ghc/centres.eventlog; do
        [[ $(zstd <"$file" | essentials -) == "$(essentials "$file")" ]]
    done
}

@test "a binary is found where the user says, and another build is not used" {
    mkdir 'moved (v2)'
    sed 's|/[^ ]*/programs/daemon$|/gone/my app/daemon|' gperftools/daemon.0012.heap >moved.heap
    run heaptrend report moved.heap
    [[ $output == *"/gone/my app/daemon that made the dumps is not here"* && $output != *remember_client* ]]
    heaptrend report "$BUILD/programs/daemon" moved.heap | grep 'remember_client *daemon.c:27'
    cp "$BUILD/programs/shapes" 'moved (v2)/daemon'
    run heaptrend report --debug-dir 'moved (v2)' moved.heap
    [[ $output == *"is not here"* && $output != *shapes.c* ]]
    cp "$BUILD/programs/daemon" 'moved (v2)/daemon'
    heaptrend report --debug-dir 'moved (v2)' moved.heap | grep 'remember_client *daemon.c:27'
}

@test "jemalloc's own frames are no site when it is linked statically" {
    cc -O2 -g -fno-builtin "$BATS_TEST_DIRNAME/../programs/daemon.c" -l:libjemalloc_pic.a -lm -lstdc++ -o linked
    MALLOC_CONF=prof:true,lg_prof_sample:10,prof_final:true,prof_prefix:linked ./linked 0.2
    holds '[.sites[].site.function] | any(. == "remember_client") and all(. == null or (test("prof_|malloc") | not))' report linked.*.heap
}

@test "a file that is cut off gives what comes before, and cannot pass" {
    # These two have no last line, so a cut that falls just between two samples leaves a whole file.
    sed '/^snapshot=20$/,$d' massif/massif.out >cut.massif
    head -n -1 ghc/types.hp >cut.hp
    for file in cut.massif cut.hp; do
        run -0 heaptrend report $file
        [[ $output == *"cut off"* ]]
    done
    for file in trace heaptrack/heaptrack.* ghc/types.eventlog; do
        head -c "$(($(stat -c %s "$file") * 9 / 10))" "$file" >cut.part
        run heaptrend report cut.part
        echo "$file: $output"
        [[ $output == *"cut off"* ]]
    done
    head -c -5 massif/massif.out >cut.part
    holds '.findings[0].site.function == "remember_client"' report cut.part
    zstd -dcf fixed-heaptrack/heaptrack.* | head -c -42 >cut.part
    run -3 heaptrend check cut.part
}

@test "a last dump that is cut off or empty is left out" {
    cp -rp gperftools partial
    local clean
    clean=$(essentials partial)
    head -c 150 gperftools/daemon.0012.heap >partial/daemon.0998.heap
    : >partial/daemon.0999.heap
    [[ $(essentials partial/*) == "$clean" ]]
    run heaptrend report partial/*
    [[ $output == *"0999.heap is empty"* && $output == *"0998.heap is cut off"* ]]
    head -c 600 go/heap-23.pb.gz >last.pb.gz
    [[ $(essentials go/heap-?.pb.gz last.pb.gz) == "$(essentials go/heap-?.pb.gz)" ]]
    refuses 2 'cut off' report last.pb.gz
}

@test "bad files get one line that says where" {
    sed '4s/0x/0y/' jemalloc/*.12.i12.heap >bad
    refuses 2 'bad:4: a stack' report bad
    sed '3s/:/;/' gperftools/daemon.0012.heap >bad
    refuses 2 'bad:3: a row' report bad
    sed '7s/$/x/' massif/massif.out >bad
    refuses 2 'bad:7: ' report bad
    sed '200s/.*/+ fffff/' trace >bad
    refuses 2 'bad:200: ' report bad
    sed '9s/$/x/' ghc/types.hp >bad
    refuses 2 'bad:9: ' report bad
    { head -c -2 ghc/types.eventlog; printf '\x77\x77'; } >bad
    refuses 2 "invalid at byte $(($(stat -c %s bad) - 2))" report bad
    { gzip <trace | head -c -8; printf 12345678; } >bad
    refuses 2 'damaged before byte' report bad
    tr '\n' '\r' <massif/massif.out >bad
    refuses 2 'CR alone' report bad
    cat jemalloc/*.[12].i?.heap >bad
    refuses 2 'another dump begins here' report bad
    cat go/heap-[12].pb.gz >bad
    refuses 2 'a second profile follows' report bad
    refuses 2 'is a program' report "$BUILD/programs/daemon"
}

@test "an empty profile says so" {
    printf 'heap_v2/524288\n  t*: 0: 0 [0: 0]\n\nMAPPED_LIBRARIES:\n' >none
    refuses 2 'none is empty' report none
    for file in massif/massif.out trace ghc/types.hp; do
        head -n 3 "$file" >none
        refuses 2 'none is empty' report none
    done
}

@test "limits on size and nesting are stated" {
    { echo 'desc: none'; head -c 50M /dev/zero; } | zstd >bomb
    refuses 2 'bomb:2: the line is over 1 MiB' report bomb
    { zcat go/heap-8.pb.gz; printf '\x32\xff\xff\xff\xff\x07'; head -c 300M /dev/zero; } | zstd -1 >bomb
    refuses 2 'holds over 250 MB' report bomb
    gzip <trace | gzip | gzip | gzip >bomb
    refuses 2 'compressed more than 3 times' report bomb
    { printf 'desc: none\nsnapshot=0\nheap_tree=peak\n'; yes 'n1: 1 0x1: f (f.c:1)' | head -n 2000; } >bomb
    refuses 2 '1024 nodes deep' report bomb
}
