/*
 * Notices the threads that can be taken out of a wrapper for good: one that has set a place to jump
 * back to, or that may be cancelled at any instruction. Only those pay for blocking signals.
 *
 * Each wrapper must end in a jump, since these functions save their caller's registers.
 */
#include "next.h"
#include "tracker.h"

#define DEFINE_TARGET_SETTER(name)                                                                 \
    EXPORT int wrap_##name(void *a, uintptr_t b) __asm__(#name);                                   \
    int wrap_##name(void *a, uintptr_t b)                                                          \
    {                                                                                              \
        tracker_thread.may_jump = true;                                                            \
        return ((__typeof__(&wrap_##name))NEXT_ADDRESS(name))(a, b);                               \
    }
DEFINE_TARGET_SETTER(setjmp)
DEFINE_TARGET_SETTER(_setjmp)
DEFINE_TARGET_SETTER(__sigsetjmp)
DEFINE_TARGET_SETTER(getcontext)
DEFINE_TARGET_SETTER(swapcontext)

EXPORT int pthread_setcanceltype(int type, int *oldtype)
{
    tracker_thread.may_jump |= type == PTHREAD_CANCEL_ASYNCHRONOUS;
    return NEXT(pthread_setcanceltype)(type, oldtype);
}
