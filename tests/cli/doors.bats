# Sets the tracker's table of entries against what each installed allocator exports.
load common
load doors

# Blocks come or go by these, but they have no wrapper, or doors.c cannot call them.
UNWRAPPED='reallocarr|mi_(reallocarr|recalloc_aligned_at|aligned_offset_recalloc|realpath|wcsdup|w?dupenv_s|(arena|heap)_unload'
UNWRAPPED+='|subproc_destroy|heap_(destroy|try_new|realpath|recalloc_aligned|(c|re|rec|rez)alloc_aligned_at))'

# No block comes or goes by these. One that a new release adds belongs here, or in heaptrend/entries.h and doors.c.
HARMLESS='_Z([0-9]|N|Z|S|T|G).*|_init|_fini|__st(art|op)_.*|.*Profil(e|er|ing).*|Malloc(Extension|Hook)_.*|TCMalloc.*|RunningOnValgrind'
HARMLESS+='|mallctl.*|[ns]allocx|(tc_|mi_)?(mallinfo2?|mallopt|malloc_(stats|stats_print|size|good_size|usable_size)|version)'
HARMLESS+='|tc_(nallocx|(set|query)_new_mode)|mi_(t?heap_|subproc_|thread_)?(heap_)?(stats_.*|collect|visit_.*|profile.*)'
HARMLESS+='|mi_(t?heap|subproc)_(delete|new|main)'
HARMLESS+='|mi_(options?|process|register|reserve|manage|is|debug|pprof_profiler|arenas)_.*|mi_(good|usable)_size|mi_(heap_)?check_owned'
HARMLESS+='|mi_thread_(init|done|id_of|set_in_threadpool)|mi_subproc_(current|add_current_thread)|mi_abandoned_visit_blocks'
HARMLESS+='|mi_arena_(area|contains|reload|m(in|ax)_.*)|mi_(any_|unsafe_)?t?heap_(contains.*|[gs]et_.*|guarded_.*|of|theap|reload)'
HARMLESS+='|mi_heap_new_(ex|in_arena|qsbr)|mi_theap_quiescent_abandon|mi_unsafe_heap_page_is_under_utilized'

# ALLOCATORS may name other builds' folder.
library() {
    local found
    if [[ -n ${ALLOCATORS:-} ]]; then
        found=$ALLOCATORS/$1
    else
        found=$(cc -print-file-name="$1")
    fi
    realpath -e "$found"
}

setup_file() {
    cc -D_GNU_SOURCE -O1 -g -fno-builtin "$BATS_TEST_DIRNAME/../programs/doors.c" -o doors
}

# The tracker follows mappings by other means.
exports() {
    nm -D --defined-only "$1" | awk '$2 ~ /^[TWi]$/ && $3 !~ /^[^@]*@[^@]/ { sub(/@.*/, "", $3); print $3 }' |
        grep -vxE 'mmap|mmap64|mremap|munmap|sbrk' | sort -u
}

knows_all_of() {
    local path
    path=$(library "$1")
    mapfile -t names < <(exports "$path")
    printf '%s\n' "${names[@]}" | grep -qx malloc || skip "this build does not replace malloc"
    ALLOCATOR=$path counts_once ./doors "${names[@]}"
    printf '%s\n' "${names[@]}" | grep -vxE "$HARMLESS" >moving
    echo 'Neither tested nor classified:'
    run ! grep -vxE -e "$UNWRAPPED" -f <(cut -d ' ' -f 1 used) moving
    LD_PRELOAD=$path heaptrend run -o /dev/null ./doors where "${names[@]}" 2>/dev/null | diff moving -
}

@test "all that jemalloc exports is wrapped, watched or harmless" { knows_all_of libjemalloc.so; }
@test "all that tcmalloc exports" { knows_all_of libtcmalloc.so; }
@test "all that mimalloc exports" { knows_all_of libmimalloc.so; }

@test "each of glibc's entries counts once" {
    mapfile -t names < <(exports "$(cc -print-file-name=libc.so.6)")
    counts_once ./doors "${names[@]}"
}

# After a fork the frees of older blocks are counted one by one, and a double count would hide a leak.
# outflow_is PRELOAD BYTES
outflow_is() {
    LD_PRELOAD=$1 heaptrend run -o outflow.ht ./doors free_inherited 2>err
    [[ $(zstd -dc outflow.ht | python3 "$BATS_TEST_DIRNAME/../programs/outflow.py") == "$2" ]]
}

@test "free_sized, which glibc has from 2.43, counts once with any allocator" {
    outflow_is '' 1000000
    outflow_is "$(library libjemalloc.so)" 1024000
    outflow_is "$(library libtcmalloc_minimal.so)" 1024000
}

untracked_as() {
    holds ".verdict != \"steady\" and any(.processes[]; .untracked == \"$2\")" report "$1.ht"
}

@test "a call that frees a whole heap is said, under run and attach" {
    LD_PRELOAD=$(library libmimalloc.so) heaptrend run -o destroy.ht ./doors destroy </dev/null 2>err
    untracked_as destroy unknown-entry
    [[ $(uname -m) == x86_64 ]] || return 0
    mkfifo gate
    exec 5<>gate
    LD_PRELOAD=$(library libmimalloc.so) ./doors destroy <gate >said 3>&- 5>&- &
    eventually grep -q ready said
    capture attached heaptrend attach -o attached.ht $!
    eventually grep -q attached attached.err
    echo >&5
    finish
    untracked_as attached unknown-entry
}

@test "under valgrind there is no verdict, unless its tool leaves malloc alone" {
    heaptrend run -o memcheck.ht valgrind -q ./doors use malloc 2>err
    heaptrend run -o none.ht valgrind -q --tool=none ./doors use malloc 2>err
    untracked_as memcheck redirected
    holds '.processes[-1] | .untracked == null and .samples > 0' report none.ht
}

@test "nor under a library that is preloaded ahead of the tracker, as heaptrack's is" {
    # shellcheck disable=SC2016
    heaptrend run -o ahead.ht sh -c 'LD_PRELOAD=$0:$LD_PRELOAD exec ./doors use malloc' "$(library libjemalloc.so)" 2>err
    untracked_as ahead redirected
}
