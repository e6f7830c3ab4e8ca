/* Programs whose verdict rests on what the kernel charges them, or on how they end. */
#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pace.h"

enum { PAGE = 4096, ROOM = 1 << 16 };

static void *held[ROOM];

static NOINLINE void keep_summary(void *report)
{
    KEEP(realloc(report, 24));
}

/* Each report shrinks to a summary, and the next batch's are too large for the holes. */
static void holes(double seconds)
{
    unsigned seed = 1;
    PACED(step, seconds) {
        size_t size = 20000 + (size_t)step * 40;
        int count = step % 70 ? 0 : 10 + rand_r(&seed) % 50;
        for (int i = 0; i <= count; i++)
            held[i] = filled(malloc(size), size);
        for (int i = 0; i <= count; i++)
            i % 2 ? keep_summary(held[i]) : free(held[i]);
    }
}

/* One block that stays pins the pages of peaks that get no higher after the first half. */
static void high_water(double seconds)
{
    PACED(step, seconds) {
        long count = step % 50 ? 0 : (long)fmin((double)step / seconds * 8, 400);
        for (long i = 0; i < count; i++)
            held[i] = filled(malloc(50000), 50000);
        if (count)
            held[ROOM - 1 - count] = held[ROOM - 1 - count] ?: malloc(60000);
        for (long i = 0; i < count; i++)
            free(held[i]);
    }
}

/* Two workers each write to two more of their parent's pages a step: 98 MB a minute. */
static void copied_pages(double seconds)
{
    size_t size = (size_t)(seconds + 2) * STEPS_PER_SECOND * 2 * PAGE;
    char *table = filled(malloc(size), size);
    for (int i = 0; i < 2; i++) {
        if (fork())
            continue;
        PACED(step, seconds)
            filled(table + step * 2 * PAGE, 2 * (size_t)PAGE);
        _exit(0);
    }
    while (wait(NULL) > 0)
        continue;
    free(table);
}

static NOINLINE void share_frame(size_t size)
{
    int file = memfd_create("frame", 0);
    require(file >= 0 && ftruncate(file, (off_t)size) == 0, "memfd");
    filled(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), size);
    close(file);
}

static void shared_frames(double seconds)
{
    PACED(step, seconds)
        share_frame(4 * (size_t)PAGE);
}

static void lazily_freed(double seconds)
{
    size_t size = 8 * (size_t)PAGE;
    PACED(step, seconds) {
        void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(filled(start, size), size, MADV_FREE);
    }
}

/* Workers are forked, and none ever ends. Each is level. */
static void idle_workers(double seconds)
{
    double end = seconds_now() + seconds;
    PACED(step, seconds) {
        if (step % 40 || fork())
            continue;
        filled(malloc(1000000), 1000000);
        nap(end - seconds_now());
        _exit(0);
    }
    while (wait(NULL) > 0)
        continue;
}

static NOINLINE void expand_entity(void)
{
    filled(malloc(800000), 800000);
}

/* It takes 120 MB in a second and a half. */
static void surge(double seconds)
{
    PACED(step, seconds - 1.5)
        free(filled(malloc(300), 300));
    PACED(step, 1.5)
        expand_entity();
}

static void killed_in_surge(double seconds)
{
    surge(seconds);
    raise(SIGKILL);
}

static void killed_at_rest(double seconds)
{
    surge(1.5);
    nap(seconds - 1.5);
    raise(SIGKILL);
}

static NOINLINE void widen_line(long line, size_t size)
{
    held[line] = filled(realloc(held[line], size), size);
}

/* Each line's buffer is kept at the longest that it has needed, so the growth slows. */
static void longest_lines(double seconds)
{
    static size_t widths[100];
    unsigned seed = 1;
    PACED(step, seconds) {
        long line = rand_r(&seed) % 100;
        size_t width = rand_r(&seed) % 10 ? 200 : 400000 + (size_t)rand_r(&seed) % 400000;
        widen_line(line, widths[line] = width > widths[line] ? width : widths[line]);
    }
}

/* From 6 to 60 MB a minute, for its last quarter. */
static void speeds_up(double seconds)
{
    PACED(step, seconds)
        for (volatile int i = (double)step < seconds * STEPS_PER_SECOND * 0.75 ? 1 : 10; i; i--)
            planted_leak();
}

static NOINLINE void open_buffer(void)
{
    filled(malloc(500000), 1);
}

/* Of 3 GB a minute, it touches one page of each block: 25 MB. */
static void untouched(double seconds)
{
    PACED(step, seconds)
        open_buffer();
}

/* libc's own free, reached through its handle, goes past the tracker. The sizes vary, so that the
 * addresses do. */
static void freed_unseen(double seconds)
{
    /* Unlike free, this name of glibc's is not pointed at the tracker. */
    void (*own_free)(void *) = dlsym(dlopen("libc.so.6", RTLD_NOW), "__libc_free");
    unsigned seed = 1;
    PACED(step, seconds) {
        for (int i = 0; i < 20; i++) {
            void **slot = &held[rand_r(&seed) % 100];
            size_t size = 1100 + (size_t)rand_r(&seed) % 2900;
            own_free(*slot);
            *slot = filled(malloc(size), size);
        }
    }
}

MODES(MODE(holes), MODE(high_water), MODE(copied_pages), MODE(shared_frames), MODE(lazily_freed),
      MODE(idle_workers), MODE(surge), MODE(killed_in_surge), MODE(killed_at_rest),
      MODE(longest_lines), MODE(speeds_up), MODE(untouched), MODE(freed_unseen))
