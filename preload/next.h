/* The functions outside the allocator that the tracker's wrappers stand in front of. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base.h"

#define NEXT_FUNCTIONS(X)                                                                          \
    X(__sigsetjmp)                                                                                 \
    X(_setjmp)                                                                                     \
    X(setjmp)                                                                                      \
    X(getcontext)                                                                                  \
    X(swapcontext)                                                                                 \
    X(pthread_setcanceltype)                                                                       \
    X(_Fork)                                                                                       \
    X(brk)                                                                                         \
    X(execve)                                                                                      \
    X(execveat)                                                                                    \
    X(execvpe)                                                                                     \
    X(fexecve)                                                                                     \
    X(mlockall)                                                                                    \
    X(popen)                                                                                       \
    X(system)                                                                                      \
    X(mmap)                                                                                        \
    X(mremap)                                                                                      \
    X(munmap)                                                                                      \
    X(posix_spawn)                                                                                 \
    X(posix_spawnp)                                                                                \
    X(prctl)                                                                                       \
    X(pthread_create)                                                                              \
    X(sigprocmask)                                                                                 \
    X(shmat)                                                                                       \
    X(shmdt)                                                                                       \
    X(sbrk)                                                                                        \
    X(syscall)

enum next_function {
#define X(name) NEXT_##name,
    NEXT_FUNCTIONS(X)
#undef X
        NEXT_COUNT
};

extern HIDDEN void *next_functions[NEXT_COUNT];

const char *next_name(enum next_function function);

/* Fails with ENOSYS, in place of a function that this libc does not have. */
long next_lacking(void);

/* For a call that comes before the constructor. */
void *next_resolve(enum next_function function);

/* At start-up: it spares every forked child the search. */
void next_resolve_all(void);

#define NEXT_ADDRESS(name) (next_functions[NEXT_##name] ?: next_resolve(NEXT_##name))
#define NEXT(name) ((__typeof__(&(name)))NEXT_ADDRESS(name))
