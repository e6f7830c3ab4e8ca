#include "supervisor/attach/machine.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

/* What the kernel leaves in rax for a call that it means to restart. */
enum {
    RESTART_IF_ASKED = -512, /* unless a handler runs that lacks SA_RESTART */
    RESTART_ALWAYS = -513,
    RESTART_UNLESS_HANDLED = -514,
    RESTART_BY_BLOCK = -516, /* the same, by restart_syscall, which knows the time that is left */
};

enum { RED_ZONE = 128, SYSCALL_BYTES = 2, STACK_BYTES = 512 << 10 };

/* A thread that has finished goes back by itself if heaptrend has not fetched it by then. */
enum { FETCH_NS = 250000000 };

/* A fork waits no longer than this, in case its thread holds something that dlopen needs. */
enum { FORK_NAPS = 1000, FORK_NAP_NS = 1000000 };

/* The bytes of MACHINE_LOADING. */
#define LOADING_WORD UINT64_C(0x676e6964616f6c)

/* A thread that changes the user awaits this signal's handlers, under a lock that dlopen takes. */
enum { GLIBC_SIGSETXID = 33 };

/* What lies on the thread's stack, below its red zone. */
struct frame {
    struct call_plan plan;
    uint64_t mask;
    uint64_t waking;       /* the signals whose handlers would have ended the interrupted call */
    uint64_t sparing_flag; /* but for those with this flag */
    uint64_t scratch[5];
    struct timespec patience;
    /* In the order in which they are popped. */
    struct {
        uint64_t r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, rcx, rax, flags,
            rip;
    } saved;
};

/* The same while it continues a call. */
struct continuation {
    struct call_rest rest;
    uint64_t number;
    struct {
        uint64_t rdi, rsi, rdx, r10, r8, flags, rip;
    } saved;
};

#define IN_CONTINUATION(member) "i"(offsetof(struct continuation, member))
#define AT(member) "i"(offsetof(struct frame, member))
#define IN_STEP(member) "i"(offsetof(struct plan_step, member))

extern const char runner_start[] __asm__("plan_runner_start");
extern const char runner_before_fork[] __asm__("plan_runner_before_fork");
extern const char runner_continue[] __asm__("plan_runner_continue");
extern const char runner_entry[] __asm__("plan_runner_entry");
extern const char runner_waited[] __asm__("plan_runner_waited");
extern const char runner_end[] __asm__("plan_runner_end");

/*
 * The runner starts with rsp at the frame. It has no unwind tables, so a cancellation, or a handler
 * that throws, must not find the thread in it: at the end it waits, with its signals still blocked,
 * for machine_fetch. Failing that it returns by itself, but not by rt_sigreturn, which would make
 * the kernel forget how long an interrupted sleep has left. Here it is only copied, and never runs.
 */
static __attribute__((used)) void assemble_runner(void)
{
    /* clang-format off */
    __asm__(
        "plan_runner_start:\n"
        /* The fork handlers stay registered, so every release must keep them in this place. */
        "   .fill %c[mending], 1, 0\n"
        "   mov plan_runner_start+%c[write_lock](%%rip), %%rdi; xor %%eax, %%eax; stosq; stosq\n"
        "   mov plan_runner_start+%c[state](%%rip), %%rdi; stosl\n"
        "   mov plan_runner_start+%c[sign](%%rip), %%rdi; stosb\n"
        "   ret\n"
        "plan_runner_before_fork:\n"
        "   mov %[naps], %%r9d\n"
        "1: mov plan_runner_start+%c[sign](%%rip), %%rax; movabs %[loading], %%rcx\n"
        "   cmp %%rcx, (%%rax); jne 2f\n"
        "   push %[nap]; push $0; mov %%rsp, %%rdx; xor %%edi, %%edi; xor %%esi, %%esi\n"
        "   xor %%r10d, %%r10d; mov %[ppoll], %%eax; syscall; pop %%rax; pop %%rax\n"
        "   dec %%r9d; jnz 1b\n"
        "2: ret"
        :
        : [mending] "i"(sizeof(struct mending)), [sign] "i"(offsetof(struct mending, sign)),
          [write_lock] "i"(offsetof(struct mending, write_lock)),
          [state] "i"(offsetof(struct mending, state)), [ppoll] "i"(SYS_ppoll),
          [naps] "i"(FORK_NAPS), [nap] "i"(FORK_NAP_NS), [loading] "i"(LOADING_WORD));
    __asm__(
        /* A thread may stay here for long, so this too keeps its place in every release. */
        "plan_runner_continue:\n"
        "   syscall\n"
        "   mov %c[done](%%rsp), %%rcx; test %%rax, %%rax; jg 1f\n"
        /* An error is the result only if nothing has been moved. */
        "   test %%rcx, %%rcx; cmovnz %%rcx, %%rax; jmp 2f\n"
        "1: cmp %c[first](%%rsp), %%rax; lea (%%rax,%%rcx), %%rax; jne 2f\n"
        "   mov %%rax, %c[done](%%rsp); andq $0, %c[first](%%rsp)\n"
        "   mov %c[second](%%rsp), %%rsi; mov 8+%c[second](%%rsp), %%rdx; mov %c[number](%%rsp), %%eax\n"
        "   jmp plan_runner_continue\n"
        "2: add %[saved], %%rsp; pop %%rdi; pop %%rsi; pop %%rdx; pop %%r10; pop %%r8; popf\n"
        "   ret %[red_zone]"
        :
        : [done] IN_CONTINUATION(rest.done_bytes), [first] IN_CONTINUATION(rest.first_bytes),
          [second] IN_CONTINUATION(rest.second_arguments), [number] IN_CONTINUATION(number),
          [saved] IN_CONTINUATION(saved), [red_zone] "i"(RED_ZONE));
    __asm__(
        "plan_runner_entry:\n"
        "   mov %%rsp, %%rbx\n"
        "   cld\n"
        /* A stack of its own in r12, with the vector registers saved at the bottom. */
        "   xor %%edi, %%edi; mov %[stack], %%esi; push %[writable]; pop %%rdx\n"
        "   mov %[private], %%r10d; or $-1, %%r8; xor %%r9d, %%r9d\n"
        "   push %[mmap]; pop %%rax; syscall\n"
        "   mov %%rax, %%r12; test %%rax, %%rax; js 6f\n"
        "   mov $0xff, %%eax; cdq; xsave64 (%%r12)\n"
        "   lea (%%r12,%%rsi), %%rsp\n"
        "   call *%c[errno_function](%%rbx)\n"
        "   push %%rax; mov (%%rax), %%ecx; push %%rcx\n"
        /* What dlerror would say is set aside too. */
        "   mov %c[dlerror](%%rbx), %%rcx; add %%rcx, %%rax; lea %c[scratch](%%rbx), %%rdx\n"
        "   test %%rcx, %%rcx; cmovz %%rdx, %%rax; push %%rax; push (%%rax); andq $0, (%%rax)\n"
        /* The steps, with rbp at each and r13 counting down. */
        "   lea %c[steps](%%rbx), %%rbp; mov %c[count](%%rbx), %%r13\n"
        "1: xor %%ecx, %%ecx\n"
        "2: mov (%%rbp,%%rcx,8), %%rax; bt %%ecx, %c[loaded](%%rbp); jnc 3f\n"
        "   mov (%%rax), %%rax\n"
        "3: push %%rax; inc %%ecx; cmp %[words], %%ecx; jne 2b\n"
        "   pop %%r9; pop %%r8; pop %%rcx; pop %%rdx; pop %%rsi; pop %%rdi; pop %%r11\n"
        "   xor %%eax, %%eax; test %%r11, %%r11; jz 4f\n"
        "   call *%%r11\n"
        "4: mov %c[result](%%rbp), %%rcx; mov %%rax, (%%rcx)\n"
        "   movzbl %c[gate](%%rbp), %%ecx; imul %%ecx, %%eax; test %%eax, %%eax; jnz 5f\n"
        "   add %[step], %%rbp; dec %%r13; jnz 1b\n"
        "5: pop %%rax; pop %%rcx; mov %%rax, (%%rcx)\n"
        "   pop %%rax; pop %%rcx; mov %%eax, (%%rcx)\n"
        "   mov $0xff, %%eax; cdq; xrstor64 (%%r12)\n"
        "   mov %%rbx, %%rsp\n"
        "   mov %%r12, %%rdi; mov %[stack], %%esi; push %[munmap]; pop %%rax; syscall\n"
        "6: lea %c[outcome](%%rbx), %%rsi; mov %c[destination](%%rbx), %%rdi\n"
        "   mov %%rdi, %%rdx; lodsq; add $8, %%rdi; mov %c[outcome_size](%%rbx), %%ecx; sub $8, %%ecx\n"
        "   rep movsb; mov %%rax, (%%rdx)\n"
        "   xor %%edi, %%edi; xor %%esi, %%esi; lea %c[patience](%%rbx), %%rdx; xor %%r10d, %%r10d\n"
        "   mov %[ppoll], %%eax; syscall\n"
        :
        : [stack] "i"(STACK_BYTES), [writable] "i"(PROT_READ | PROT_WRITE),
          [private] "i"(MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK), [mmap] "i"(SYS_mmap),
          [munmap] "i"(SYS_munmap), [errno_function] AT(plan.errno_function),
          [steps] AT(plan.steps), [count] AT(plan.step_count), [outcome] AT(plan.outcome),
          [destination] AT(plan.outcome_address), [loaded] IN_STEP(loaded),
          [result] IN_STEP(result), [gate] IN_STEP(is_gate), [words] "i"(PLAN_WORDS),
          [step] "i"(sizeof(struct plan_step)),
          [outcome_size] AT(plan.outcome_size), [dlerror] AT(plan.dlerror_offset),
          [patience] AT(patience), [ppoll] "i"(SYS_ppoll), [scratch] AT(scratch));
    __asm__(
        "plan_runner_waited:\n"
        /* A signal that came meanwhile ends the call with EINTR, as it would have. */
        "   lea %c[scratch](%%rbx), %%rbp; mov %%rbp, %%rdi; push $8; pop %%rsi; mov %%esi, %%r10d\n"
        "   push %[sigpending]; pop %%rax; syscall\n"
        "   mov (%%rbp), %%r13; and %c[waking](%%rbx), %%r13\n"
        "7: bsf %%r13, %%rdi; jz 8f\n"
        "   btr %%rdi, %%r13; inc %%edi; xor %%esi, %%esi; mov %%rbp, %%rdx\n"
        "   push %[sigaction]; pop %%rax; syscall\n"
        "   cmpq $1, (%%rbp); jbe 7b\n"
        "   mov 8(%%rbp), %%eax; test %%eax, %c[sparing](%%rbx); jnz 7b\n"
        "   movq %[interrupted], %c[rax](%%rbx); addq %[length], %c[rip](%%rbx)\n"
        "8: push %[set]; pop %%rdi; lea %c[mask](%%rbx), %%rsi; xor %%edx, %%edx\n"
        "   push %[sigprocmask]; pop %%rax; syscall\n"
        "   lea %c[saved](%%rbx), %%rsp\n"
        "   pop %%r15; pop %%r14; pop %%r13; pop %%r12; pop %%r11; pop %%r10; pop %%r9; pop %%r8\n"
        "   pop %%rdi; pop %%rsi; pop %%rbp; pop %%rbx; pop %%rdx; pop %%rcx; pop %%rax; popf\n"
        "   ret %[red_zone]\n"
        "plan_runner_end:"
        :
        : [scratch] AT(scratch), [waking] AT(waking), [sparing] AT(sparing_flag), [mask] AT(mask),
          [saved] AT(saved), [rax] AT(saved.rax), [rip] AT(saved.rip),
          [sigpending] "i"(SYS_rt_sigpending), [sigaction] "i"(SYS_rt_sigaction),
          [sigprocmask] "i"(SYS_rt_sigprocmask), [set] "i"(SIG_SETMASK), [interrupted] "i"(-EINTR),
          [length] "i"(SYSCALL_BYTES), [red_zone] "i"(RED_ZONE));
    /* clang-format on */
}

const void *machine_runner(size_t *size)
{
    *size = (uintptr_t)runner_end - (uintptr_t)runner_start;
    return runner_start;
}

struct fork_handlers machine_fork_handlers(uint64_t runner)
{
    return (struct fork_handlers){runner +
                                      ((uintptr_t)runner_before_fork - (uintptr_t)runner_start),
                                  runner + sizeof(struct mending)};
}

bool machine_is_supported(struct error *error)
{
    unsigned a, b, features, d;
    return (__get_cpuid(1, &a, &b, &features, &d) && (features & bit_OSXSAVE)) ||
           fail(error,
                "attach needs a processor with XSAVE; start the program under heaptrend run");
}

uint32_t machine_architecture(void)
{
    return AUDIT_ARCH_X86_64;
}

enum call_sort machine_call_sort(long number, const uint64_t arguments[6])
{
    static const uint8_t sorts[] = {
        [SYS_accept] = CALL_WAIT,       [SYS_accept4] = CALL_WAIT,
        [SYS_connect] = CALL_WAIT,      [SYS_clock_nanosleep] = CALL_WAIT,
        [SYS_epoll_pwait] = CALL_WAIT,  [SYS_epoll_pwait2] = CALL_WAIT,
        [SYS_epoll_wait] = CALL_WAIT,   [SYS_flock] = CALL_WAIT,
        [SYS_io_getevents] = CALL_WAIT, [SYS_io_uring_enter] = CALL_WAIT,
        [SYS_msgrcv] = CALL_WAIT,       [SYS_mq_timedreceive] = CALL_WAIT,
        [SYS_nanosleep] = CALL_WAIT,    [SYS_pause] = CALL_WAIT,
        [SYS_poll] = CALL_WAIT,         [SYS_ppoll] = CALL_WAIT,
        [SYS_pselect6] = CALL_WAIT,     [SYS_recvfrom] = CALL_WAIT,
        [SYS_recvmsg] = CALL_WAIT,      [SYS_restart_syscall] = CALL_WAIT,
        [SYS_select] = CALL_WAIT,       [SYS_rt_sigsuspend] = CALL_WAIT,
        [SYS_semop] = CALL_WAIT,        [SYS_rt_sigtimedwait] = CALL_WAIT,
        [SYS_semtimedop] = CALL_WAIT,   [SYS_wait4] = CALL_WAIT,
        [SYS_waitid] = CALL_WAIT,       [SYS_read] = CALL_READ,
        [SYS_readv] = CALL_READ,        [SYS_recvmmsg] = CALL_READ,
        [SYS_futex] = CALL_PLAIN,       [SYS_sched_yield] = CALL_PLAIN,
        [SYS_pread64] = CALL_WRITE,     [SYS_pwrite64] = CALL_WRITE,
        [SYS_sendmsg] = CALL_WRITE,     [SYS_sendto] = CALL_WRITE,
        [SYS_write] = CALL_WRITE,       [SYS_writev] = CALL_WRITE,
    };
    if (number < 0)
        return CALL_NONE;
    /* This is how glibc waits on a condition, a semaphore or a thread. Its locks use FUTEX_WAIT. */
    if (number == SYS_futex && (arguments[1] & FUTEX_CMD_MASK & UINT32_MAX) == FUTEX_WAIT_BITSET)
        return CALL_WAIT;
    if ((number == SYS_recvfrom && (arguments[3] & MSG_WAITALL)) ||
        (number == SYS_recvmsg && (arguments[2] & MSG_WAITALL)) ||
        (number == SYS_recvmmsg && !(arguments[3] & MSG_WAITFORONE)) ||
        (number == SYS_io_getevents && arguments[1] > 1) ||
        (number == SYS_io_uring_enter && ((uint32_t)arguments[1] || (uint32_t)arguments[2] > 1)))
        return CALL_WRITE;
    return (size_t)number < sizeof sorts && sorts[number] ? sorts[number] : CALL_OTHER;
}

static bool is_interrupted(const struct user_regs_struct *r)
{
    int64_t code = (int64_t)r->rax;
    return (int64_t)r->orig_rax >= 0 &&
           (code == RESTART_IF_ASKED || code == RESTART_ALWAYS || code == RESTART_UNLESS_HANDLED ||
            code == RESTART_BY_BLOCK);
}

bool machine_read_stop(pid_t tid, struct stop *stop)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0)
        return false;
    struct system_call made = {(long)r.orig_rax, {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}};
    enum call_sort call = machine_call_sort(made.number, made.arguments);
    /* The kernel does not restart epoll_wait, or a call on a socket that has a timeout. */
    if (call != CALL_NONE && call != CALL_OTHER && (int64_t)r.rax == -EINTR) {
        r.rax = (uint64_t)RESTART_UNLESS_HANDLED;
        if (ptrace(PTRACE_SETREGS, tid, NULL, &r) != 0)
            return false;
    }
    *stop = (struct stop){tid,
                          call,
                          is_interrupted(&r),
                          {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
                           r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
                          r.fs_base,
                          made,
                          (int64_t)r.rax};
    return true;
}

uint64_t machine_red_zone_end(uint64_t stack_pointer)
{
    return stack_pointer - RED_ZONE;
}

uint64_t machine_rest_address(const struct stop *stop)
{
    return machine_red_zone_end(stop->registers[MACHINE_DWARF_SP]) - sizeof(struct continuation);
}

static uint64_t continuing_code(uint64_t runner)
{
    return runner + ((uintptr_t)runner_continue - (uintptr_t)runner_start);
}

bool machine_is_continuing(uint64_t runner, uint64_t pc)
{
    return pc == continuing_code(runner) + SYSCALL_BYTES;
}

static void set_arguments(pid_t tid, struct user_regs_struct *r, const uint64_t arguments[6])
{
    r->rdi = arguments[0];
    r->rsi = arguments[1];
    r->rdx = arguments[2];
    r->r10 = arguments[3];
    r->r8 = arguments[4];
    ptrace(PTRACE_SETREGS, tid, NULL, r);
}

void machine_set_arguments(pid_t tid, const uint64_t arguments[6])
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) == 0)
        set_arguments(tid, &r, arguments);
}

void machine_continue(const struct target *target, uint64_t runner, pid_t tid,
                      const uint64_t arguments[6], const struct call_rest *rest)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0)
        return;
    struct continuation frame = {
        *rest, r.orig_rax, {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.eflags, r.rip}};
    /* To the kernel it then looks as if the stop had interrupted the call there. */
    r.rsp -= RED_ZONE + sizeof frame;
    r.rip = continuing_code(runner) + SYSCALL_BYTES;
    r.rax = (uint64_t)RESTART_UNLESS_HANDLED;
    if (target_write(target, continuing_code(runner), runner_continue,
                     (uintptr_t)runner_entry - (uintptr_t)runner_continue) &&
        target_write(target, r.rsp, &frame, sizeof frame))
        set_arguments(tid, &r, arguments);
}

/* Does what the kernel would have done to an interrupted call, on the way back to the program. */
static void rewind_call(struct frame *frame, const struct user_regs_struct *r)
{
    int64_t code = (int64_t)r->rax;
    frame->saved.rax = code == RESTART_BY_BLOCK ? SYS_restart_syscall : r->orig_rax;
    frame->saved.rip -= SYSCALL_BYTES;
    frame->waking = code == RESTART_ALWAYS ? 0 : ~frame->mask;
    frame->sparing_flag = code == RESTART_IF_ASKED ? SA_RESTART : 0;
}

bool machine_send(const struct target *target, pid_t tid, uint64_t runner,
                  const struct call_plan *plan, struct origin *origin)
{
    struct user_regs_struct r;
    struct frame frame = {.plan = *plan, .patience.tv_nsec = FETCH_NS};
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0 ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof frame.mask, &frame.mask) != 0)
        return false;
    *origin = (struct origin){r, frame.mask, plan->outcome.serial};
    frame.saved =
        (__typeof__(frame.saved)){r.r15, r.r14, r.r13, r.r12, r.r11, r.r10, r.r9,     r.r8, r.rdi,
                                  r.rsi, r.rbp, r.rbx, r.rdx, r.rcx, r.rax, r.eflags, r.rip};
    if (is_interrupted(&r))
        rewind_call(&frame, &r);
    r.rsp -= RED_ZONE + sizeof frame;
    r.rip = runner + ((uintptr_t)runner_entry - (uintptr_t)runner_start);
    r.orig_rax = (uint64_t)-1;
    plan_place(&frame.plan, r.rsp);
    /* The runner pushes one word below the frame. */
    uint64_t word = 0, blocked = ~(UINT64_C(1) << (GLIBC_SIGSETXID - 1));
    if (!target_write(target, r.rsp, &frame, sizeof frame) ||
        !target_write(target, r.rsp - sizeof word, &word, sizeof word) ||
        ptrace(PTRACE_SETREGS, tid, NULL, &r) != 0)
        return false;
    /* This comes second, since only the runner can put the mask back if heaptrend dies now. */
    ptrace(PTRACE_SETSIGMASK, tid, sizeof blocked, &blocked);
    return true;
}

bool machine_fetch(const struct target *target, pid_t tid, uint64_t runner,
                   const struct origin *origin)
{
    struct user_regs_struct r;
    uint64_t serial;
    /* The mask goes first, since the runner can still do the rest if heaptrend dies in between. */
    return ptrace(PTRACE_GETREGS, tid, NULL, &r) == 0 &&
           r.rip - runner <= (uintptr_t)runner_waited - (uintptr_t)runner_start &&
           target_read(target, r.rsp + offsetof(struct frame, plan.outcome.serial), &serial,
                       sizeof serial) &&
           serial == origin->serial &&
           ptrace(PTRACE_SETSIGMASK, tid, sizeof origin->mask, &origin->mask) == 0 &&
           ptrace(PTRACE_SETREGS, tid, NULL, &origin->registers) == 0;
}

#else

bool machine_is_supported(struct error *error)
{
    return fail(error, "attach works only on x86-64; start the program under heaptrend run");
}

uint32_t machine_architecture(void)
{
    abort();
}

enum call_sort machine_call_sort(long number, const uint64_t arguments[6])
{
    (void)number, (void)arguments;
    abort();
}

bool machine_read_stop(pid_t tid, struct stop *stop)
{
    (void)tid, (void)stop;
    abort();
}

uint64_t machine_red_zone_end(uint64_t stack_pointer)
{
    (void)stack_pointer;
    abort();
}

uint64_t machine_rest_address(const struct stop *stop)
{
    (void)stop;
    abort();
}

bool machine_is_continuing(uint64_t runner, uint64_t pc)
{
    (void)runner, (void)pc;
    abort();
}

void machine_set_arguments(pid_t tid, const uint64_t arguments[6])
{
    (void)tid, (void)arguments;
    abort();
}

void machine_continue(const struct target *target, uint64_t runner, pid_t tid,
                      const uint64_t arguments[6], const struct call_rest *rest)
{
    (void)target, (void)runner, (void)tid, (void)arguments, (void)rest;
    abort();
}

const void *machine_runner(size_t *size)
{
    (void)size;
    abort();
}

struct fork_handlers machine_fork_handlers(uint64_t runner)
{
    (void)runner;
    abort();
}

bool machine_send(const struct target *target, pid_t tid, uint64_t runner,
                  const struct call_plan *plan, struct origin *origin)
{
    (void)target, (void)tid, (void)runner, (void)plan, (void)origin;
    abort();
}

bool machine_fetch(const struct target *target, pid_t tid, uint64_t runner,
                   const struct origin *origin)
{
    (void)target, (void)tid, (void)runner, (void)origin;
    abort();
}

#endif
