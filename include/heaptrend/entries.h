/*
 * Every function through which a block comes or goes.
 *
 * Each takes at most four integer arguments, called a, b, c and d here. A row gives the name, the
 * shape of the call, and the requested size in terms of the arguments.
 *
 *   ALLOCATE   returns a new block
 *   ALIGN      stores a new block at *a and returns 0
 *   RESIZE     replaces the block a and returns the new one, or NULL
 *   RESIZE_B   the same for the block b
 *   EXPAND     resizes the block a in place, and returns less than the size if it cannot
 *   RELEASE    frees the block a
 *
 * The size only sets the chance of being sampled. unwrapped.c deals with calls that fit no row.
 */
#pragma once

/* In glibc, so the tracker exports them. */
#define LIBC_ENTRIES(X)                                                                            \
    X(malloc, ALLOCATE, a)                                                                         \
    X(free, RELEASE, 0)                                                                            \
    X(calloc, ALLOCATE, (a) * (b))                                                                 \
    X(realloc, RESIZE, b)                                                                          \
    X(posix_memalign, ALIGN, c)                                                                    \
    X(aligned_alloc, ALLOCATE, b)                                                                  \
    X(memalign, ALLOCATE, b)                                                                       \
    X(valloc, ALLOCATE, a)                                                                         \
    X(pvalloc, ALLOCATE, a)                                                                        \
    X(__libc_malloc, ALLOCATE, a)                                                                  \
    X(__libc_free, RELEASE, 0)                                                                     \
    X(__libc_calloc, ALLOCATE, (a) * (b))                                                          \
    X(__libc_realloc, RESIZE, b)                                                                   \
    X(__libc_memalign, ALLOCATE, b)                                                                \
    X(__libc_valloc, ALLOCATE, a)                                                                  \
    X(__libc_pvalloc, ALLOCATE, a)

#define OPERATOR_ENTRIES(X, new, delete)                                                           \
    X(new##m, ALLOCATE, a)                                                                         \
    X(new##mRKSt9nothrow_t, ALLOCATE, a)                                                           \
    X(new##mSt11align_val_t, ALLOCATE, a)                                                          \
    X(new##mSt11align_val_tRKSt9nothrow_t, ALLOCATE, a)                                            \
    X(delete##Pv, RELEASE, 0)                                                                      \
    X(delete##PvRKSt9nothrow_t, RELEASE, 0)                                                        \
    X(delete##PvSt11align_val_t, RELEASE, 0)                                                       \
    X(delete##PvSt11align_val_tRKSt9nothrow_t, RELEASE, 0)                                         \
    X(delete##Pvm, RELEASE, 0)                                                                     \
    X(delete##PvmSt11align_val_t, RELEASE, 0)

/* mimalloc has had the arguments of _aligned_malloc in either order. */
#define COMMON_ENTRIES(X)                                                                          \
    OPERATOR_ENTRIES(X, _Znw, _Zdl)                                                                \
    OPERATOR_ENTRIES(X, _Zna, _Zda)                                                                \
    X(cfree, RELEASE, 0)                                                                           \
    X(__libc_cfree, RELEASE, 0)                                                                    \
    X(vfree, RELEASE, 0)                                                                           \
    X(free_sized, RELEASE, 0)                                                                      \
    X(free_aligned_sized, RELEASE, 0)                                                              \
    X(__aligned_alloc, ALLOCATE, b)                                                                \
    X(_aligned_malloc, ALLOCATE, a > b ? a : b)                                                    \
    X(__posix_memalign, ALIGN, c)                                                                  \
    X(reallocf, RESIZE, b)                                                                         \
    X(reallocarray, RESIZE, array_size(b, c))                                                      \
    X(strdup, ALLOCATE, text_size(a, SIZE_MAX))                                                    \
    X(strndup, ALLOCATE, text_size(a, b))

#define JEMALLOC_ENTRIES(X)                                                                        \
    X(mallocx, ALLOCATE, a)                                                                        \
    X(rallocx, RESIZE, b)                                                                          \
    X(xallocx, EXPAND, b)                                                                          \
    X(dallocx, RELEASE, 0)                                                                         \
    X(sdallocx, RELEASE, 0)

#define TCMALLOC_OPERATOR_ENTRIES(X, new, delete)                                                  \
    X(new, ALLOCATE, a)                                                                            \
    X(new##_nothrow, ALLOCATE, a)                                                                  \
    X(new##_aligned, ALLOCATE, a)                                                                  \
    X(new##_aligned_nothrow, ALLOCATE, a)                                                          \
    X(delete, RELEASE, 0)                                                                          \
    X(delete##_nothrow, RELEASE, 0)                                                                \
    X(delete##_aligned, RELEASE, 0)                                                                \
    X(delete##_aligned_nothrow, RELEASE, 0)                                                        \
    X(delete##_sized, RELEASE, 0)                                                                  \
    X(delete##_sized_aligned, RELEASE, 0)

#define TCMALLOC_ENTRIES(X)                                                                        \
    X(tc_malloc, ALLOCATE, a)                                                                      \
    X(tc_malloc_skip_new_handler, ALLOCATE, a)                                                     \
    X(tc_valloc, ALLOCATE, a)                                                                      \
    X(tc_pvalloc, ALLOCATE, a)                                                                     \
    X(tc_calloc, ALLOCATE, (a) * (b))                                                              \
    X(tc_memalign, ALLOCATE, b)                                                                    \
    X(tc_posix_memalign, ALIGN, c)                                                                 \
    X(tc_realloc, RESIZE, b)                                                                       \
    X(tc_free, RELEASE, 0)                                                                         \
    X(tc_cfree, RELEASE, 0)                                                                        \
    X(tc_free_sized, RELEASE, 0)                                                                   \
    X(tc_free_aligned_sized, RELEASE, 0)                                                           \
    TCMALLOC_OPERATOR_ENTRIES(X, tc_new, tc_delete)                                                \
    TCMALLOC_OPERATOR_ENTRIES(X, tc_newarray, tc_deletearray)

#define MIMALLOC_ENTRIES(X)                                                                        \
    X(mi_malloc, ALLOCATE, a)                                                                      \
    X(mi_malloc_small, ALLOCATE, a)                                                                \
    X(mi_malloc_aligned, ALLOCATE, a)                                                              \
    X(mi_malloc_aligned_at, ALLOCATE, a)                                                           \
    X(mi_zalloc, ALLOCATE, a)                                                                      \
    X(mi_zalloc_small, ALLOCATE, a)                                                                \
    X(mi_zalloc_aligned, ALLOCATE, a)                                                              \
    X(mi_zalloc_aligned_at, ALLOCATE, a)                                                           \
    X(mi_umalloc, ALLOCATE, a)                                                                     \
    X(mi_umalloc_small, ALLOCATE, a)                                                               \
    X(mi_umalloc_aligned, ALLOCATE, a)                                                             \
    X(mi_uzalloc_small, ALLOCATE, a)                                                               \
    X(mi_uzalloc_aligned, ALLOCATE, a)                                                             \
    X(mi_valloc, ALLOCATE, a)                                                                      \
    X(mi_pvalloc, ALLOCATE, a)                                                                     \
    X(mi_new, ALLOCATE, a)                                                                         \
    X(mi_new_nothrow, ALLOCATE, a)                                                                 \
    X(mi_new_aligned, ALLOCATE, a)                                                                 \
    X(mi_new_aligned_nothrow, ALLOCATE, a)                                                         \
    X(mi_memalign, ALLOCATE, b)                                                                    \
    X(mi_aligned_alloc, ALLOCATE, b)                                                               \
    X(mi_mallocn, ALLOCATE, (a) * (b))                                                             \
    X(mi_calloc, ALLOCATE, (a) * (b))                                                              \
    X(mi_calloc_aligned, ALLOCATE, (a) * (b))                                                      \
    X(mi_calloc_aligned_at, ALLOCATE, (a) * (b))                                                   \
    X(mi_ucalloc, ALLOCATE, (a) * (b))                                                             \
    X(mi_new_n, ALLOCATE, (a) * (b))                                                               \
    X(mi_strdup, ALLOCATE, text_size(a, SIZE_MAX))                                                 \
    X(mi_mbsdup, ALLOCATE, text_size(a, SIZE_MAX))                                                 \
    X(mi_strndup, ALLOCATE, text_size(a, b))                                                       \
    X(mi_wcsdup, ALLOCATE, GUESSED_TEXT_BYTES)                                                     \
    X(mi_dupenv_s, ALIGN, GUESSED_TEXT_BYTES)                                                      \
    X(mi_posix_memalign, ALIGN, c)                                                                 \
    X(mi_realloc, RESIZE, b)                                                                       \
    X(mi_reallocf, RESIZE, b)                                                                      \
    X(mi_realloc_aligned, RESIZE, b)                                                               \
    X(mi_realloc_aligned_at, RESIZE, b)                                                            \
    X(mi_rezalloc, RESIZE, b)                                                                      \
    X(mi_rezalloc_aligned, RESIZE, b)                                                              \
    X(mi_rezalloc_aligned_at, RESIZE, b)                                                           \
    X(mi_urealloc, RESIZE, b)                                                                      \
    X(mi_new_realloc, RESIZE, b)                                                                   \
    X(mi_reallocn, RESIZE, array_size(b, c))                                                       \
    X(mi_reallocarray, RESIZE, array_size(b, c))                                                   \
    X(mi_recalloc, RESIZE, array_size(b, c))                                                       \
    X(mi_recalloc_aligned, RESIZE, array_size(b, c))                                               \
    X(mi_aligned_recalloc, RESIZE, array_size(b, c))                                               \
    X(mi_new_reallocn, RESIZE, array_size(b, c))                                                   \
    X(mi_expand, EXPAND, b)                                                                        \
    X(mi__expand, EXPAND, b)                                                                       \
    X(mi_free, RELEASE, 0)                                                                         \
    X(mi_cfree, RELEASE, 0)                                                                        \
    X(mi_ufree, RELEASE, 0)                                                                        \
    X(mi_free_size, RELEASE, 0)                                                                    \
    X(mi_free_aligned, RELEASE, 0)                                                                 \
    X(mi_free_size_aligned, RELEASE, 0)                                                            \
    X(mi_free_small, RELEASE, 0)                                                                   \
    X(mi_free_small_nonnull, RELEASE, 0)                                                           \
    X(mi_free_small_local, RELEASE, 0)                                                             \
    X(mi_free_small_local_nonnull, RELEASE, 0)

#define MIMALLOC_HEAP_ENTRIES(X)                                                                   \
    X(mi_heap_malloc, ALLOCATE, b)                                                                 \
    X(mi_heap_malloc_small, ALLOCATE, b)                                                           \
    X(mi_heap_malloc_aligned, ALLOCATE, b)                                                         \
    X(mi_heap_malloc_aligned_at, ALLOCATE, b)                                                      \
    X(mi_heap_zalloc, ALLOCATE, b)                                                                 \
    X(mi_heap_zalloc_small, ALLOCATE, b)                                                           \
    X(mi_heap_zalloc_aligned, ALLOCATE, b)                                                         \
    X(mi_heap_zalloc_aligned_at, ALLOCATE, b)                                                      \
    X(mi_heap_alloc_new, ALLOCATE, b)                                                              \
    X(mi_theap_malloc, ALLOCATE, b)                                                                \
    X(mi_theap_malloc_small, ALLOCATE, b)                                                          \
    X(mi_theap_malloc_aligned, ALLOCATE, b)                                                        \
    X(mi_theap_zalloc, ALLOCATE, b)                                                                \
    X(mi_theap_zalloc_small, ALLOCATE, b)                                                          \
    X(mi_theap_zalloc_aligned, ALLOCATE, b)                                                        \
    X(mi_theap_alloc_new, ALLOCATE, b)                                                             \
    X(mi_theap_alloc_new_nothrow, ALLOCATE, b)                                                     \
    X(mi_heap_mallocn, ALLOCATE, (b) * (c))                                                        \
    X(mi_heap_calloc, ALLOCATE, (b) * (c))                                                         \
    X(mi_heap_calloc_aligned, ALLOCATE, (b) * (c))                                                 \
    X(mi_heap_alloc_new_n, ALLOCATE, (b) * (c))                                                    \
    X(mi_theap_calloc, ALLOCATE, (b) * (c))                                                        \
    X(mi_theap_alloc_new_n, ALLOCATE, (b) * (c))                                                   \
    X(mi_heap_strdup, ALLOCATE, text_size(b, SIZE_MAX))                                            \
    X(mi_heap_strndup, ALLOCATE, text_size(b, c))                                                  \
    X(mi_heap_realloc, RESIZE_B, c)                                                                \
    X(mi_heap_reallocf, RESIZE_B, c)                                                               \
    X(mi_heap_realloc_aligned, RESIZE_B, c)                                                        \
    X(mi_heap_rezalloc, RESIZE_B, c)                                                               \
    X(mi_heap_rezalloc_aligned, RESIZE_B, c)                                                       \
    X(mi_theap_realloc, RESIZE_B, c)                                                               \
    X(mi_theap_rezalloc, RESIZE_B, c)                                                              \
    X(mi_heap_reallocn, RESIZE_B, array_size(c, d))                                                \
    X(mi_heap_recalloc, RESIZE_B, array_size(c, d))

/*
 * Side doors: wrapped only if the program's allocator defines them. Exporting them would make a
 * program that probes for mallocx believe that it has jemalloc. Where the allocator lacks one, as
 * glibc lacks the C++ operators, the library that has it calls glibc's entries.
 */
#define DOOR_ENTRIES(X)                                                                            \
    COMMON_ENTRIES(X)                                                                              \
    JEMALLOC_ENTRIES(X) TCMALLOC_ENTRIES(X) MIMALLOC_ENTRIES(X) MIMALLOC_HEAP_ENTRIES(X)

enum entry {
#define X(name, shape, size) ENTRY_##name,
    LIBC_ENTRIES(X) DOOR_ENTRIES(X)
#undef X
        ENTRY_COUNT,
    ENTRY_FIRST_DOOR = ENTRY__Znwm,
};
