# Files that change under heaptrend: modules, their debug files, and recordings.
load common

SOURCE=$BATS_TEST_DIRNAME/../programs/host.c

compile() {
    cc -D_GNU_SOURCE -O1 -g -fno-builtin "$SOURCE" -o "$@"
}

plugin() {
    compile "$@" -DPLUGIN -shared -fPIC
}

setup_file() {
    compile host
    plugin right.so
    plugin wrong.so -Dlate=liar
    plugin plain.so -Wl,--build-id=none
    plugin plain-wrong.so -Wl,--build-id=none -Dlate=liar
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp "$BATS_FILE_TMPDIR"/{host,*.so} .
}

teardown() {
    [[ -z ${supervisor:-} ]] || kill -CONT "$supervisor" 2>/dev/null || true
}

# begin COMMAND...: under heaptrend, with its stdin on descriptor 5
begin() {
    rm -f orders
    mkfifo orders
    orders=0
    (
        ulimit -n "${DESCRIPTORS:-1024}"
        exec heaptrend run -o run.ht "$@"
    ) >said 2>err <orders 3>&- &
    supervisor=$!
    exec 5>orders
}

tell() {
    for order in "$@"; do
        echo "$order" >&5
        orders=$((orders + 1))
        eventually has_lines said "$orders"
    done
}

has_lines() {
    (($(wc -l <"$1") >= $2))
}

# Returns once the frames so far have their names.
tick() {
    eventually heaptrend mark "$supervisor"
}

end() {
    tick
    exec 5>&-
    wait "$supervisor"
    grep -q '^Recording: run.ht' err
}

# Without a second look for names, which `report` would take.
recorded() {
    zstd -dc run.ht | grep -qa -- "$1"
}

holds_no() {
    tick
    ! { ls -l "/proc/$supervisor/fd" && cat "/proc/$supervisor/maps"; } | grep -- "$1"
}

# overwritten PLUGIN COMMAND...: the command changes a file after late has run, but before it is named
overwritten() {
    begin ./host
    tell "load ./$1" 'call early'
    tick
    kill -STOP "$supervisor"
    tell 'call late' unload
    "${@:2}"
    kill -CONT "$supervisor"
    end
    recorded early
    run ! recorded liar
}

@test "a plug-in that is cut short" { overwritten right.so truncate -s 100 right.so; }
@test "a plug-in that is overwritten by another build" { overwritten right.so cp wrong.so right.so; }
@test "the same without a build id" { overwritten plain.so cp plain-wrong.so plain.so; }

@test "a plug-in that is overwritten by its own build keeps its names" {
    cp right.so again.so
    overwritten right.so cp again.so right.so
    recorded late
}

@test "a debug file that is overwritten" {
    objcopy --only-keep-debug right.so right.debug
    objcopy --only-keep-debug wrong.so wrong.debug
    objcopy --strip-all --add-gnu-debuglink=right.debug right.so
    overwritten right.so cp wrong.debug right.debug
    recorded host.c
}

@test "a file of split DWARF that is overwritten" {
    plugin split.so -gsplit-dwarf
    plugin other.so -gsplit-dwarf -Dlate=liar
    overwritten split.so cp other.so-host.dwo split.so-host.dwo
    recorded late
}

@test "a file that is rewritten without a pause while it is read" {
    strip right.so -o loaded.so
    mkdir debug
    objcopy --only-keep-debug right.so right.debug
    objcopy --only-keep-debug wrong.so wrong.debug
    begin ./host
    tell 'load ./loaded.so' 'call early' 'call late'
    end
    python3 -c '
import itertools, os
builds, file = [open(name + ".debug", "rb").read() for name in ("right", "wrong")], os.open("debug/any", os.O_RDWR | os.O_CREAT)
for build in itertools.takewhile(lambda _: os.path.exists("run.ht"), itertools.cycle(builds)):
    os.ftruncate(file, 0)
    os.pwrite(file, build, 0)
    sum(range(5000))' 3>&- &
    for _ in {1..200}; do
        heaptrend report --format json --debug-dir debug run.ht >>reports
    done
    rm run.ht
    wait $!
    run ! grep liar reports
}

@test "a deleted program keeps its names while it runs, and is let go when it ends" {
    cp host doomed
    begin sh -c './doomed; echo ended; read -r _ <never; true'
    mkfifo never
    tell 'call early'
    tick
    rm doomed
    for _ in {1..20}; do tick; done
    tell 'call late'
    exec 5>&-
    eventually grep -q ended said
    eventually holds_no doomed
    echo >never
    wait "$supervisor"
    recorded late
}

@test "a plug-in that is unloaded and deleted is let go while its host runs" {
    begin ./host
    tell 'load ./right.so' 'call early'
    tick
    run ! holds_no right.so
    tell unload
    rm right.so
    eventually holds_no right.so
    end
}

@test "more modules than descriptors all get their names" {
    DESCRIPTORS=64 begin ./host
    for n in {1..70}; do
        cp right.so "copy$n.so"
        printf '%08d' "$n" | dd of="copy$n.so" bs=1 conv=notrunc status=none \
            seek=$((16#$(objdump -h right.so | awk '/build-id/ { print $6 }') + 16))
        tell "load ./copy$n.so" 'call early'
    done
    tick
    for n in {1..70}; do
        tell "load ./copy$n.so" 'call late'
    done
    end
    rm copy*.so
    for function in early late; do
        holds "[.sites[] | select(.site.function == \"$function\") | .stacks[].frames[0].module] | unique | length == 70" \
            report --limit 1000 run.ht
    done
}

@test "debug sections that are compressed with zstd give their lines" {
    objcopy --compress-debug-sections=zstd host packed
    readelf -t packed | grep -q ZSTD
    objcopy --only-keep-debug --compress-debug-sections=zstd host linked.debug
    objcopy --strip-all --add-gnu-debuglink=linked.debug host linked
    for program in packed linked; do
        begin "./$program"
        tell 'call late'
        end
        holds "any(.sites[].site; .function == \"late\" and .line == $(grep -n '^ALLOCATES(late)' "$SOURCE" | cut -d: -f1))" \
            report run.ht
    done
}

@test "runs that start together with one name each keep their own recording, and say where" {
    mkfifo gate
    exec 5<>gate
    for n in {1..12}; do
        ln host "host$n"
        heaptrend run -o one.ht "./host$n" <gate >/dev/null 2>"err$n" 3>&- 5>&- &
        runs[n]=$!
    done
    for n in {1..12}; do
        eventually heaptrend mark "${runs[n]}"
    done
    exec 5>&-
    wait "${runs[@]}"
    for n in {1..12}; do
        holds ".lapses == [] and .processes[0].name == \"host$n\"" report "$(sed -n 's/^Recording: //p' "err$n")"
    done
}
