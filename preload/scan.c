/* The tracker's end of heaptrend/scan.h. */
#include "heaptrend/scan.h"

#include <linux/close_range.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "signals.h"
#include "tracker.h"

_Static_assert(offsetof(struct live_node, address) == 0, "a record starts with its address");

#ifdef __x86_64__

/*
 * The go-between shares this memory and this stack, so it keeps to its registers. It has no exit
 * signal. It gives up the descriptors before it forks, so that none is duplicated for the copy.
 */
static long start_go_between(void)
{
    long result = SYS_clone;
    /* clang-format off */
    __asm__ volatile(
        "   mov %[sharing], %%edi; xor %%esi, %%esi; syscall\n"
        "   test %%rax, %%rax; jnz 2f\n"
        "   mov %[close_range], %%eax; xor %%edi, %%edi; or $-1, %%esi; mov %[unshare], %%edx\n"
        "   syscall; test %%rax, %%rax; jnz 1f\n"
        "   mov %[prctl], %%eax; mov %[set_name], %%edi; mov %[name], %%rsi; syscall\n"
        "   mov %[clone], %%eax; xor %%edi, %%edi; xor %%esi, %%esi; syscall\n"
        "1: mov %[exit], %%eax; xor %%edi, %%edi; syscall\n"
        "2:"
        : "+&a"(result)
        : [sharing] "i"(CLONE_VM | CLONE_FILES), [close_range] "i"(SYS_close_range),
          [unshare] "i"(CLOSE_RANGE_UNSHARE), [prctl] "i"(SYS_prctl), [set_name] "i"(PR_SET_NAME),
          [name] "r"(SCAN_COPY_NAME), [clone] "i"(SYS_clone), [exit] "i"(SYS_exit_group)
        : "rcx", "rdx", "rsi", "rdi", "r11", "cc", "memory");
    /* clang-format on */
    return result;
}

static void make_copy(void)
{
    UNINTERRUPTED;
    int adopts = 1;
    raw_syscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, (long)&adopts, 0, 0, 0, 0);
    long pid = adopts ? -1 : start_go_between();
    while (pid > 0 && raw_syscall(SYS_wait4, pid, 0, __WALL, 0, 0, 0) == -EINTR)
        continue;
}

#else
#define make_copy NULL
#endif

EXPORT const struct scan_exports heaptrend_scan_v1 = {tracker_live.nodes, sizeof(struct live_node),
                                                      make_copy};
