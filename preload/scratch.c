/*
 * What a child of vfork maps stays in its parent, and the child cannot know which exec will work.
 * So it holds its loan as a robust futex, which the kernel marks when the child lets go of the
 * memory, and the parent unmaps it later.
 */
#include "scratch.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>

#include "signals.h"

static struct loan {
    _Atomic uint32_t holder; /* a thread's id; 0 if vacant; or with FUTEX_OWNER_DIED */
    bool is_robust;
    struct robust_list entry;
    struct robust_list_head list;
    const void *frame;
    _Atomic(void *) memory;
    size_t bytes;
} loans[256];

static _Atomic bool any_robust;

static uint32_t thread_id(void)
{
    return (uint32_t)raw_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0);
}

/* A child of vfork has its parent's descriptor, and unlike glibc's threads no robust list. */
static bool is_borrowed_thread(uint32_t id)
{
    /* The kernel's number for a thread's clock holds the complement of its id, above three bits. */
    clockid_t clock;
    return pthread_getcpuclockid(pthread_self(), &clock) == 0 && (uint32_t) ~(clock >> 3) != id;
}

static void set_robust_list(struct robust_list_head *list)
{
    raw_syscall(SYS_set_robust_list, (long)list, sizeof *list, 0, 0, 0, 0);
}

static void end_loan(struct loan *loan)
{
    void *memory = atomic_exchange(&loan->memory, NULL);
    if (memory)
        raw_syscall(SYS_munmap, (long)memory, (long)loan->bytes, 0, 0, 0, 0);
    loan->frame = NULL;
    store_release(&loan->holder, 0);
}

static void *lend(struct loan *loan, uint32_t id, size_t bytes)
{
    long memory = raw_syscall(SYS_mmap, 0, (long)bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory < 0) {
        end_loan(loan);
        return NULL;
    }
    loan->bytes = bytes;
    store_relaxed(&loan->memory, (void *)memory);
    loan->is_robust = is_borrowed_thread(id);
    if (loan->is_robust) {
        loan->entry.next = &loan->list.list;
        loan->list = (struct robust_list_head){
            {&loan->entry}, (char *)&loan->holder - (char *)&loan->entry, NULL};
        store_relaxed(&any_robust, true);
        set_robust_list(&loan->list);
    }
    return (void *)memory;
}

void *scratch_take(size_t bytes)
{
    UNINTERRUPTED;
    scratch_sweep();
    uint32_t id = thread_id();
    const void *frame = __builtin_frame_address(0);
    /* A thread that is back at the same depth has jumped out of the call that had this one. */
    for (struct loan *loan = loans; loan < loans + COUNT_OF(loans); loan++)
        if (load_relaxed(&loan->holder) == id && loan->frame == frame)
            end_loan(loan);
    for (struct loan *loan = loans; loan < loans + COUNT_OF(loans); loan++) {
        if (atomic_compare_exchange_strong(&loan->holder, &(uint32_t){0}, id)) {
            loan->frame = frame;
            return lend(loan, id, bytes);
        }
    }
    return NULL;
}

void scratch_return(void *const *memory)
{
    if (!*memory)
        return;
    UNINTERRUPTED;
    struct loan *loan = loans;
    while (load_relaxed(&loan->memory) != *memory)
        loan++;
    if (loan->is_robust)
        set_robust_list(NULL);
    end_loan(loan);
}

void scratch_sweep(void)
{
    if (!load_relaxed(&any_robust))
        return;
    for (struct loan *loan = loans; loan < loans + COUNT_OF(loans); loan++) {
        uint32_t holder = load_relaxed(&loan->holder);
        if ((holder & FUTEX_OWNER_DIED) &&
            atomic_compare_exchange_strong(&loan->holder, &holder, FUTEX_TID_MASK))
            end_loan(loan);
    }
}
