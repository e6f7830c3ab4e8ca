#include "bounds.h"

#include <sys/auxv.h>

/* An address further than this from the known pages is on another stack. */
enum { NEAR_BYTES = 16 << 20 };

/*
 * The kernel puts AT_RANDOM's bytes above the first thread's frames, and glibc puts any other
 * thread's descriptor above its own. Returns 0 if neither is near.
 */
static uintptr_t top_above(uintptr_t address)
{
    uintptr_t first = getauxval(AT_RANDOM), other = (uintptr_t)__builtin_thread_pointer();
    uintptr_t top = first - address < other - address ? first : other;
    return top - address <= NEAR_BYTES ? (top & -PAGE_BYTES) + PAGE_BYTES : 0;
}

bool bounds_reach_down(struct bounds *own, uintptr_t address)
{
    if (!own->high) {
        /* A signal handler may walk in between, and must then find the bounds still empty. */
        uintptr_t top = own->low = top_above(address);
        atomic_signal_fence(memory_order_seq_cst);
        own->high = top;
    }
    uintptr_t low = own->low;
    while (address < low && low - address <= NEAR_BYTES && is_readable(low - PAGE_BYTES))
        own->low = low -= PAGE_BYTES;
    return bounds_hold(*own, address);
}

bool bounds_reach_up(struct bounds *other, uintptr_t address)
{
    while (address - other->high < NEAR_BYTES && is_readable(other->high))
        other->high += PAGE_BYTES;
    return bounds_hold(*other, address);
}
