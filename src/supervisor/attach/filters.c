#include "supervisor/attach/filters.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "supervisor/attach/machine.h"
#include "supervisor/procfs.h"

#define CALL(name, ...)                                                                            \
    {                                                                                              \
#name, SYS_##name,                                                                         \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define WRITABLE (PROT_READ | PROT_WRITE)

/* What the plan, dlopen and the tracker call, with the arguments that filters look at. */
static const struct call {
    const char *name;
    int number;
    uint64_t arguments[6];
} calls[] = {
    CALL(write, 3), /* first, because only a copy needs it */
    CALL(mmap, 0, 4096, WRITABLE, MAP_PRIVATE | MAP_ANONYMOUS, UINT32_MAX),
    CALL(mmap, 0, 4096, WRITABLE, MAP_SHARED, 3),
    CALL(mmap, 4096, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE, 3),
    CALL(mprotect, 4096, 4096, WRITABLE),
    CALL(mprotect, 4096, 4096, PROT_READ),
    CALL(madvise, 4096, 4096, MADV_WIPEONFORK),
    CALL(madvise, 4096, 4096, MADV_DONTDUMP),
    CALL(madvise, 4096, 4096, MADV_DONTNEED),
    CALL(munmap, 4096, 4096),
    CALL(brk, 0),
    CALL(openat, (uint32_t)AT_FDCWD, 4096, O_RDONLY | O_CLOEXEC),
    CALL(read, 3),
    CALL(pread64, 3),
    CALL(fstat, 3),
    CALL(newfstatat, 3, 4096, 4096, AT_EMPTY_PATH),
    CALL(readlinkat, (uint32_t)AT_FDCWD),
    CALL(close, 3),
    CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK),
    CALL(connect, 3),
    CALL(getsockopt, 3, SOL_SOCKET, SO_PEERCRED),
    CALL(sendmsg, 3, 4096, MSG_DONTWAIT | MSG_NOSIGNAL),
    CALL(memfd_create, 4096, MFD_CLOEXEC | MFD_ALLOW_SEALING),
    CALL(ftruncate, 3),
    CALL(fcntl, 3, F_ADD_SEALS),
    CALL(prlimit64, 0, RLIMIT_FSIZE),
    CALL(geteuid, 0),
    CALL(gettid, 0),
    CALL(clock_gettime, CLOCK_MONOTONIC),
    CALL(futex, 4096, FUTEX_WAIT_PRIVATE),
    CALL(futex, 4096, FUTEX_WAKE_PRIVATE),
    CALL(ppoll, 0, 0, 4096),
    CALL(rt_sigaction, 1),
    CALL(rt_sigpending, 4096),
    CALL(rt_sigprocmask, SIG_SETMASK),
    CALL(rt_sigprocmask, UINT64_MAX),
    CALL(restart_syscall, 0),
};

static bool calculate(uint16_t operation, uint32_t *a, uint32_t operand)
{
    switch (operation) {
    case BPF_ADD:
        *a += operand;
        return true;
    case BPF_SUB:
        *a -= operand;
        return true;
    case BPF_AND:
        *a &= operand;
        return true;
    case BPF_OR:
        *a |= operand;
        return true;
    case BPF_XOR:
        *a ^= operand;
        return true;
    case BPF_LSH:
        *a <<= operand % 32;
        return true;
    case BPF_RSH:
        *a >>= operand % 32;
        return true;
    default:
        return false;
    }
}

static uint32_t distance(const struct sock_filter *jump, uint32_t a, uint32_t operand)
{
    uint16_t test = BPF_OP(jump->code);
    bool holds = test == BPF_JEQ   ? a == operand
                 : test == BPF_JGT ? a > operand
                 : test == BPF_JGE ? a >= operand
                                   : (a & operand) != 0;
    return test == BPF_JA ? jump->k : holds ? jump->jt : jump->jf;
}

static bool load(const struct sock_filter *step, const struct seccomp_data *call,
                 const uint32_t *memory, uint32_t *value)
{
    uint16_t mode = BPF_MODE(step->code);
    if (mode == BPF_ABS && step->k <= sizeof *call - sizeof *value)
        memcpy(value, (const char *)call + step->k, sizeof *value);
    else if (mode == BPF_MEM || mode == BPF_IMM)
        *value = mode == BPF_MEM ? memory[step->k % BPF_MEMWORDS] : step->k;
    else
        return false;
    return true;
}

uint32_t filters_run(const struct sock_filter *program, size_t length,
                     const struct seccomp_data *call)
{
    uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};
    bool understood = true;
    for (size_t at = 0; understood && at < length; at++) {
        const struct sock_filter *step = &program[at];
        uint16_t sort = BPF_CLASS(step->code);
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
        if (sort == BPF_RET)
            return BPF_RVAL(step->code) == BPF_A ? a : step->k;
        if (sort == BPF_JMP)
            at += distance(step, a, operand);
        else if (sort == BPF_LD || sort == BPF_LDX)
            understood = load(step, call, memory, sort == BPF_LD ? &a : &x);
        else if (sort == BPF_ST || sort == BPF_STX)
            memory[step->k % BPF_MEMWORDS] = sort == BPF_ST ? a : x;
        else if (sort == BPF_ALU)
            understood = calculate(BPF_OP(step->code), &a, operand);
        else if (BPF_MISCOP(step->code) == BPF_TAX)
            x = a;
        else
            a = x;
    }
    return SECCOMP_RET_KILL_PROCESS;
}

static const char *find_forbidden(const struct sock_filter *program, size_t length, bool copying)
{
    for (const struct call *call = calls + !copying; call < calls + COUNT_OF(calls); call++) {
        struct seccomp_data data = {.nr = call->number, .arch = machine_architecture()};
        memcpy(data.args, call->arguments, sizeof data.args);
        uint32_t action = filters_run(program, length, &data) & SECCOMP_RET_ACTION_FULL;
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
            return call->name;
    }
    return NULL;
}

bool filters_are_ours(pid_t tid, unsigned filters)
{
    return filters == procfs_status(getpid()).seccomp_filters &&
           procfs_shares_namespace(tid, "mnt") && procfs_shares_namespace(tid, "pid");
}

bool filters_allow(pid_t pid, pid_t tid, bool copying, struct error *error)
{
    unsigned filters = procfs_status(tid).seccomp_filters;
    if (!filters || filters_are_ours(tid, filters))
        return true;
    AUTO_FREE struct sock_filter *program = xcalloc(BPF_MAXINSNS, sizeof *program);
    for (uintptr_t number = 0;; number++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, number, program);
        if (length < 0 && errno == ENOENT && number)
            return true;
        if (length < 0 && errno == EACCES)
            return fail(error,
                        "process %d has a seccomp filter, which might kill it and which only root "
                        "outside any sandbox can read; attach as that",
                        pid);
        const char *call =
            length < 0 ? "its calls" : find_forbidden(program, (size_t)length, copying);
        if (call)
            return fail(
                error,
                "process %d has a seccomp filter that forbids the tracker %s%s; allow that, "
                "or start it under heaptrend run",
                pid, length < 0 ? "" : "to call ", call);
    }
}
