#!/usr/bin/env bats
# Callers in Go, JavaScript, Java and Rust, and those runtimes' own heaps.

load common
load live

SOURCES=$BATS_TEST_DIRNAME/../programs
NODE_NAMES=(--perf-basic-prof --interpreted-frames-native-stack)
JAVA_NAMES=(-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit)

setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip "these are tested only on x86-64"
    in_turn go.build env GOCACHE="${GOCACHE:-$PWD/cache}" go build -o calls_c "$SOURCES/calls_c.go"
    in_turn java.build javac -d . "$SOURCES/Packer.java"
    in_turn rust.build rustc -O "$SOURCES/closures.rs" -o closures
    finish
    cat ./*.build.err
    strip calls_c -o stripped
    record go ./calls_c 12
    record stripped ./stripped 12
    record go_heap ./calls_c 12 heap
    record go_garbage ./calls_c 12 garbage
    start attached ./calls_c 300
    capture attached heaptrend attach -o attached.ht --duration 12s "$(<attached.pid)"
    record rust ./closures
    record threads memory unjoined 2
    record mappings memory remap 2
    record entries entries every_entry 2
    finish
    stop attached
    record node node "$SOURCES/keeper.js" buffers 14
    # A perf map would name the caller of a function that has been inlined.
    record node_named node --no-turbo-inlining "${NODE_NAMES[@]}" "$SOURCES/keeper.js" buffers 14
    # It must outgrow what may be garbage, which it only just reaches in 14 seconds.
    record node_heap node "$SOURCES/keeper.js" objects 20
    record node_capped node "$SOURCES/keeper.js" capped 14
    record java java Packer 14
    record java_named java "${JAVA_NAMES[@]}" Packer 14
    finish
}

teardown_file() {
    local name
    for name in node_named java_named; do
        rm -f "/tmp/perf-$(heaptrend report --format json "$name.ht" | jq '.processes[0].pid').map"
    done
}

# line_of TEXT FILE
line_of() {
    grep -nF -m1 "$1" "$SOURCES/$2" | cut -d: -f1
}

names_the_go_line() {
    only_finding "$1" main.reserve 24000000
    holds ".findings[0] | (.site | .language == \"go\" and .line == $(line_of 'C.malloc' calls_c.go))
        and (.stacks[0] | .cut == null and ([.frames[].function] | index(\"main.(*connection).open\") < index(\"main.repeat\")))" \
        report "$1.ht"
}

@test "a leak through cgo is blamed on the Go line, which was inlined" { names_the_go_line go; }
@test "a stripped Go program has the same names" { names_the_go_line stripped; }
@test "and so has one that is attached to" { names_the_go_line attached; }

@test "Go's own heap is one site, which says what looks inside" {
    only_finding go_heap "(Go's heap)" 196000000 mmap
    grep -q 'Next: look inside.*runtime/pprof' go_heap.err
}

@test "garbage that Go has not collected yet is no finding" {
    holds '.findings == []' report go_garbage.ht
}

@test "without a perf map, Node's stacks go on past the script, and the report gives the options" {
    holds '.findings[0] | .script_hidden and (.site.function | test("^node::.*Buffer"))
        and (.stacks[0] | .cut == null and any(.frames[]; .function == "uv_run"))' report node.ht
    grep -qF "node ${NODE_NAMES[*]}" node.err
}

@test "with a perf map, the JavaScript function is blamed" {
    holds ".findings[0] | (.script_hidden | not) and (.site | .function == \"keepBuffer\" and .language == \"javascript\"
        and (.file | endswith(\"/keeper.js\")) and .line == $(line_of 'function keepBuffer' keeper.js))" report node_named.ht
}

@test "Node's own heap is one site, which says what looks inside" {
    holds "[.findings[] | select(.kind == \"mmap\") | .site.function] == [\"(Node's JavaScript heap)\"]" report node_heap.ht
    grep -q 'Next: look inside.*heap snapshots' node_heap.err
}

@test "a Map that is capped at 500 entries is no finding" {
    holds ".findings == [] and any(.sites[]; .site.function == \"(Node's JavaScript heap)\" and .peak_bytes > 40e6)" \
        report node_capped.ht
}

@test "without a perf map, the JVM's stacks go on past Java, and the report gives the options" {
    holds '.findings[0] | .script_hidden
        and ([.stacks[0].frames[].function] | 0 <= index("Java_java_util_zip_Inflater_init") and .[-1] == "clone3")' \
        report java.ht
    for option in "${JAVA_NAMES[@]}"; do
        grep -qF -- "$option" java.err
    done
}

@test "a map that the JVM writes at its exit names the method" {
    holds '.findings[0].site | .function == "Packer.openStream" and .language == "java"' report java_named.ht
}

@test "the JVM's own memory is one site, and its garbage is no finding" {
    holds "all(.findings[]; .kind == \"malloc\")
        and ([.sites[] | select(.kind == \"mmap\" and .live_bytes > 1e6) | .site.function] == [\"(the JVM's own memory)\"])" \
        report --limit 0 java.ht
}

@test "Rust without -g is blamed on the user's closure, and the report says what -g would add" {
    holds '(.findings | length) == 1 and (.findings[0].site.function | test("closure|shim|short_backtrace"))' report rust.ht
    grep -q '^1 .*closure' rust.err
    grep -q 'Build it with -g' rust.err
}

@test "no stack has a frame of heaptrend's own" {
    for file in *.ht; do
        holds '[.findings[], .sites[] | .stacks[].frames[].module] | length > 0 and all(contains("libheaptrend") | not)' \
            report --limit 0 "$file"
    done
}
