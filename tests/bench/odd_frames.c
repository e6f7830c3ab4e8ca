#include "odd_frames.h"

#define BARE(name, code) ".globl " #name "\n.type " #name ", %function\n" #name ":\n" code "\n"
#define WITH_TABLES(name, code) BARE(name, ".cfi_startproc\n" code "\n.cfi_endproc")

/* clang-format off */
#ifdef __x86_64__
__asm__(".pushsection .text\n"
    WITH_TABLES(through_other_register,
        "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16\n"
        "mov %rsp, %rbx; .cfi_def_cfa_register rbx\n"
        "and $-64, %rsp; call *%rdi; mov %rbx, %rsp; pop %rbx; ret")
    WITH_TABLES(through_saved_register,
        "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16\n"
        "xor %ebx, %ebx; call *%rdi; pop %rbx; ret")
    WITH_TABLES(through_expression,
        "mov %rsp, %rax; sub $64, %rsp; and $-32, %rsp; mov %rax, 24(%rsp)\n"
        /* def_cfa_expression: breg7 24, deref, plus_uconst 8 */
        ".cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8\n"
        "call *%rdi; mov 24(%rsp), %rsp; ret")
    WITH_TABLES(through_other_stack,
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
        "mov %rsp, %rbp; .cfi_def_cfa_register rbp\n"
        "mov %rsi, %rsp; call *%rdi; leave; ret")
    WITH_TABLES(through_damaged_pointer,
        "push %rbp; .cfi_def_cfa rbp, 16; .cfi_offset rbp, -16\n"
        "mov %rsi, %rbp; call *%rdi; pop %rbp; ret")
    BARE(through_lost_pointer, "push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret")
    BARE(through_frame_pointer, "push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret")
    ".globl through_frame_pointer_end\nthrough_frame_pointer_end:\n"
    WITH_TABLES(trap, "ud2; ud2; ret")
    ".popsection");
#else
#define SAVE "stp x29, x30, [sp, #-32]!; .cfi_def_cfa_offset 32; .cfi_offset 29, -32; .cfi_offset 30, -24\n"
#define SAVE_X19 "str x19, [sp, #16]; .cfi_offset 19, -16\n"
#define RETURN "ldp x29, x30, [sp], #32; ret"
__asm__(".pushsection .text\n.balign 4\n"
    WITH_TABLES(through_other_register, SAVE SAVE_X19
        "mov x19, sp; .cfi_def_cfa_register 19\n"
        "sub sp, sp, #64; blr x0; mov sp, x19; ldr x19, [sp, #16]\n" RETURN)
    WITH_TABLES(through_saved_register, SAVE SAVE_X19
        "mov x19, #0; blr x0; ldr x19, [sp, #16]\n" RETURN)
    WITH_TABLES(through_expression, SAVE
        "mov x9, sp; sub sp, sp, #64; str x9, [sp, #24]\n"
        /* def_cfa_expression: breg31 24, deref, plus_uconst 32 */
        ".cfi_escape 0x0f, 5, 0x8f, 24, 0x06, 0x23, 32\n"
        "blr x0; add sp, sp, #64\n" RETURN)
    WITH_TABLES(through_other_stack, SAVE
        "mov x29, sp; .cfi_def_cfa_register 29\n"
        "mov sp, x1; blr x0; mov sp, x29\n" RETURN)
    WITH_TABLES(through_damaged_pointer, SAVE
        ".cfi_def_cfa_register 29; mov x29, x1; blr x0\n" RETURN)
    BARE(through_lost_pointer, "stp x29, x30, [sp, #-32]!; mov x29, x1; blr x0\n" RETURN)
    BARE(through_frame_pointer, "stp x29, x30, [sp, #-32]!; mov x29, sp; blr x0\n" RETURN)
    ".globl through_frame_pointer_end\nthrough_frame_pointer_end:\n"
    WITH_TABLES(trap, "udf #0; ret")
    ".popsection");
#endif
/* clang-format on */
