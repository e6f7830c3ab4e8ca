/* The supervisor's helper threads, which must also start under a tight limit on address space. */
#pragma once

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>

/* False, with errno set, if it cannot start. */
static inline bool thread_start(pthread_t *thread, void *(*work)(void *), void *context)
{
    enum { STACK_BYTES = 256 << 10 };
    /* An arena of its own would reserve 128 MB. */
    mallopt(M_ARENA_MAX, 1);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int cause = pthread_create(thread, &attributes, work, context);
    pthread_attr_destroy(&attributes);
    errno = cause;
    return !cause;
}
