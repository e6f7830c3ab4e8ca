#include "lock.h"

#include <linux/futex.h>

/* It takes both, since time also passes for a process that is stopped. */
enum { ABANDONED_REFUSALS = 16, ABANDONED_NS = 1000000000 };

bool lock_is_abandoned(struct lock *lock)
{
    return load_acquire(&lock->stuck) == load_relaxed(&lock->releases) + 1 &&
           load_relaxed(&lock->refusals) >= ABANDONED_REFUSALS &&
           clock_now_ns() > load_relaxed(&lock->stuck_ns) + ABANDONED_NS;
}

bool lock_wait(struct lock *lock)
{
    bool is_futile =
        load_relaxed(&lock->holder) == __builtin_thread_pointer() || lock_is_abandoned(lock);
    for (int tries = 0; !is_futile && tries < 300; tries++) {
        if (lock_try(lock))
            return true;
        struct timespec nap = {.tv_nsec = 50000};
        if (tries < 100)
            machine_relax();
        else
            raw_syscall(SYS_futex, (long)&lock->releases, FUTEX_WAIT_PRIVATE,
                        load_relaxed(&lock->releases), (long)&nap, 0, 0);
    }
    uint32_t holding = load_relaxed(&lock->releases) + 1;
    if (load_relaxed(&lock->stuck) != holding) {
        store_relaxed(&lock->stuck_ns, clock_now_ns());
        store_relaxed(&lock->refusals, 0);
        store_release(&lock->stuck, holding);
    }
    add_relaxed(&lock->refusals, 1);
    return false;
}
