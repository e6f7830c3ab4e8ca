# shellcheck disable=SC2016 # the dollars in single quotes are those of awk
load common

# What a newcomer needs of every report in a terminal, checked over the whole corpus.
setup_file() {
    gcc -O2 -g -I"$BATS_TEST_DIRNAME/../programs" "$BATS_TEST_DIRNAME/../programs/requests.c" -ljansson -o requests
    record library ./requests 8
    for file in "$BATS_TEST_DIRNAME"/../corpus/*.ht; do
        cp "$file" .
        heaptrend report "$file" >"$(basename "$file" .ht).report"
    done
    finish
}

@test "every finding says what to do next" {
    for report in *.report; do
        echo "$report"
        [[ $(grep -cE '^[0-9]+ +[0-9.]+ .?B/min' "$report") == "$(grep -c '^     Next: ' "$report")" ]]
    done
}

@test "what is ruled out takes two lines at most, with no bare offset, falling rate or word of the engine's" {
    for report in *.report; do
        (($(grep -cE '^(Large but not|Only a |  A leak of up to)' "$report") <= 2))
    done
    run ! grep -E '^Large but not growing: [^ ]*\+0x| -[0-9.]+ .?B/min|floor|plateau|transient|years' ./*.report
}

@test "--explain lists where a leak could hide, and where RSS went" {
    heaptrend report --explain redis.ht >explained
    grep -E '^  A leak of up to .*/min could hide at createStringObject' explained
    grep -A1 '^RSS is 21 MB' explained | grep -E '^  heap down .*, free in the allocator up '
}

@test "a site that is a finding is not also called stopped or level, and no caller is listed twice" {
    for report in *.report; do
        awk '/^[0-9]+ +[0-9.]+ .?B\/min/ { sub(/.*[▁▂▃▄▅▆▇█]  /, ""); gsub(/  /, " "); found[$0]; chain = "" }
            /^     (<|Called from) / { sub(/Called from/, "<"); chain = chain $0 " " }
            /comes from another caller/ { sub(/.*caller, /, ""); if (index(chain, "< " $0 " ")) bad = 1 }
            /^(Stopped growing|Large but not)/ { for (site in found) if (index($0, ": " site " (")) bad = 1 }
            END { if (bad) print FILENAME; exit bad }' "$report"
    done
}

@test "a leak inside a library names the library's function, beside the user's line" {
    grep -E '^1 .* parse_request +requests.c:[0-9]+' library.err
    grep -E '^     Allocated inside a library, by json_[a-z_]+ \(libjansson.*, under the call to json_loads$' library.err
    grep '^     Next: see that what json_loads returns is released' library.err
}

@test "advice fits its finding" {
    grep '^     Next: fix finding 1, which has the same site' unjoined.report
    grep "^     Their parent's largest data is the 15 MB allocated by copied_pages ledger.c" copied_pages.report
    grep '^     Next: free those blocks sooner' fragmentation.report
    grep '^     Next: fix finding 2, which is those blocks' holes.report
    grep 'in 2.1 days (1[78] GB is left)' sessions.report
    grep '^     Next: run it again with debug symbols' postgresql_prepare.report
    grep '^Cannot be judged: freed_unseen ledger.c' freed_unseen.report
    run ! grep -E 'with -g|memory limit' copied_pages.report killed_in_surge.report
    run ! grep 'with -g' raw_mappings.report holes.report
}

@test "the first line names a runaway, and every program that has a finding" {
    grep '^heaptrend: runaway growth in ledger' killed_in_surge.report
    heaptrend report daemon.ht one_object.ht mappings.ht | grep '^heaptrend: 3 growing sites in memory and 2 other programs, 3 hosts'
}

@test "the output in the manual is what the commands print" {
    "$BATS_TEST_DIRNAME/../../scripts/examples.py"
}
