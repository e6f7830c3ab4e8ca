/* Awkward places to allocate from. Each mode prints the same with heaptrend as without. */
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "pace.h"

static void *early_block;

static void before_constructors(void)
{
    early_block = realloc(filled(calloc(1, 100), 100), 200000);
}

__attribute__((used,
               section(".preinit_array"))) static void (*const preinit)(void) = before_constructors;

static void at_the_very_end(void)
{
    free(early_block);
    free(filled(malloc(1 << 20), 1 << 20));
    puts("ended");
}

static void leak_in_destructor(void *value)
{
    free(value);
    planted_leak();
    KEEP(value);
}

static pthread_key_t key;

static void *set_key(void *argument)
{
    pthread_setspecific(key, malloc(10));
    return argument;
}

/* Threads come and go, and all the leaking is in their destructors. */
static void life_cycle(double seconds)
{
    atexit(at_the_very_end);
    pthread_key_create(&key, leak_in_destructor);
    PACED(step, seconds) {
        pthread_t thread;
        pthread_create(&thread, NULL, set_key, NULL);
        pthread_join(thread, NULL);
    }
}

static void *load(const char *path, const char *name, void **library)
{
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(*library, path);
    return dlsym(*library, name);
}

/* A C program has no libstdc++ and no libgcc_s until the plug-in brings them. */
static void cxx_plugin(double seconds)
{
    void *library;
    int (*unwind)(void) =
        (int (*)(void))load("$ORIGIN/libunwinding.so", "unwind_in_every_way", &library);
    int total = 0;
    PACED(step, seconds) {
        planted_leak();
        total += step % 5 ? 0 : unwind();
    }
    printf("%d destructors and handlers ran\n", total);
}

/* The two have different frames at the same addresses. Only the second leaks. */
static void reloaded(double seconds)
{
    PACED(step, seconds) {
        void *library;
        free(((void *(*)(void))load("$ORIGIN/libfirst.so", "enter", &library))());
        dlclose(library);
        KEEP(((void *(*)(void))load("$ORIGIN/libsecond.so", "enter", &library))());
        dlclose(library);
    }
}

static ucontext_t scheduler, fiber;

static void fiber_body(void)
{
    for (;;) {
        planted_leak();
        swapcontext(&fiber, &scheduler);
    }
}

static void small_fiber(double seconds)
{
    enum { PAGE = 4096, STACK = 16384 };
    char *memory = mmap(NULL, STACK + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + PAGE, STACK, PROT_READ | PROT_WRITE);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory + PAGE, .ss_size = STACK};
    makecontext(&fiber, fiber_body, 0);
    PACED(step, seconds) {
        swapcontext(&scheduler, &fiber);
        free(filled(malloc(100), 100));
    }
}

static NOINLINE void recurse(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth)
        recurse(depth - 1);
    else
        planted_leak();
    KEEP(depth);
}

static void deep_recursion(double seconds)
{
    PACED(step, seconds)
        recurse(10000);
}

/*
 * generated_call is a function without unwind tables that calls its argument with a wild frame
 * pointer. call_with_false_tables has tables, which say that its frame hangs from the wild one.
 */
#ifdef __x86_64__
/* push rbp; mov ebp, 72; call rdi; pop rbp; ret */
static const uint8_t generated_call[] = {0x55, 0xbd, 72, 0, 0, 0, 0xff, 0xd7, 0x5d, 0xc3};
#define FALSE_FRAME "push %rbp\n.cfi_def_cfa %rbp, 16\nmov %rsi, %rbp\ncall *%rdi\npop %rbp\nret\n"
#else
/* stp x29, x30, [sp, -16]!; mov x29, 72; blr x0; ldp x29, x30, [sp], 16; ret */
static const uint32_t generated_call[] = {0xa9bf7bfd, 0xd280091d, 0xd63f0000, 0xa8c17bfd,
                                          0xd65f03c0};
#define FALSE_FRAME                                                                                \
    "stp x29, x30, [sp, -16]!\n.cfi_def_cfa x29, 16\n.cfi_offset x30, -8\nmov x29, x1\nblr x0\n"   \
    "ldp x29, x30, [sp], 16\nret\n"
#endif

static void generated_code(double seconds)
{
    size_t size = sizeof generated_call;
    char *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, generated_call, size);
    __builtin___clear_cache(page, page + size);
    require(mprotect(page, size, PROT_READ | PROT_EXEC) == 0, "mprotect");
    PACED(step, seconds)
        ((void (*)(void (*)(void)))page)(planted_leak);
}

void call_with_false_tables(void (*function)(void), uintptr_t frame_pointer);
__asm__(".text\n.type call_with_false_tables, "
        "%function\ncall_with_false_tables:\n.cfi_startproc\n" FALSE_FRAME
        ".cfi_endproc\n.size call_with_false_tables, . - call_with_false_tables");

static void false_tables(double seconds)
{
    PACED(step, seconds)
        call_with_false_tables(planted_leak,
                               step % 2 ? 72 : (uintptr_t)&seconds + ((uintptr_t)step << 16));
}

static pthread_barrier_t barrier;

static void *stand_by(void *argument)
{
    void *block = filled(malloc(5000), 5000);
    pthread_barrier_wait(&barrier);
    free(block);
    return argument;
}

static void many_threads(double seconds)
{
    enum { THREADS = 2000 };
    static pthread_t threads[THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], &attributes, stand_by, NULL) == 0, "pthread_create");
    PACED(step, seconds)
        planted_leak();
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Failures, errno and the floating-point flags must all be what the allocator made them. */
static void failures(double seconds)
{
    volatile size_t huge = SIZE_MAX / 2;
    long surprises = 0, steps = 0;
    PACED(step, seconds) {
        steps++;
        void *aligned = &aligned;
        feclearexcept(FE_ALL_EXCEPT);
        errno = EINTR;
        planted_leak();
        char *block = filled(malloc(40000), 40000);
        surprises += errno != EINTR || fetestexcept(FE_ALL_EXCEPT);
        char *larger = realloc(block, huge + (size_t)step);
        surprises += larger || errno != ENOMEM;
        block = larger ?: block;
        surprises +=
            block[39999] != 1 || malloc(huge * 2) || calloc(huge, 3) || reallocarray(NULL, huge, 3);
        surprises += posix_memalign(&aligned, 3, 100) != EINVAL || aligned != &aligned;
        errno = 0;
        free(block);
        surprises += errno != 0;
    }
    printf("%g surprises a step, dlerror says %s\n", (double)surprises / (double)steps,
           dlerror() ?: "nothing");
    printf("mallocx is %s\n", dlsym(RTLD_DEFAULT, "mallocx") ? "there" : "absent");
}

static void leak_in_handler(int number)
{
    planted_leak(); /* NOLINT(bugprone-signal-handler): raise makes it synchronous */
    KEEP(number);
}

static void signal_stack(double seconds)
{
    static char stack[32768];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = leak_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    PACED(step, seconds)
        raise(SIGUSR1);
}

MODES(MODE(life_cycle), MODE(cxx_plugin), MODE(reloaded), MODE(small_fiber), MODE(deep_recursion),
      MODE(generated_code), MODE(false_tables), MODE(many_threads), MODE(failures),
      MODE(signal_stack))
