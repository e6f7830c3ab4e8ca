load common

build() {
    ghc -v0 -O "${@:2}" -outputdir "$1.objects" -o "$1" "$BATS_TEST_DIRNAME/../programs/Tickets.hs"
}

setup_file() {
    build plain
    build threaded -threaded -g
    strip plain -o stripped
    for variant in plain threaded stripped; do
        record "$variant" "./$variant"
    done
    finish
}

@test "of two callers of newCString, the one that leaks is named" {
    for variant in plain threaded; do
        holds '(.findings | length) == 2 and (.findings[0].site.function | startswith("Main.issueTicket"))
            and all(.findings[0].stacks[].frames[]; .function // "" | contains("checkTicket") | not)' report $variant.ht
    done
}

@test "a leak behind a safe call has its line with -g, and a name marked as inferred without" {
    line=$(grep -n '<- duplicate' "$BATS_TEST_DIRNAME/../programs/Tickets.hs" | cut -d: -f1)
    holds ".findings[1].site | (.file | endswith(\"Tickets.hs\")) and (.line - $line | fabs) <= 1" report threaded.ht
    holds '.findings[1].site.function | test("^Main[.].* [(]inferred[)]$")' report plain.ht
}

@test "the Haskell heap is tracked, stripped or not, and is no mapping's" {
    for variant in plain stripped; do
        holds '.processes[0].untracked == null and all(.findings[], .sites[]; .kind != "mmap")' report $variant.ht
    done
}
