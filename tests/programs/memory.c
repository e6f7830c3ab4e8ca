/* Memory that does not come from malloc, and memory that malloc cannot give back. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pace.h"

/* Once a step, this is 98 MB a minute. */
#define PIECE ((size_t)16384)

static inline __attribute__((always_inline)) char *map(size_t size, int protection)
{
    char *start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(start != MAP_FAILED, "mmap");
    return start;
}

static NOINLINE void map_ring(void)
{
    filled(map(16 * PIECE, PROT_READ | PROT_WRITE), PIECE);
}

/* Only a sixteenth of each mapping is ever touched. */
static void mappings(double seconds)
{
    PACED(step, seconds)
        map_ring();
}

/* Each mapping is used in full, and then all but one piece from its middle is given back. */
static void partial_unmap(double seconds)
{
    PACED(step, seconds) {
        char *start = filled(map(8 * PIECE, PROT_READ | PROT_WRITE), 8 * PIECE);
        munmap(start + PIECE, 2 * PIECE);
        munmap(start, PIECE);
        munmap(start + 4 * PIECE, 4 * PIECE);
    }
}

static void remap(double seconds)
{
    char *start = map(PIECE, PROT_READ | PROT_WRITE);
    PACED(step, seconds) {
        size_t size = (size_t)(step + 1) * PIECE;
        filled(start + size - PIECE, PIECE);
        start = mremap(start, size, size + PIECE, MREMAP_MAYMOVE);
        require(start != MAP_FAILED, "mremap");
    }
}

static void commit(double seconds)
{
    char *start = map((size_t)1 << 36, PROT_NONE);
    PACED(step, seconds) {
        mprotect(start + (size_t)step * PIECE, PIECE, PROT_READ | PROT_WRITE);
        filled(start + (size_t)step * PIECE, PIECE);
    }
}

static void program_break(double seconds)
{
    PACED(step, seconds)
        filled(sbrk(PIECE), PIECE);
}

static void reservations(double seconds)
{
    PACED(step, seconds)
        KEEP(map(64 * PIECE, step % 2 ? PROT_NONE : PROT_READ | PROT_WRITE));
}

static void given_back(double seconds)
{
    PACED(step, seconds)
        madvise(filled(map(PIECE, PROT_READ | PROT_WRITE), PIECE), PIECE, MADV_DONTNEED);
}

static void raw_mappings(double seconds)
{
    PACED(step, seconds)
        filled((void *)syscall(SYS_mmap, NULL, PIECE, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
               PIECE);
}

/* A few bytes that stay pin each freed block, and the next block is just too large to reuse it. */
static void fragmentation(double seconds)
{
    void *earlier = NULL;
    PACED(step, seconds / 4) {
        size_t size = 4 * PIECE + (size_t)step * 32;
        void *block = filled(malloc(size), size);
        KEEP(realloc(earlier, 1));
        earlier = block;
        nap(4. / STEPS_PER_SECOND);
    }
}

static void *use_stack(void *argument)
{
    char message[PIECE];
    filled(message, sizeof message);
    return argument;
}

static NOINLINE pthread_t start_helper(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    require(pthread_create(&thread, &attributes, use_stack, NULL) == 0, "pthread_create");
    return thread;
}

static void unjoined(double seconds)
{
    PACED(step, seconds)
        if (step % 5 == 0)
            start_helper();
}

/* In bursts larger than libc's cache of stacks, so that some are unmapped unseen. */
static void joined(double seconds)
{
    pthread_t threads[60];
    PACED(step, seconds) {
        for (int i = 0; i < 60 && step % 20 == 0; i++)
            threads[i] = start_helper();
        for (int i = 0; i < 60 && step % 20 == 0; i++)
            i % 2 ? pthread_join(threads[i], NULL) : pthread_detach(threads[i]);
    }
}

MODES(MODE(mappings), MODE(partial_unmap), MODE(remap), MODE(commit), MODE(program_break),
      MODE(reservations), MODE(given_back), MODE(raw_mappings), MODE(fragmentation), MODE(unjoined),
      MODE(joined))
