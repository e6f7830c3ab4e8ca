/* Part of machine.h, which says what each of these does. */
#pragma once

#include <unistd.h>

/* Kernels are built with pages of 4, 16 or 64 KiB. glibc answers from memory. */
#define PAGE_BYTES ((uintptr_t)getpagesize())

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

static inline bool machine_binds_address(uint64_t type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}

/* The tracker asks only before it patches code, which it does not do on this machine. */
static inline bool machine_has_shadow_stack(void)
{
    return true;
}

static inline void machine_relax(void)
{
    __asm__ volatile("yield");
}

/* FPCR's bits that enable traps are unused in FPSR, so one word holds both. */
enum { FPCR_TRAPS = 0x9f00 };

static inline uint32_t machine_float_enter(void)
{
    uint64_t control, status;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(status) : : "memory");
    if (control & FPCR_TRAPS)
        __asm__ volatile("msr fpcr, %0" : : "r"(control & ~(uint64_t)FPCR_TRAPS) : "memory");
    return (uint32_t)(status | (control & FPCR_TRAPS));
}

static inline void machine_float_leave(uint32_t state)
{
    uint64_t control;
    __asm__ volatile("msr fpsr, %1\n\tmrs %0, fpcr"
                     : "=r"(control)
                     : "r"(state & ~(uint64_t)FPCR_TRAPS)
                     : "memory");
    if (state & FPCR_TRAPS)
        __asm__ volatile("msr fpcr, %0" : : "r"(control | (state & FPCR_TRAPS)) : "memory");
}

ALWAYS_INLINE uint64_t machine_magnitude(uint64_t value)
{
    return (uint64_t)__builtin_clzll(value | 1);
}

ALWAYS_INLINE size_t machine_add_caller(size_t mix, void **kept)
{
    (void)kept;
    return mix + (uintptr_t)__builtin_return_address(0) + (uintptr_t)__builtin_dwarf_cfa();
}

ALWAYS_INLINE size_t machine_hash_byte(size_t mix, const uint32_t *salt)
{
    return (uint32_t)mix * *salt >> 24;
}

ALWAYS_INLINE bool machine_runs_out(int64_t *countdown, uint64_t amount)
{
    int64_t before = *countdown;
    *countdown = (int64_t)((uint64_t)before - amount);
    return before < (int64_t)amount;
}

ALWAYS_INLINE bool machine_lacks_bits(const uint32_t *word, const void *address)
{
    return !(__atomic_load_n(word, __ATOMIC_RELAXED) & (uint32_t)(uintptr_t)address);
}

enum { DWARF_FP = 29, DWARF_SP = 31, DWARF_COLUMNS = 32 };
/* A siginfo_t, a ucontext_t up to its uc_mcontext, and the address of the fault come first. */
enum { MACHINE_RECORD_ON_TOP = false, MACHINE_SIGNAL_COLUMNS = 128 + 176 + 8 };

ALWAYS_INLINE struct registers machine_registers(uintptr_t (*columns)[DWARF_COLUMNS])
{
    struct registers now;
    /* Clobbering x30 makes sure that the return address is on the stack by now. */
    __asm__ volatile("stp x19, x20, [%4, #152]\n\tstp x21, x22, [%4, #168]\n\t"
                     "stp x23, x24, [%4, #184]\n\tstp x25, x26, [%4, #200]\n\t"
                     "stp x27, x28, [%4, #216]\n\t"
                     "mov %0, x29\n\tmov %1, sp\n\tadr %2, 1f\n1:"
                     : "=&r"(now.fp), "=&r"(now.sp), "=&r"(now.pc), "=m"(*columns)
                     : "r"(columns)
                     : "x30");
    return now;
}

/*
 * GCC saves the return address near the bottom of a frame, however large, and Clang near the top.
 * Both put the frame pointer, if they save it, in the word below.
 */
enum { SLOTS_HAVE_FP = 1, SLOTS_FROM_BOTTOM = 2, SLOTS_DISTANCE_SHIFT = 2 };

static inline int machine_pack_slots(struct slots slots, long frame_words)
{
    bool from_bottom = slots.pc > frame_words / 2;
    long distance = from_bottom ? frame_words - slots.pc : slots.pc;
    if ((slots.fp && slots.fp != slots.pc + 1) || distance < 0 ||
        distance >= 1 << (MACHINE_SLOT_BITS - SLOTS_DISTANCE_SHIFT))
        return -1;
    return (int)distance << SLOTS_DISTANCE_SHIFT | (from_bottom ? SLOTS_FROM_BOTTOM : 0) |
           (slots.fp ? SLOTS_HAVE_FP : 0);
}

static inline struct slots machine_unpack_slots(uint32_t packed, long frame_words)
{
    long distance = packed >> SLOTS_DISTANCE_SHIFT;
    long pc = packed & SLOTS_FROM_BOTTOM ? frame_words - distance : distance;
    return (struct slots){pc, packed & SLOTS_HAVE_FP ? pc + 1 : 0};
}

static inline uintptr_t machine_saved_pc(uintptr_t word)
{
    /* XPACLRI removes a signature, and does nothing without pointer authentication. */
    register uintptr_t x30 __asm__("x30") = word;
    __asm__("hint #7" : "+r"(x30));
    return x30;
}
