# Allocators that are linked into the executable.
load common
load doors
load live

SOURCES=$BATS_TEST_DIRNAME/../programs
# shellcheck disable=SC2054
COMPILE=(cc -D_GNU_SOURCE -O2 -g -fno-builtin -pthread -I"$BATS_TEST_DIRNAME/../../include")
JEMALLOC=(-l:libjemalloc_pic.a -lstdc++ -lm)

build_all() {
    local name
    "${COMPILE[@]}" -c "$SOURCES/running.c"
    "${COMPILE[@]}" -O1 -c "$SOURCES/doors.c"
    cc running.o -o je "${JEMALLOC[@]}"
    c++ running.o -no-pie -o tc -l:libtcmalloc_minimal.a
    for name in jemalloc_pic tcmalloc_minimal; do
        c++ doors.o -rdynamic -o "doors-$name" -Wl,--whole-archive "-l:lib$name.a" -Wl,--no-whole-archive
    done
    cp "$BUILD/programs/libfirst.so" .
    strip je -o stripped
    "${COMPILE[@]}" -s -I"$SOURCES" -o stripped_fast -x c - -x none "${JEMALLOC[@]}" <<<'#include "pace.h"
        int main(void) { PACED(step, 10) filled(malloc(20480), 20480); }'
    objcopy --only-keep-debug je parted.debug
    objcopy --add-gnu-debuglink=parted.debug stripped parted
    # As jemalloc's --with-jemalloc-prefix does, which leaves malloc to glibc.
    nm -g --defined-only "$(cc -print-file-name=libjemalloc_pic.a)" 2>/dev/null |
        awk 'NF == 3 && $3 !~ /^(_Z|DW)/ { print $3, "_rjem_" $3 }' | sort -u >prefixed
    objcopy --redefine-syms=prefixed "$(cc -print-file-name=libjemalloc_pic.a)" librjem.a
    ar d librjem.a jemalloc_cpp.pic.o
    rustc -g -O "$SOURCES/jemallocator.rs" -o rust -L . -l static=rjem
    strip rust -o stripped_rust
}

watch() {
    capture "$1" heaptrend attach -o "$1.ht" --duration 10s "$(<"$1.pid")"
}

setup_file() {
    [[ $(uname -m) == x86_64 ]] || skip "entry points are redirected only on x86-64"
    build_all
    local name attached=(je_leak tc_leak je_cache rust_leak rust_cache)
    for name in je tc parted stripped_fast; do
        record $name ./$name leak 10
    done
    record scripted sh -c 'env -i ./je leak 10'
    FORK=1 record forked ./je leak_beside_cache 10
    record rust ./rust 10
    record stripped_rust ./stripped_rust 10
    start je_leak ./je leak 300
    start tc_leak ./tc leak 300
    start je_cache ./je slow_cache 300
    start rust_leak ./rust 300
    start rust_cache ./rust 300 cache
    for name in "${attached[@]}"; do
        watch "$name"
    done
    finish
    for name in "${attached[@]}"; do
        kill "$(<"$name.pid")"
    done
}

teardown() {
    [[ ! -e target.pid ]] || kill -KILL "$(<target.pid)" 2>/dev/null || true
    rm -f target.*
}

# Both allocators round 1,000 bytes up to 1,024.
RATE=6144000

@test "jemalloc" { only_finding je planted_leak $RATE; }
@test "tcmalloc, in an executable that is not position-independent" { only_finding tc planted_leak $RATE; }
@test "a program that a script starts" { only_finding scripted planted_leak $RATE; }
@test "symbols in a separate debug file" { only_finding parted planted_leak $RATE; }
@test "a forked child, whose inherited cache is no leak" { only_finding forked planted_leak $RATE; }

names_sessions() {
    holds "(.findings | length) == 1 and (.findings[0] | (.site.function | test(\"open_session\"))
        and (.bytes_per_minute | near($RATE; 0.2)))" report "$1.ht"
}

@test "Rust's jemalloc, which has a prefix" { names_sessions rust; }

@test "an attach names the same leaks" {
    only_finding je_leak planted_leak $RATE
    only_finding tc_leak planted_leak $RATE
    names_sessions rust_leak
}

@test "and finds a full cache steady" {
    replaces je_cache
    replaces rust_cache
}

@test "each entry counts once, and so does the free of an inherited block" {
    for name in jemalloc_pic tcmalloc_minimal; do
        mapfile -t names < <(nm -D --defined-only doors-$name | awk '{ print $3 }')
        counts_once ./doors-$name "${names[@]}"
        heaptrend run -o outflow.ht ./doors-$name free_inherited 2>err
        [[ $(zstd -dc outflow.ht | python3 "$SOURCES/outflow.py") == 1024000 ]]
    done
}

@test "a stripped program gets the ledger's verdict, and is told what to supply" {
    for name in stripped_fast stripped_rust; do
        head -1 $name.err | grep -q 'no symbols.*supply its debug file'
        holds '.processes[0].untracked == "own-allocator" and .verdict != "steady"
            and all(.findings[], .sites[]; .kind != "mmap")' report $name.ht
    done
    holds '.verdict == "growing" and (.findings[0].bytes_per_minute | near(123e6; 0.25))' report stripped_fast.ht
    start target ./stripped leak 300
    refuses 2 'supply its debug file' attach "$(<target.pid)"
    kill "$(<target.pid)"
    start target ./stripped_rust 300
    refuses 2 'supply its debug file' attach "$(<target.pid)"
}

@test "an entry may start with a branch, a call or an address, or be shorter than a jump" {
    "${COMPILE[@]}" "$SOURCES/prologues.c" -o prologues
    # shellcheck disable=SC2016
    run -0 --separate-stderr heaptrend run -o /dev/null ./prologues 'heaptrend snapshot -o prologues.ht $PPID >&2'
    [[ $output == '21 calls, whole stacks' ]]
    heaptrend report --format folded prologues.ht | awk '/via_mi_/ { print; ways++; wrong += $NF != 8 * 2 ^ 20 }
        END { exit wrong || ways != 7 }'
}

@test "what cannot be patched safely is left whole, and the reason is given" {
    local fault
    local -A reasons=(
        [LOOP]='mi_zalloc_small has a jump that cannot be redirected'
        [SHORT_JUMP]='mi_zalloc_small has a jump that cannot be redirected'
        [CROWDED]='mi_cfree starts with instructions that cannot be moved'
        [INLINED]='drop_session calls _mi_free_generic, past its entry points'
        [UNWRAPPED]='drop_sessions calls mi_heap_destroy, past its entry points'
    )
    for fault in "${!reasons[@]}"; do
        "${COMPILE[@]}" -fno-toplevel-reorder -DFAULT_"$fault" "$SOURCES/prologues.c" -o faulty
        # shellcheck disable=SC2016
        heaptrend run -o faulty.ht ./faulty 'cat /proc/$PPID/smaps' >maps 2>err
        grep -F "${reasons[$fault]}" err
        holds '.processes[0].untracked == "own-allocator"' report faulty.ht
        awk '/^[0-9a-f]+-/ { is_code = /r-xp.*faulty/ } is_code && $1 == "Anonymous:" { seen++; written += $2 }
            END { exit written || !seen }' maps
    done
}

@test "nothing is patched while another thread runs" {
    cc -shared -fPIC -o libeager.so -x c - <<<'#include <pthread.h>
        #include <unistd.h>
        __attribute__((constructor)) static void start(void) { pthread_create(&(pthread_t){0}, 0, (void *)pause, 0); }'
    heaptrend run -o eager.ht env LD_PRELOAD="$PWD/libeager.so" ./je leak 0.1 2>err
    grep -q 'could not be redirected as it started.*attach to it' err
}

@test "a program starts though its supervisor is stopped" {
    # shellcheck disable=SC2016
    heaptrend run -o late.ht sh -c 'kill -STOP $PPID; ./je leak 0.1; kill -CONT $PPID' >said 2>err 3>&- &
    eventually grep -q ready said
    wait $!
}

# The first attach to each process is the one that patches it.
@test "attaches to a busy program change nothing" {
    local name round
    start target ./je busy 600
    stop target
    mv target.said alone
    for ((round = 0; round < ${ROUNDS:-1}; round++)); do
        for name in je tc; do
            start target ./$name busy 600
            for _ in {1..5}; do
                heaptrend attach -o /dev/null --duration 5ms "$(<target.pid)"
            done
            stop target
            [[ $(tail -1 target.said) == $(tail -1 alone) && ! -s target.log ]]
        done
    done
}

@test "heaptrend may be killed at each write to the program" {
    for ((call = 1; ; call += call < 16 ? 3 : 11)); do
        start target ./je busy 600
        run strace -o /dev/null -e trace=pwrite64 -e inject=pwrite64:signal=KILL:when=$call \
            heaptrend attach -o /dev/null --duration 1ms "$(<target.pid)"
        eventually heaptrend attach -o /dev/null --duration 1ms "$(<target.pid)"
        stop target
        ((status == 137)) || break
    done
    ((call > 16))
}
