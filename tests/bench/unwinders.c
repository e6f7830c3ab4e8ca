/*
 * Checks the tracker's stack walk against libunwind's, through libc and through frames of every
 * shape, and times the two. Then it walks stacks that hold nonsense. Exits with 1 if a check fails.
 */
#define UNW_LOCAL_ONLY
#include <alloca.h>
#include <libunwind.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "modules.h"
#include "odd_frames.h"
#include "runtimes.h"
#include "walk.h"

#define FRAME static __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define KEEP(memory) __asm__ volatile("" : : "r"(memory) : "memory")

enum { STACK_BYTES = 256 << 10 };

static struct segment segment = {.names_generated = 1};
static __thread struct bounds own;
static struct call_stack ours;
static uintptr_t interrupted_pc;
static int failures;
static const char *shape;

/* This program has no runtime, and so needs no more of the tracker. */
void runtimes_continue_stack(struct segment *unused, const struct walk_end *end,
                             struct call_stack *stack)
{
    (void)unused;
    (void)end;
    (void)stack;
}

static void check(bool holds, const char *what)
{
    printf("%s - %s\n", holds ? "ok" : "not ok", what);
    failures += !holds;
}

static uint64_t frame_of(uintptr_t pc)
{
    struct module_span module;
    return modules_find(&segment, pc - 1, &module) ? SEGMENT_FRAME(module.slot, pc - module.bias)
                                                   : pc;
}

/* libunwind starts one frame further in, and does not fold recursion. */
static bool agrees(void *const *theirs, int depth)
{
    struct call_stack expected = {0};
    for (int i = 1; i < depth; i++) {
        uintptr_t pc = (uintptr_t)theirs[i];
#ifdef __aarch64__
        /* There it gives an address within the call. Instructions are four bytes. */
        pc = (pc + 3) & ~(uintptr_t)3;
        /* Nor does it follow frame pointers, so the rest need only reach the thread's start. */
        if (pc - (uintptr_t)through_frame_pointer < 16)
            return !ours.cut;
#endif
        call_stack_add(&expected, frame_of(pc + (pc == interrupted_pc)));
    }
    return ours.depth == expected.depth && ours.hash == expected.hash && ours.cut == expected.cut;
}

FRAME void compare(void)
{
    enum { ROUNDS = 5000 };
    void *theirs[2 * SEGMENT_DEPTH];
    uint64_t times[5] = {clock_now_ns()};
    int depth = 0;
    for (int phase = 0; phase < 4; phase++) {
        for (int round = 0; round < (phase < 2 ? 1 : ROUNDS); round++) {
            if (phase % 2)
                depth = unw_backtrace(theirs, COUNT_OF(theirs));
            else
                walk_stack(&segment, &own, NULL, __builtin_return_address(0), &ours);
        }
        times[phase + 1] = clock_now_ns();
    }
    check(agrees(theirs, depth) && ours.depth >= 16, shape);
    printf("# %u frames: first %.1f us (libunwind %.1f), warm %.0f ns (libunwind %.0f)\n",
           ours.depth, (double)(times[1] - times[0]) / 1e3, (double)(times[2] - times[1]) / 1e3,
           (double)(times[3] - times[2]) / ROUNDS, (double)(times[4] - times[3]) / ROUNDS);
}

FRAME void only_walk(void)
{
    walk_stack(&segment, &own, NULL, __builtin_return_address(0), &ours);
    KEEP(0);
}

/* Each shape is tried at the bottom of some thirty ordinary frames. */
static action *innermost;

static void with_alloca(int depth);

static int from_libc(const void *depth, const void *other)
{
    (void)other;
    with_alloca(*(const int *)depth);
    return 0;
}

FRAME void with_large_frame(int depth) /* NOLINT(misc-no-recursion) */
{
    int room[5000] = {depth, depth};
    if (depth % 4)
        with_alloca(depth);
    else
        qsort(room, 2, sizeof *room, from_libc);
    KEEP(room);
}

FRAME void with_alloca(int depth) /* NOLINT(misc-no-recursion) */
{
    void *room = alloca((size_t)depth * 100 + 1);
    if (depth)
        with_large_frame(depth - 1);
    else
        innermost();
    KEEP(room);
}

static void try(const char *name, action *inner)
{
    shape = name;
    innermost = inner;
    with_alloca(10);
}

static char *map(size_t size, int protection)
{
    char *start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        abort();
    return start;
}

FRAME void realigned(void)
{
    _Alignas(64) char aligned[128];
    void *room = alloca(strlen(shape));
    compare();
    KEEP(aligned);
    KEEP(room);
}

FRAME void huge(void)
{
    char room[5 << 20];
    compare();
    KEEP(room);
}

FRAME void saved_register(void)
{
    through_saved_register(compare);
    KEEP(0);
}

FRAME void other_register(void)
{
    through_other_register(saved_register);
    KEEP(0);
}

FRAME void expression(void)
{
    through_expression(other_register);
    KEEP(0);
}

FRAME void other_stack(void)
{
    through_other_stack(compare, map(STACK_BYTES, PROT_READ | PROT_WRITE) + STACK_BYTES);
    KEEP(0);
}

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
#ifdef __x86_64__
    greg_t *pc = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#else
    unsigned long long *pc = &((ucontext_t *)context)->uc_mcontext.pc;
#endif
    interrupted_pc = (uintptr_t)*pc;
    compare();
    *pc += TRAP_BYTES;
}

static void signal_with(int flags)
{
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | flags},
              NULL);
    through_other_register(trap);
    KEEP(0);
}

static void signalled(void)
{
    signal_with(0);
}

static void signalled_on_other_stack(void)
{
    sigaltstack(&(stack_t){map(STACK_BYTES, PROT_READ | PROT_WRITE), 0, STACK_BYTES}, NULL);
    signal_with(SA_ONSTACK);
}

static void (*generated_code)(action *);

static void generate(void)
{
    size_t size = (size_t)(through_frame_pointer_end - (const char *)through_frame_pointer);
    char *code = memcpy(map(size, PROT_READ | PROT_WRITE), through_frame_pointer, size);
    if (mprotect(code, size, PROT_READ | PROT_EXEC) != 0)
        abort();
    __builtin___clear_cache(code, code + size);
    generated_code = (void (*)(action *))code;
}

/* These two keep frame pointers, as a compiler's callers of generated code do. */
FRAME void without_tables(void)
{
    through_frame_pointer(compare);
    KEEP(__builtin_frame_address(0));
}

FRAME void generated(void)
{
    generated_code(without_tables);
    KEEP(__builtin_frame_address(0));
}

FRAME void deep(void)
{
    innermost = compare;
    with_alloca(14);
    KEEP(0);
}

static void check_cuts(void)
{
    through_lost_pointer(only_walk, 1);
    check(ours.depth == 1 && ours.cut == SEGMENT_CUT_NO_TABLES, "cut for want of tables");
    uintptr_t chain[] = {(uintptr_t)&chain[2], 0x12345678, 0, 0x23456789};
    through_lost_pointer(only_walk, (uintptr_t)chain);
    check(ours.depth == 1 && ours.cut == SEGMENT_CUT_NO_TABLES, "a chain to nowhere is dropped");
    through_damaged_pointer(only_walk, (uintptr_t)map(STACK_BYTES, PROT_NONE));
    check(ours.depth == 1 && ours.cut == SEGMENT_CUT_DAMAGED, "cut at a damaged frame");
}

/* Return addresses of every shape, from which nonsense is made that leads a walk on. */
static uintptr_t addresses[1024];
static size_t address_count;

static void gather_addresses(void)
{
    for (uint32_t i = 0; i < ours.depth && address_count < COUNT_OF(addresses); i++)
        addresses[address_count++] = segment.modules[SEGMENT_FRAME_MODULE(ours.frames[i])].start +
                                     SEGMENT_FRAME_OFFSET(ours.frames[i]);
}

static uint64_t seed = 1;
static char *neighbour; /* lies above the stack, and is readable in some walks only */
static unsigned long frames_of_nonsense;

FRAME void walk_nonsense(void)
{
    uintptr_t words[256];
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        uint64_t draw = random_next(&seed), part = draw >> 32;
        const uintptr_t sorts[] = {addresses[part % address_count],
                                   addresses[part % address_count],
                                   (uintptr_t)&words[part % COUNT_OF(words)],
                                   (uintptr_t)&words[i + part % (COUNT_OF(words) - i)],
                                   (uintptr_t)neighbour + part % STACK_BYTES / 8 * 8,
                                   draw >> part % 64,
                                   -(part % 64)};
        words[i] = sorts[draw % COUNT_OF(sorts)];
    }
    (seed & 8 ? through_lost_pointer : through_damaged_pointer)(only_walk, (uintptr_t)words);
    frames_of_nonsense += ours.depth;
    KEEP(words);
}

static void *walk_much_nonsense(void *other_top)
{
    for (int round = 0; round < 10000; round++) {
        if (round % 16 == 0)
            mprotect(neighbour, STACK_BYTES, round % 32 ? PROT_NONE : PROT_READ);
        if (other_top)
            through_other_stack(walk_nonsense, other_top);
        else
            walk_nonsense();
    }
    return NULL;
}

/* Runs it in a thread whose stack is the first STACK_BYTES at this address. */
static void run_on(char *stack, void *(*start)(void *))
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    pthread_create(&thread, &attributes, start, NULL);
    pthread_join(thread, NULL);
}

/* To fail is to fault. */
static void check_nonsense(void)
{
    char *stack = map(2 * (size_t)STACK_BYTES, PROT_READ | PROT_WRITE);
    neighbour = stack + STACK_BYTES;
    walk_much_nonsense(NULL);
    walk_much_nonsense(neighbour);
    run_on(stack, walk_much_nonsense);
    check(frames_of_nonsense > 40000, "walks go on into nonsense, and none faults");
}

static char *walk_began;

FRAME void walk_from_here(void)
{
    walk_began = __builtin_frame_address(0);
    only_walk();
    KEEP(0);
}

static void *walk_unseen_frames(void *unused)
{
    through_expression(walk_from_here);
    return unused;
}

static void check_room(void)
{
    char *stack = map(STACK_BYTES, PROT_READ | PROT_WRITE), *lowest = stack;
    run_on(stack, walk_unseen_frames);
    while (!*lowest)
        lowest++;
    printf("# %td bytes of stack\n", walk_began - lowest + (ptrdiff_t)sizeof ours);
    check(walk_began - lowest + sizeof ours <= 4096 && !ours.cut, "a walk needs at most 4 KiB");
}

static void *try_in_thread(void *unused)
{
    try("ordinary frames in a new thread", compare);
    return unused;
}

int main(void)
{
    static const struct {
        const char *name;
        action *inner;
    } shapes[] = {
        {"ordinary frames", compare},
        {"a realigned frame", realigned},
        {"a frame of 5 MiB", huge},
        {"a CFA in another register", other_register},
        {"a CFA by expression", expression},
        {"a call on another stack", other_stack},
        {"a signal", signalled},
        {"a signal on another stack", signalled_on_other_stack},
        {"code without tables", without_tables},
        {"generated code", generated},
        {"a stack that is too deep", deep},
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    generate();
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        try(shapes[i].name, shapes[i].inner);
        gather_addresses();
    }
    pthread_t thread;
    pthread_create(&thread, NULL, try_in_thread, NULL);
    pthread_join(thread, NULL);
    check_cuts();
    check_room();
    check_nonsense();
    return failures > 0;
}
