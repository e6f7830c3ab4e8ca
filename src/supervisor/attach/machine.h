/* All that attach needs to know about the processor, and about the numbers of its system calls. */
#pragma once

#include <sys/socket.h>
#include <sys/user.h>

#include "supervisor/attach/call_plan.h"
#include "supervisor/attach/target.h"

/* What a system call says about the code that made it. */
enum call_sort {
    CALL_NONE,
    CALL_WAIT,  /* it waits for the outside world, which no allocator does */
    CALL_READ,  /* the same, if it has blocked */
    CALL_PLAIN, /* harmless to interrupt, but libc makes it under its own locks too */
    CALL_WRITE, /* if it has blocked, an interruption may cut it short */
    CALL_OTHER,
};

enum { MACHINE_DWARF_REGISTERS = 17, MACHINE_DWARF_SP = 7, MACHINE_DWARF_PC = 16 };

struct system_call {
    long number; /* negative for none */
    uint64_t arguments[6];
};

/* A thread in a ptrace stop. */
struct stop {
    pid_t tid;
    enum call_sort call;
    bool interrupted; /* the call has yet to finish */
    uint64_t registers[MACHINE_DWARF_REGISTERS];
    uint64_t thread_pointer;
    struct system_call made; /* that it is in, or has just come out of */
    int64_t result;
};

/* False on a processor that attach has not been written for. Nothing else may be called then. */
bool machine_is_supported(struct error *error) MUST_CHECK;

/* As seccomp names it. */
uint32_t machine_architecture(void);

enum call_sort machine_call_sort(long number, const uint64_t arguments[6]);

/* Reads a stopped thread. A call that the stop failed with EINTR will resume instead. */
bool machine_read_stop(pid_t tid, struct stop *stop) MUST_CHECK;

/* What a thread keeps on its stack while it makes the rest of a call, in one part or two. */
struct call_rest {
    uint64_t done_bytes;
    uint64_t first_bytes; /* what the first part must return for the second to follow, or 0 */
    uint64_t second_arguments[2]; /* they replace the call's arguments 1 and 2 */
    struct iovec piece;           /* these two are for arguments to point to */
    struct msghdr headers[2];
};

/* Where machine_continue puts that, which is also the thread's stack pointer meanwhile. */
uint64_t machine_rest_address(const struct stop *stop);

/*
 * Has a stopped thread make its call again with these arguments, add `done_bytes` to the result,
 * and go back with its other registers as they were. A signal ends that as it would any call.
 */
void machine_continue(const struct target *target, uint64_t runner, pid_t tid,
                      const uint64_t arguments[6], const struct call_rest *rest);

/* Whether a thread that is in a call has been sent there by machine_continue. */
bool machine_is_continuing(uint64_t runner, uint64_t pc);

/* For a call that is about to be restarted. The program is left with these in its registers. */
void machine_set_arguments(pid_t tid, const uint64_t arguments[6]);

/* The lowest address that neither a signal's handler nor a call plan overwrites. */
uint64_t machine_red_zone_end(uint64_t stack_pointer);

/*
 * A child that another thread forks during a call plan would inherit the loader half way through
 * its work. So one fork handler waits while the tracker is being loaded. Another, in the child,
 * frees the one lock of the loader that glibc does not reset, and marks its list as consistent.
 */
struct fork_handlers {
    uint64_t before, in_child;
};

/* The addresses that they need. Forks wait while the eight bytes at `sign` are MACHINE_LOADING. */
struct mending {
    uint64_t write_lock, state, sign;
};

#define MACHINE_LOADING "loading"

/* Room for a struct mending, then the code for forks, continued calls and call plans. */
const void *machine_runner(size_t *size);
struct fork_handlers machine_fork_handlers(uint64_t runner);

/* Where a borrowed thread came from. */
struct origin {
    struct user_regs_struct registers;
    uint64_t mask;
    uint64_t serial; /* of its plan */
};

/* Makes the thread run the plan, with the code at `runner`, as soon as it is let go. */
bool machine_send(const struct target *target, pid_t tid, uint64_t runner,
                  const struct call_plan *plan, struct origin *origin) MUST_CHECK;

/*
 * Puts back a stopped thread that has given its outcome, so that the kernel delivers any signal as
 * if it had never left. False if it has set out by itself.
 */
bool machine_fetch(const struct target *target, pid_t tid, uint64_t runner,
                   const struct origin *origin);
