# shellcheck disable=SC2016 # the dollars in single quotes are those of jq
load common

setup_file() {
    local source=$BATS_TEST_DIRNAME/../programs
    mkdir moved rebuilt
    cp "$BUILD/programs/daemon" moved/
    { printf '\n\n\n' && cat "$source/daemon.c"; } >rebuilt/daemon.c
    gcc -O1 -g -fno-builtin -I"$source" rebuilt/daemon.c -lm -o rebuilt/daemon
    record first daemon 12
    strip -o moved/stripped moved/daemon
    record stripped moved/stripped 12
    record moved moved/daemon 12
    record rebuilt rebuilt/daemon 12
    record fixed daemon 12 fixed
    record two_leaks shapes two_leaks 12
    record journal losses one_holder 12
    { printf '\n\n\n' && cat "$source/losses.c"; } >rebuilt/losses.c
    gcc -O2 -g -fno-builtin -I"$source" rebuilt/losses.c -lm -o rebuilt/losses
    record rebuilt_journal rebuilt/losses one_holder 12
    record unscanned --no-scan daemon 12
    record short shapes plain 1
    finish
}

@test "one leak is one finding across paths and builds, with its hosts" {
    holds '(.findings | length) == 1 and (.hosts | length) == 4 and (.findings[0] |
        .site.function == "remember_client" and (.bytes_per_minute | near(3 * 14880000; 0.2))
        and ([.hosts[].file] | sort) == ["first.ht", "moved.ht", "rebuilt.ht"])' \
        report fixed.ht first.ht moved.ht rebuilt.ht
    run -0 heaptrend report fixed.ht first.ht moved.ht rebuilt.ht
    [[ $output == *'It leaks on 3 of 4 hosts'* && $output == *'1 of 4 hosts are steady'* ]]
}

@test "one build at two paths has one stack" {
    holds '(.findings[0].stacks | length) == 1' report first.ht moved.ht
}

@test "a host with a stripped copy of the build joins the others, in either order" {
    for files in 'stripped.ht first.ht' 'first.ht stripped.ht'; do
        # shellcheck disable=SC2086 # two names
        holds '[.findings[] | [.site.function, (.hosts | length)]] == [["remember_client", 2]]' report $files
    done
}

@test "holders and losses are summed over the hosts, across builds" {
    [[ $(uname -m) == x86_64 ]] || skip "scans work only on x86-64"
    holds 'all(.findings[].kept; .held > 0.9 and (.holders[0] | .share > 0.9 and (.text | startswith("journal (losses.c:"))))
        and ([.findings[].kept.holders[0].text] | unique | length) == 1' report journal.ht rebuilt_journal.ht
    holds '.findings[0].kept | .lost > 0.8 and .certain' report first.ht moved.ht
    heaptrend report first.ht moved.ht | grep 'Lost: no pointer'
    holds '.findings[0].kept | .lost > 0.8 and (.certain | not)' report first.ht unscanned.ht
    holds '.findings[0].kept == null' report unscanned.ht fixed.ht
}

@test "different leaks stay apart" {
    holds '[.findings[] | .hosts | length] == [1, 1, 1]' report first.ht two_leaks.ht
}

@test "a host that is too early to judge keeps the fleet from reading steady" {
    holds '.verdict == "too-early" and [.hosts[].verdict] == ["steady", "too-early"]' report fixed.ht short.ht
}

@test "a filter needs to match on only one host" {
    holds '[.findings[].site.function] == ["remember_client"]' report --process daemon first.ht two_leaks.ht
}

@test "one run does not count twice" {
    heaptrend snapshot --at 10s -o earlier.ht first.ht
    refuses 2 'earlier.ht and first.ht are of one run' report earlier.ht first.ht
}

@test "every format can be written of a fleet" {
    for format in table json html svg csv markdown pprof folded callgrind massif dot; do
        heaptrend report --format "$format" -o "fleet.$format" first.ht moved.ht fixed.ht
        zcat -f "fleet.$format" | grep -qa remember_client
    done
}
