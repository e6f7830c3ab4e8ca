/*
 * Passes for a program with mimalloc in it, whose entries start in each of the ways that a compiler
 * may choose. Each of the macros FAULT_* spoils one of them.
 */
#include <execinfo.h>
#include <sys/mman.h>

#include "pace.h"

#define FUNCTION(name, body)                                                                       \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ", @function\n" #name              \
            ":\n.cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ", . - " #name               \
            "\n.p2align 4\n");                                                                     \
    void *name(size_t)

#define GROW "sub $8, %rsp\n.cfi_adjust_cfa_offset 8\n"
#define SHRINK "add $8, %rsp\n.cfi_adjust_cfa_offset -8\n"

enum { ARENA_BYTES = 256 << 20 };

__thread int calls;
const char sign[] = "mimalloc: warning: ";
size_t extra = 24;
static int shallowest = 1000;

/* Blocks are never used again. Each has its size before it. */
NOINLINE void *_mi_malloc_generic(size_t size)
{
    static size_t *next;
    if (!next) {
        next = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(next, ARENA_BYTES, MADV_NOHUGEPAGE);
    }
    void *frames[64];
    int depth = backtrace(frames, 64);
    shallowest = depth < shallowest ? depth : shallowest;
    calls++;
    size_t *block = next + 1;
    *next = size;
    next = block + size / sizeof *next;
    return block;
}

NOINLINE size_t mi_usable_size(const size_t *block)
{
    return block[-1];
}

/* Shorter than a jump. */
FUNCTION(mi_free, "ret");
FUNCTION(mi_free_size, "jmp mi_free");
/* A landing pad, which stays, and an address that counts from the instruction. */
FUNCTION(mi_malloc, "endbr64\n cmpq $24, extra(%rip)\n jne 1f\n jmp _mi_malloc_generic\n 1: ud2");
/* A branch that is taken, and one that is not. */
FUNCTION(mi_zalloc, "test %edi, %edi\n jnz 1f\n nop\n ud2\n 1: jmp _mi_malloc_generic");
FUNCTION(mi_valloc, "test %edi, %edi\n jz 1f\n nop\n jmp _mi_malloc_generic\n 1: ud2");
/* Calls to other entries, within the first five bytes and after them. */
FUNCTION(mi_new, GROW "call mi_malloc\n" SHRINK "ret");
FUNCTION(mi_new_nothrow, "{disp32} jmp mi_new");
FUNCTION(mi_pvalloc, GROW "mov %rdi, %rdi\n call mi_zalloc\n" SHRINK "ret");
FUNCTION(mi_malloc_small, "mov %rdi, %rdi\n mov %rdi, %rdi\n {disp32} jmp mi_valloc");

#if defined FAULT_LOOP
FUNCTION(mi_zalloc_small,
         "xor %eax, %eax\n 1: inc %eax\n cmp $3, %eax\n jne 1b\n jmp _mi_malloc_generic");
#elif defined FAULT_CROWDED
__asm__(".type mi_cfree, @function\n mi_cfree: ret\n .size mi_cfree, 1\n"
        ".type neighbour, @function\n neighbour: nop\n nop\n nop\n nop\n ret\n .size neighbour, 5");
#elif defined FAULT_SHORT_JUMP
FUNCTION(mi_zalloc_small, "mov %rdi, %rdi\n mov %rdi, %rdi\n jmp mi_malloc_small");
#elif defined FAULT_INLINED
NOINLINE void _mi_free_generic(void *block)
{
    KEEP(block);
}

void drop_session(void *block)
{
    _mi_free_generic(block);
    KEEP(block);
}
#elif defined FAULT_UNWRAPPED
FUNCTION(mi_heap_destroy, "ret");

void drop_sessions(size_t heap)
{
    KEEP(mi_heap_destroy(heap));
}
#endif

#define WAYS(X)                                                                                    \
    X(mi_malloc)                                                                                   \
    X(mi_zalloc) X(mi_valloc) X(mi_new) X(mi_new_nothrow) X(mi_pvalloc) X(mi_malloc_small)

/* One large block is sampled for certain. */
#define DEFINE(name)                                                                               \
    static NOINLINE void via_##name(void)                                                          \
    {                                                                                              \
        KEEP(name(8 << 20));                                                                       \
        KEEP(mi_free((size_t)name(8 << 20)));                                                      \
        KEEP(mi_free_size((size_t)name(8 << 20)));                                                 \
    }
WAYS(DEFINE)

int main(int argc, char **argv)
{
    KEEP(sign);
#define CALL(name) via_##name();
    WAYS(CALL)
    /* A return address in a trampoline would cut the walk short. */
    printf("%d calls, %s\n", calls, shallowest >= 5 ? "whole stacks" : "a cut stack");
    return argc > 1 && system(argv[1]);
}
