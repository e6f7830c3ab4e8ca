#include "detours.h"

#include <string.h>

#include "allocator.h"
#include "next.h"
#include "rebind.h"
#include "symbols.h"
#include "tracker.h"
#include "unwrapped.h"

/* An attach does not follow an exec, so those wrappers are left out. */
#define OTHER_FUNCTIONS(X)                                                                         \
    X(mmap, , )                                                                                    \
    X(mmap64, , )                                                                                  \
    X(munmap, , )                                                                                  \
    X(mremap, , )                                                                                  \
    X(brk, , )                                                                                     \
    X(shmat, , )                                                                                   \
    X(shmdt, , )                                                                                   \
    X(sbrk, , )                                                                                    \
    X(pthread_create, , )                                                                          \
    X(__sigsetjmp, , )                                                                             \
    X(_setjmp, , )                                                                                 \
    X(setjmp, , )                                                                                  \
    X(getcontext, , )                                                                              \
    X(swapcontext, , )                                                                             \
    X(pthread_setcanceltype, , )                                                                   \
    X(_Fork, , )                                                                                   \
    X(mlockall, , )                                                                                \
    X(prctl, , )                                                                                   \
    X(syscall, , )

/* The allocator's entries come first, under their own numbers. */
#define ALL_FUNCTIONS(X) LIBC_ENTRIES(X) DOOR_ENTRIES(X) OTHER_FUNCTIONS(X)

enum detour {
#define X(name, shape, size) DETOUR_##name,
    ALL_FUNCTIONS(X)
#undef X
        DETOUR_COUNT
};

/* A jump leaves syscall's seventh argument on the stack, where it belongs. */
typedef uintptr_t any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static _Atomic(any_function *) targets[DETOUR_COUNT];
static uintptr_t reals[DETOUR_COUNT], wrappers[DETOUR_COUNT];

/* glibc leaves a late library's variables zero in a thread that is created during the dlopen. */
#define DEFINE_DETOUR(name, shape, size)                                                           \
    static uintptr_t detour_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,             \
                                   uintptr_t e, uintptr_t f)                                       \
    {                                                                                              \
        if (unlikely(!tracker_thread.lane))                                                        \
            tracker_thread.lane = &tracker_first_lane;                                             \
        return load_relaxed(&targets[DETOUR_##name])(a, b, c, d, e, f);                            \
    }
ALL_FUNCTIONS(DEFINE_DETOUR)

static const struct {
    const char *name;
    any_function *function;
} detours[DETOUR_COUNT] = {
#define X(name, shape, size) {#name, detour_##name},
    ALL_FUNCTIONS(X)
#undef X
};

bool detours_are_needed(void)
{
    const struct link_map *libc = symbols_libc();
    const struct link_map *earlier = symbols_tracker();
    while (earlier && earlier != libc)
        earlier = earlier->l_prev;
    return earlier;
}

/* Once a symbol has been pointed at its detour, it no longer says where the real function is. */
static void find_functions(void)
{
    const struct link_map *program = symbols_program();
    for (enum next_function function = 0; function < NEXT_COUNT; function++)
        next_functions[function] = (void *)rebind_find_from(program, next_name(function));
    /* An allocator in the executable is for linked.c to redirect. */
    for (size_t i = 0; i < ENTRY_FIRST_DOOR; i++)
        allocator_entries[i] = (entry_function *)rebind_find_from(program->l_next, detours[i].name);
    allocator_survey();
    for (size_t i = 0; i < DETOUR_COUNT; i++) {
        bool is_entry = i < ENTRY_COUNT;
        reals[i] = !is_entry           ? rebind_find_from(program, detours[i].name)
                   : allocator_owns[i] ? (uintptr_t)allocator_entries[i]
                                       : 0;
        wrappers[i] = is_entry ? (uintptr_t)interpose_wrappers[i]
                               : rebind_find(symbols_tracker(), detours[i].name);
    }
    detours_switch(false);
}

/* Rebinds the functions from `first` on that one object defines. */
static bool rebind_object(size_t first, bool *done)
{
    const struct link_map *owner = rebind_object_at((void *)reals[first]);
    static struct rebinding changes[DETOUR_COUNT];
    size_t count = 0;
    for (size_t i = first; i < DETOUR_COUNT; i++) {
        if (!reals[i] || rebind_object_at((void *)reals[i]) != owner)
            continue;
        done[i] = true;
        changes[count++] =
            (struct rebinding){detours[i].name, reals[i], (uintptr_t)detours[i].function,
                               i < ENTRY_COUNT && allocator_contains((void *)reals[i])};
    }
    return rebind(owner, changes, count);
}

bool detours_install(void)
{
    /* A child that is forked half way through has to be able to finish the job. */
    static volatile bool found, installed;
    if (!found)
        find_functions();
    found = true;
    bool done[DETOUR_COUNT] = {0}, complete = true;
    for (size_t i = 0; !installed && i < DETOUR_COUNT; i++)
        if (reals[i] && !done[i])
            complete &= rebind_object(i, done);
    if (!installed && complete && allocator_contains((void *)reals[ENTRY_malloc]))
        complete = unwrapped_watch(rebind_object_at((void *)reals[ENTRY_malloc]));
    return installed = complete;
}

uintptr_t detours_adopt(enum entry door)
{
    reals[door] = (uintptr_t)allocator_entries[door];
    store_release(&targets[door], (any_function *)reals[door]);
    return (uintptr_t)detours[door].function;
}

void detours_switch(bool to_wrappers)
{
    for (size_t i = 0; reals[0] && i < DETOUR_COUNT; i++)
        store_release(&targets[i], (any_function *)(to_wrappers ? wrappers[i] : reals[i]));
}
