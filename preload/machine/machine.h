/*
 * All that the tracker needs to know about the processor. Each machine's header defines:
 *
 *   PAGE_BYTES
 *   raw_syscall            a system call that bypasses every wrapper, and leaves errno alone
 *   machine_binds_address  whether a relocation of this type stores a symbol's address in a word
 *   machine_relax          one turn of a spinning wait
 *   machine_has_shadow_stack
 *   machine_float_enter    returns the floating-point state, and turns its traps off
 *   machine_float_leave    puts that state back, flags and all
 *
 * For the fast paths:
 *
 *   machine_magnitude      a number that is equal for values of equal bit length
 *   machine_add_caller     adds the calling wrapper's return address and stack pointer to `mix`
 *   machine_hash_byte      the top byte of a 32-bit product
 *   machine_runs_out       subtracts from a countdown, and says whether that took it below zero
 *   machine_lacks_bits     whether a word, loaded relaxed, has no bit of an address's low half
 *
 * For the stack walk:
 *
 *   DWARF_*                the unwind tables' numbers for the frame pointer and the stack pointer,
 *                          and how many columns the general registers and the return address take
 *   MACHINE_RECORD_ON_TOP  whether a saved frame pointer and return address always end their frame
 *   MACHINE_SIGNAL_COLUMNS where the kernel's frame for a signal has all the columns and then the
 *                          program counter, in bytes from its start; 0 if that frame has tables
 *   machine_registers      those of the function into which it is inlined. It also stores the other
 *                          registers that a call preserves, each at its column.
 *   machine_pack_slots     a frame's slots in MACHINE_SLOT_BITS, or -1 if they do not fit
 *   machine_unpack_slots
 *   machine_saved_pc       a return address from the stack, as an address
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

struct registers {
    uintptr_t pc, sp, fp;
};

/*
 * How many words below its caller's frame (the CFA) a function saved the return address and the
 * frame pointer. `fp` is 0 if that register is untouched.
 */
struct slots {
    long pc, fp;
};

enum { MACHINE_SLOT_BITS = 11 };

#if defined(__x86_64__)
#include "x86_64.h"
#elif defined(__aarch64__)
#include "aarch64.h"
#else
#error "heaptrend runs on x86-64 and aarch64"
#endif

/* By column of the unwind tables. A register whose value has been lost is 0. */
struct all_registers {
    uintptr_t pc, columns[DWARF_COLUMNS];
};
