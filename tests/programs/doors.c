/*
 * Calls the allocator's entries by name, with arguments as the libraries' headers have them.
 *
 *   doors use NAME...    calls each that it knows, and prints it with the bytes that it should hold
 *   doors where NAME...  prints those that lead into the tracker
 *   doors free_inherited a child frees 1,000 of its parent's blocks, by free_sized if there is one
 *   doors destroy        frees a whole heap of mimalloc's, after a line on stdin
 */
#include <dlfcn.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

typedef uintptr_t function(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

/* One large block is sampled for certain. The calls for small blocks take up to 1 kB. */
enum { LARGE = 8 << 20, SMALL = 1024, SMALL_BLOCKS = 16384 };

static uintptr_t heap, theap, text, out, nothrow, size;

#define FUNCTION(name) ((function *)dlsym(RTLD_DEFAULT, name))
#define OLD ((uintptr_t)malloc(size / 2))
#define WHOLE ((uintptr_t)malloc(size))
#define ALIGNED ((uintptr_t)memalign(64, size))
#define OUT ((uintptr_t)&out)
#define EACH (size / 8)

#define OPERATORS(KEEPS, FREES, new, delete)                                                       \
    KEEPS(new##m, size)                                                                            \
    KEEPS(new##mRKSt9nothrow_t, size, nothrow)                                                     \
    KEEPS(new##mSt11align_val_t, size, 64)                                                         \
    KEEPS(new##mSt11align_val_tRKSt9nothrow_t, size, 64, nothrow)                                  \
    FREES(delete##Pv, WHOLE)                                                                       \
    FREES(delete##Pvm, WHOLE, size)                                                                \
    FREES(delete##PvRKSt9nothrow_t, WHOLE, nothrow)                                                \
    FREES(delete##PvSt11align_val_t, ALIGNED, 64)                                                  \
    FREES(delete##PvmSt11align_val_t, ALIGNED, size, 64)                                           \
    FREES(delete##PvSt11align_val_tRKSt9nothrow_t, ALIGNED, 64, nothrow)

#define TC_OPERATORS(KEEPS, FREES, new, delete)                                                    \
    KEEPS(new, size)                                                                               \
    KEEPS(new##_nothrow, size, nothrow)                                                            \
    KEEPS(new##_aligned, size, 64)                                                                 \
    KEEPS(new##_aligned_nothrow, size, 64, nothrow)                                                \
    FREES(delete, WHOLE)                                                                           \
    FREES(delete##_sized, WHOLE, size)                                                             \
    FREES(delete##_nothrow, WHOLE, nothrow)                                                        \
    FREES(delete##_aligned, ALIGNED, 64)                                                           \
    FREES(delete##_sized_aligned, ALIGNED, size, 64)                                               \
    FREES(delete##_aligned_nothrow, ALIGNED, 64, nothrow)

#define WAYS(KEEPS, FREES)                                                                         \
    OPERATORS(KEEPS, FREES, _Znw, _Zdl)                                                            \
    OPERATORS(KEEPS, FREES, _Zna, _Zda)                                                            \
    TC_OPERATORS(KEEPS, FREES, tc_new, tc_delete)                                                  \
    TC_OPERATORS(KEEPS, FREES, tc_newarray, tc_deletearray)                                        \
    KEEPS(malloc, size)                                                                            \
    KEEPS(valloc, size)                                                                            \
    KEEPS(pvalloc, size)                                                                           \
    KEEPS(__libc_malloc, size)                                                                     \
    KEEPS(__libc_valloc, size)                                                                     \
    KEEPS(__libc_pvalloc, size)                                                                    \
    KEEPS(mallocx, size)                                                                           \
    KEEPS(tc_malloc, size)                                                                         \
    KEEPS(tc_malloc_skip_new_handler, size)                                                        \
    KEEPS(tc_valloc, size)                                                                         \
    KEEPS(tc_pvalloc, size)                                                                        \
    KEEPS(mi_malloc, size)                                                                         \
    KEEPS(mi_malloc_small, size)                                                                   \
    KEEPS(mi_zalloc, size)                                                                         \
    KEEPS(mi_zalloc_small, size)                                                                   \
    KEEPS(mi_valloc, size)                                                                         \
    KEEPS(mi_pvalloc, size)                                                                        \
    KEEPS(mi_new, size)                                                                            \
    KEEPS(mi_new_nothrow, size)                                                                    \
    KEEPS(mi_umalloc, size, OUT)                                                                   \
    KEEPS(mi_umalloc_small, size, OUT)                                                             \
    KEEPS(mi_uzalloc_small, size, OUT)                                                             \
    KEEPS(mi_malloc_aligned, size, 64)                                                             \
    KEEPS(mi_malloc_aligned_at, size, 64)                                                          \
    KEEPS(mi_zalloc_aligned, size, 64)                                                             \
    KEEPS(mi_zalloc_aligned_at, size, 64)                                                          \
    KEEPS(mi_new_aligned, size, 64)                                                                \
    KEEPS(mi_new_aligned_nothrow, size, 64)                                                        \
    KEEPS(mi_umalloc_aligned, size, 64, OUT)                                                       \
    KEEPS(mi_uzalloc_aligned, size, 64, OUT)                                                       \
    KEEPS(aligned_alloc, 64, size)                                                                 \
    KEEPS(memalign, 64, size)                                                                      \
    KEEPS(__libc_memalign, 64, size)                                                               \
    KEEPS(__aligned_alloc, 64, size)                                                               \
    KEEPS(tc_memalign, 64, size)                                                                   \
    KEEPS(mi_memalign, 64, size)                                                                   \
    KEEPS(mi_aligned_alloc, 64, size)                                                              \
    KEEPS(_aligned_malloc, size, size)                                                             \
    KEEPS(calloc, 8, EACH)                                                                         \
    KEEPS(__libc_calloc, 8, EACH)                                                                  \
    KEEPS(tc_calloc, 8, EACH)                                                                      \
    KEEPS(mi_calloc, 8, EACH)                                                                      \
    KEEPS(mi_mallocn, 8, EACH)                                                                     \
    KEEPS(mi_ucalloc, 8, EACH)                                                                     \
    KEEPS(mi_new_n, 8, EACH)                                                                       \
    KEEPS(mi_calloc_aligned, 8, EACH, 64)                                                          \
    KEEPS(mi_calloc_aligned_at, 8, EACH, 64)                                                       \
    KEEPS(posix_memalign, OUT, 64, size)                                                           \
    KEEPS(__posix_memalign, OUT, 64, size)                                                         \
    KEEPS(tc_posix_memalign, OUT, 64, size)                                                        \
    KEEPS(mi_posix_memalign, OUT, 64, size)                                                        \
    KEEPS(strdup, text)                                                                            \
    KEEPS(mi_strdup, text)                                                                         \
    KEEPS(mi_mbsdup, text)                                                                         \
    KEEPS(strndup, text, size)                                                                     \
    KEEPS(mi_strndup, text, size)                                                                  \
    KEEPS(realloc, OLD, size)                                                                      \
    KEEPS(__libc_realloc, OLD, size)                                                               \
    KEEPS(reallocf, OLD, size)                                                                     \
    KEEPS(rallocx, OLD, size)                                                                      \
    KEEPS(tc_realloc, OLD, size)                                                                   \
    KEEPS(mi_realloc, OLD, size)                                                                   \
    KEEPS(mi_reallocf, OLD, size)                                                                  \
    KEEPS(mi_rezalloc, OLD, size)                                                                  \
    KEEPS(mi_urealloc, OLD, size)                                                                  \
    KEEPS(mi_new_realloc, OLD, size)                                                               \
    KEEPS(mi_realloc_aligned, OLD, size, 64)                                                       \
    KEEPS(mi_realloc_aligned_at, OLD, size, 64)                                                    \
    KEEPS(mi_rezalloc_aligned, OLD, size, 64)                                                      \
    KEEPS(mi_rezalloc_aligned_at, OLD, size, 64)                                                   \
    KEEPS(reallocarray, OLD, 8, EACH)                                                              \
    KEEPS(mi_reallocn, OLD, 8, EACH)                                                               \
    KEEPS(mi_reallocarray, OLD, 8, EACH)                                                           \
    KEEPS(mi_recalloc, OLD, 8, EACH)                                                               \
    KEEPS(mi_new_reallocn, OLD, 8, EACH)                                                           \
    KEEPS(mi_recalloc_aligned, OLD, 8, EACH, 64)                                                   \
    KEEPS(mi_aligned_recalloc, OLD, 8, EACH, 64)                                                   \
    KEEPS(xallocx, WHOLE, size)                                                                    \
    KEEPS(mi_expand, WHOLE, size)                                                                  \
    KEEPS(mi__expand, WHOLE, size)                                                                 \
    KEEPS(mi_heap_malloc, heap, size)                                                              \
    KEEPS(mi_heap_malloc_small, heap, size)                                                        \
    KEEPS(mi_heap_zalloc, heap, size)                                                              \
    KEEPS(mi_heap_zalloc_small, heap, size)                                                        \
    KEEPS(mi_heap_alloc_new, heap, size)                                                           \
    KEEPS(mi_heap_malloc_aligned, heap, size, 64)                                                  \
    KEEPS(mi_heap_malloc_aligned_at, heap, size, 64)                                               \
    KEEPS(mi_heap_zalloc_aligned, heap, size, 64)                                                  \
    KEEPS(mi_heap_zalloc_aligned_at, heap, size, 64)                                               \
    KEEPS(mi_heap_mallocn, heap, 8, EACH)                                                          \
    KEEPS(mi_heap_calloc, heap, 8, EACH)                                                           \
    KEEPS(mi_heap_alloc_new_n, heap, 8, EACH)                                                      \
    KEEPS(mi_heap_calloc_aligned, heap, 8, EACH, 64)                                               \
    KEEPS(mi_heap_strdup, heap, text)                                                              \
    KEEPS(mi_heap_strndup, heap, text, size)                                                       \
    KEEPS(mi_heap_realloc, heap, OLD, size)                                                        \
    KEEPS(mi_heap_reallocf, heap, OLD, size)                                                       \
    KEEPS(mi_heap_rezalloc, heap, OLD, size)                                                       \
    KEEPS(mi_heap_realloc_aligned, heap, OLD, size, 64)                                            \
    KEEPS(mi_heap_rezalloc_aligned, heap, OLD, size, 64)                                           \
    KEEPS(mi_heap_reallocn, heap, OLD, 8, EACH)                                                    \
    KEEPS(mi_heap_recalloc, heap, OLD, 8, EACH)                                                    \
    KEEPS(mi_theap_malloc, theap, size)                                                            \
    KEEPS(mi_theap_malloc_small, theap, size)                                                      \
    KEEPS(mi_theap_zalloc, theap, size)                                                            \
    KEEPS(mi_theap_zalloc_small, theap, size)                                                      \
    KEEPS(mi_theap_alloc_new, theap, size)                                                         \
    KEEPS(mi_theap_alloc_new_nothrow, theap, size)                                                 \
    KEEPS(mi_theap_malloc_aligned, theap, size, 64)                                                \
    KEEPS(mi_theap_zalloc_aligned, theap, size, 64)                                                \
    KEEPS(mi_theap_calloc, theap, 8, EACH)                                                         \
    KEEPS(mi_theap_alloc_new_n, theap, 8, EACH)                                                    \
    KEEPS(mi_theap_realloc, theap, OLD, size)                                                      \
    KEEPS(mi_theap_rezalloc, theap, OLD, size)                                                     \
    FREES(free, WHOLE)                                                                             \
    FREES(cfree, WHOLE)                                                                            \
    FREES(vfree, WHOLE)                                                                            \
    FREES(__libc_free, WHOLE)                                                                      \
    FREES(__libc_cfree, WHOLE)                                                                     \
    FREES(dallocx, WHOLE)                                                                          \
    FREES(tc_free, WHOLE)                                                                          \
    FREES(tc_cfree, WHOLE)                                                                         \
    FREES(mi_free, WHOLE)                                                                          \
    FREES(mi_cfree, WHOLE)                                                                         \
    FREES(mi_ufree, WHOLE)                                                                         \
    FREES(mi_free_small, WHOLE)                                                                    \
    FREES(mi_free_small_nonnull, WHOLE)                                                            \
    FREES(mi_free_small_local, WHOLE)                                                              \
    FREES(mi_free_small_local_nonnull, WHOLE)                                                      \
    FREES(free_sized, WHOLE, size)                                                                 \
    FREES(sdallocx, WHOLE, size)                                                                   \
    FREES(tc_free_sized, WHOLE, size)                                                              \
    FREES(mi_free_size, WHOLE, size)                                                               \
    FREES(mi_free_aligned, ALIGNED, 64)                                                            \
    FREES(free_aligned_sized, ALIGNED, 64, size)                                                   \
    FREES(tc_free_aligned_sized, ALIGNED, 64, size)                                                \
    FREES(mi_free_size_aligned, ALIGNED, size, 64)

#define FOUR(a, b, c, d, ...) a, b, c, d
#define CALL(entry, ...) entry(FOUR(__VA_ARGS__, 0, 0, 0, 0))

/* Its own line in each makes the functions differ, so that the compiler keeps them apart. */
#define DEFINE(name, ...)                                                                          \
    static NOINLINE void via_##name(function *entry)                                               \
    {                                                                                              \
        KEEP(CALL(entry, __VA_ARGS__));                                                            \
        __asm__ volatile("# " #name);                                                              \
    }
WAYS(DEFINE, DEFINE)

static const char *object_of(const void *address)
{
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fname : "";
}

static void use(const char *name, void (*way)(function *), bool keeps)
{
    function *entry = name ? FUNCTION(name) : NULL;
    if (!entry)
        return;
    bool is_small = strstr(name, "_small");
    size = is_small ? SMALL : LARGE;
    for (int i = 0; i < (is_small ? SMALL_BLOCKS : 1); i++)
        way(entry);
    printf("%s %d\n", name, !keeps ? 0 : is_small ? SMALL * SMALL_BLOCKS : LARGE);
}

static bool is_named(const char *name, int argc, char **argv)
{
    while (--argc > 1 && strcmp(argv[argc], name) != 0)
        continue;
    return argc > 1;
}

static void ask_heaptrend(const char *request)
{
    char command[64];
    snprintf(command, sizeof command, "heaptrend %s %d >&2", request, getpid());
    require(system(command) == 0, request);
}

static void use_all(int argc, char **argv)
{
    static char letters[LARGE];
    text = (uintptr_t)memset(letters, 'x', sizeof letters - 1);
    nothrow = OUT;
    heap = FUNCTION("mi_heap_new") ? CALL(FUNCTION("mi_heap_new"), 0) : 0;
    theap = FUNCTION("mi_theap_get_default") ? CALL(FUNCTION("mi_theap_get_default"), 0) : 0;
#define KEEPS(name, ...) use(is_named(#name, argc, argv) ? #name : NULL, via_##name, true);
#define FREES(name, ...) use(is_named(#name, argc, argv) ? #name : NULL, via_##name, false);
    WAYS(KEEPS, FREES)
    /* Once a process has ended, its last frees may be taken for its shutdown. */
    ask_heaptrend("snapshot -o use.ht");
}

static void destroy(void)
{
    heap = CALL(FUNCTION("mi_heap_new"), 0);
    KEEP(CALL(FUNCTION("mi_heap_malloc"), heap, LARGE));
    printf("ready %d\n", getpid());
    fflush(stdout);
    getchar();
    ask_heaptrend("mark");
    CALL(FUNCTION("mi_heap_destroy"), heap);
}

static void free_inherited(void)
{
    static void *blocks[1000];
    function *release = FUNCTION("free_sized") ?: FUNCTION("free");
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        blocks[i] = malloc(LEAK_BYTES);
    /* Only a child that inherits much counts its frees. */
    KEEP(malloc(LARGE));
    if (fork() && wait(NULL))
        return;
    /* A child that no tick has seen leaves no trace. */
    ask_heaptrend("mark");
    planted_leak();
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        CALL(release, (uintptr_t)blocks[i], LEAK_BYTES);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "use") == 0)
        use_all(argc, argv);
    else if (argc > 1 && strcmp(argv[1], "destroy") == 0)
        destroy();
    else if (argc > 1 && strcmp(argv[1], "free_inherited") == 0)
        free_inherited();
    else
        for (int i = 2; i < argc; i++)
            if (strstr(object_of(FUNCTION(argv[i])), "libheaptrend"))
                puts(argv[i]);
    return 0;
}
