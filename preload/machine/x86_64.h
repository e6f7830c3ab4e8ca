/* Part of machine.h, which says what each of these does. */
#pragma once

#define PAGE_BYTES ((uintptr_t)4096)

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline bool machine_binds_address(uint64_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

static inline void machine_relax(void)
{
    __builtin_ia32_pause();
}

static inline bool machine_has_shadow_stack(void)
{
    /* Without one, this instruction does nothing. */
    uint64_t top = 0;
    __asm__ volatile("rdsspq %0" : "+r"(top));
    return top;
}

static inline uint32_t machine_float_enter(void)
{
    enum { MXCSR_DEFAULT = 0x1f80 };
    uint32_t state = __builtin_ia32_stmxcsr();
    if (__builtin_expect((state & MXCSR_DEFAULT) != MXCSR_DEFAULT, 0))
        __builtin_ia32_ldmxcsr(MXCSR_DEFAULT);
    return state;
}

static inline void machine_float_leave(uint32_t state)
{
    if (__builtin_ia32_stmxcsr() != state)
        __builtin_ia32_ldmxcsr(state);
}

ALWAYS_INLINE uint64_t machine_magnitude(uint64_t value)
{
    /* A processor without LZCNT runs this as BSR, whose result serves as well. */
    uint64_t magnitude;
    __asm__("lzcnt %1, %0" : "=r"(magnitude) : "r"(value) : "cc");
    return magnitude;
}

/*
 * Each instruction here costs 1% of a jemalloc pair, and left to itself the compiler adds four. Any
 * stack pointer will do, and the registers named are not those of the arguments. `kept` is only
 * there to be given one of them.
 */
ALWAYS_INLINE size_t machine_add_caller(size_t mix, void **kept)
{
    register void *r10 __asm__("r10") = *kept;
    register size_t rax __asm__("rax") = mix;
    __asm__("add %%esp, %k0\n\tadd %2, %k0"
            : "+r"(rax), "+r"(r10)
            : "m"(((const uint32_t *)__builtin_dwarf_cfa())[-2])
            : "cc");
    *kept = r10;
    return rax;
}

ALWAYS_INLINE size_t machine_hash_byte(size_t mix, const uint32_t *salt)
{
    __asm__("imul %1, %k0\n\tshr $24, %k0" : "+r"(mix) : "m"(*salt) : "cc");
    return mix;
}

ALWAYS_INLINE bool machine_runs_out(int64_t *countdown, uint64_t amount)
{
    bool below;
    /* As a separate load and store, this costs AMD's processors a nanosecond more. */
    __asm__("sub %2, %0" : "+m"(*countdown), "=@ccl"(below) : "r"(amount));
    return below;
}

ALWAYS_INLINE bool machine_lacks_bits(const uint32_t *word, const void *address)
{
    bool all_clear;
    /* An atomic load would be an instruction of its own. */
    __asm__ volatile("test %k1, %2" : "=@ccz"(all_clear) : "r"(address), "m"(*word));
    return all_clear;
}

enum { DWARF_FP = 6, DWARF_SP = 7, DWARF_COLUMNS = 17 };
enum { MACHINE_RECORD_ON_TOP = true, MACHINE_SIGNAL_COLUMNS = 0 };

ALWAYS_INLINE struct registers machine_registers(uintptr_t (*columns)[DWARF_COLUMNS])
{
    struct registers now;
    /* The outputs come last, because the compiler may choose any of the others for them. */
    __asm__ volatile("mov %%rbx, 24(%4)\n\tmov %%r12, 96(%4)\n\tmov %%r13, 104(%4)\n\t"
                     "mov %%r14, 112(%4)\n\tmov %%r15, 120(%4)\n\t"
                     "mov %%rbp, %0\n\tmov %%rsp, %1\n\tlea 1f(%%rip), %2\n1:"
                     : "=&r"(now.fp), "=&r"(now.sp), "=&r"(now.pc), "=m"(*columns)
                     : "r"(columns));
    return now;
}

/* The call instruction has put the return address in the first word. */
static inline int machine_pack_slots(struct slots slots, long frame_words)
{
    (void)frame_words;
    return slots.pc == 1 && slots.fp < 1 << MACHINE_SLOT_BITS ? (int)slots.fp : -1;
}

static inline struct slots machine_unpack_slots(uint32_t packed, long frame_words)
{
    (void)frame_words;
    return (struct slots){1, packed};
}

static inline uintptr_t machine_saved_pc(uintptr_t word)
{
    return word;
}
