load common

SOURCES=$BATS_TEST_DIRNAME/../programs

build() {
    mkdir "$1"
    (cd "$1" && "${@:2}" -D_GNU_SOURCE -std=c++17 -fsized-deallocation -g "$SOURCES/entries.cpp" -o shop)
}

setup_file() {
    in_turn gcc.build build gcc g++ -O2
    in_turn lto.build build lto g++ -O2 -flto -no-pie
    in_turn split.build build split g++ -O2 -gsplit-dwarf
    in_turn clang.build build clang clang++ -O2
    in_turn rust.build rustc -g -O "$SOURCES/sessions.rs" -o sessions
    finish
    cat ./*.build.err
    mkdir debug linked
    objcopy --only-keep-debug gcc/shop debug/anything.dbg
    strip gcc/shop -o stripped
    cp debug/anything.dbg linked/shop.debug
    (cd linked && objcopy --add-gnu-debuglink=shop.debug ../stripped shop)
    cp gcc/shop doomed
    cp gcc/shop $'odd \e[31m\xff'
    for variant in gcc lto split clang linked; do
        record "$variant" "$variant/shop" containers 6
    done
    record stripped ./stripped containers 6
    record doomed ./doomed containers 6
    record odd ./$'odd \e[31m\xff' containers 6
    record rust ./sessions
    record loader ld.so "$BUILD/programs/shapes" plain 6
    # shellcheck disable=SC2016
    record perl perl -e 'for (1..600) { push @kept, "x" x 5000 . $_; select undef, undef, undef, 0.01 }'
    eventually heaptrend report doomed.ht
    rm doomed
    cp /bin/true doomed
    finish
}

# The headline is the inlined method of the user's, past operator new and the containers.
names_the_method() {
    local line
    line=$(grep -n 'entries\[key\]' "$SOURCES/entries.cpp" | cut -d: -f1)
    holds "(.findings | length) == 1 and (.findings[0].site | .line == $line and (.file | endswith(\"/entries.cpp\"))
        and (.function | endswith(\"remember\")))
        and ([.findings[0].stacks[0].frames[].function] | index(\"containers\"))" report "${@:2}" "$1.ht"
}

@test "gcc" { names_the_method gcc; }
@test "gcc with LTO, and without PIE" { names_the_method lto; }
@test "split DWARF" { names_the_method split; }
@test "clang" { names_the_method clang; }
@test "a separate debug file beside the program" { names_the_method linked; }
@test "a program that is replaced while it runs" { names_the_method doomed; }

@test "templates are shortened unless they are asked for whole" {
    heaptrend report gcc.ht | grep -qF 'shop::Registry<...>::remember'
    heaptrend report --full-names gcc.ht | grep -qF 'shop::Registry<long, std::vector<int'
}

@test "a stripped program gets offsets and no guesses, until its debug file turns up" {
    holds '.findings[0].site | .function == null and .line == null and .offset > 0' report stripped.ht
    heaptrend report stripped.ht | grep -q '^1 .* stripped+0x'
    names_the_method stripped --debug-dir debug
    holds '.findings[0].site.function == null' report --debug-dir clang stripped.ht
    rm stripped
    names_the_method stripped --debug-dir debug
}

@test "debuginfod is asked only on request" {
    mkdir -p "server/buildid/$(readelf -n gcc/shop | awk '/Build ID/ { print $3 }')"
    cp debug/anything.dbg "$(echo server/buildid/*)/debuginfo"
    export DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache
    holds '.findings[0].site.function == null' report --debug-dir clang stripped.ht
    names_the_method stripped --debuginfod
}

@test "Rust" {
    holds '.findings[0].site | .function == "sessions::Store::open_session" and (.file | endswith("sessions.rs"))' report rust.ht
}

@test "an interpreter's report says that the script's line is hidden" {
    holds '.findings[0] | .script_hidden and (.site.function // "" | test("alloc"; "i") | not)' report perl.ht
    grep -q "script's own line is not visible" perl.err
}

@test "a program's name stays text" {
    grep -qF 'odd \x1b[31m\xff' odd.err
    run ! grep $'\e' odd.err
    holds '.processes[0].name == "odd \u001b[31m\\xff"' report odd.ht
}

@test "a program that is started through the loader has its own names" {
    only_finding loader planted_leak 6000000
    run ! grep static loader.err
}
