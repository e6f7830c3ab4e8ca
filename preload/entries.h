/*
 * Every function through which a block comes or goes.
 *
 * Each takes at most four integer arguments, called a, b, c and d here. A row gives the name, the
 * shape of the call, and the requested size in terms of the arguments.
 *
 *   ALLOCATE   returns a new block
 *   ALIGN      stores a new block at *a and returns 0
 *   RESIZE     replaces the block a and returns the new one, or NULL
 *   EXPAND     resizes the block a in place
 *   RELEASE    frees the block a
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

/*
 * Side doors: wrapped only if the program's allocator defines them. Exporting them would make a
 * program that probes for mallocx believe that it has jemalloc. Where the allocator lacks one, as
 * glibc lacks the C++ operators, the library that has it calls the functions above.
 */
#define DOOR_ENTRIES(X)                                                                            \
    OPERATOR_ENTRIES(X, _Znw, _Zdl)                                                                \
    OPERATOR_ENTRIES(X, _Zna, _Zda)                                                                \
    X(cfree, RELEASE, 0)                                                                           \
    X(free_sized, RELEASE, 0)                                                                      \
    X(free_aligned_sized, RELEASE, 0)                                                              \
    X(reallocarray, RESIZE, array_size(b, c))                                                      \
    X(strdup, ALLOCATE, strlen((const char *)a) + 1)                                               \
    X(strndup, ALLOCATE, strnlen((const char *)a, b) + 1)                                          \
    X(mallocx, ALLOCATE, a)                                                                        \
    X(rallocx, RESIZE, b)                                                                          \
    X(xallocx, EXPAND, b)                                                                          \
    X(dallocx, RELEASE, 0)                                                                         \
    X(sdallocx, RELEASE, 0)                                                                        \
    X(tc_malloc, ALLOCATE, a)                                                                      \
    X(tc_malloc_skip_new_handler, ALLOCATE, a)                                                     \
    X(tc_calloc, ALLOCATE, (a) * (b))                                                              \
    X(tc_memalign, ALLOCATE, b)                                                                    \
    X(tc_posix_memalign, ALIGN, c)                                                                 \
    X(tc_realloc, RESIZE, b)                                                                       \
    X(tc_new, ALLOCATE, a)                                                                         \
    X(tc_newarray, ALLOCATE, a)                                                                    \
    X(tc_free, RELEASE, 0)                                                                         \
    X(tc_cfree, RELEASE, 0)                                                                        \
    X(tc_free_sized, RELEASE, 0)                                                                   \
    X(tc_delete, RELEASE, 0)                                                                       \
    X(tc_deletearray, RELEASE, 0)                                                                  \
    X(tc_delete_sized, RELEASE, 0)                                                                 \
    X(tc_deletearray_sized, RELEASE, 0)                                                            \
    X(mi_malloc, ALLOCATE, a)                                                                      \
    X(mi_malloc_small, ALLOCATE, a)                                                                \
    X(mi_malloc_aligned, ALLOCATE, a)                                                              \
    X(mi_mallocn, ALLOCATE, (a) * (b))                                                             \
    X(mi_zalloc, ALLOCATE, a)                                                                      \
    X(mi_zalloc_aligned, ALLOCATE, a)                                                              \
    X(mi_calloc, ALLOCATE, (a) * (b))                                                              \
    X(mi_strdup, ALLOCATE, a ? strlen((const char *)a) + 1 : 0)                                    \
    X(mi_new, ALLOCATE, a)                                                                         \
    X(mi_new_n, ALLOCATE, (a) * (b))                                                               \
    X(mi_new_nothrow, ALLOCATE, a)                                                                 \
    X(mi_new_aligned, ALLOCATE, a)                                                                 \
    X(mi_realloc, RESIZE, b)                                                                       \
    X(mi_realloc_aligned, RESIZE, b)                                                               \
    X(mi_reallocn, RESIZE, array_size(b, c))                                                       \
    X(mi_rezalloc, RESIZE, b)                                                                      \
    X(mi_recalloc, RESIZE, array_size(b, c))                                                       \
    X(mi_free, RELEASE, 0)                                                                         \
    X(mi_cfree, RELEASE, 0)                                                                        \
    X(mi_free_size, RELEASE, 0)                                                                    \
    X(mi_free_aligned, RELEASE, 0)                                                                 \
    X(mi_free_size_aligned, RELEASE, 0)

enum entry {
#define X(name, shape, size) ENTRY_##name,
    LIBC_ENTRIES(X) DOOR_ENTRIES(X)
#undef X
        ENTRY_COUNT,
    ENTRY_FIRST_DOOR = ENTRY__Znwm,
};
