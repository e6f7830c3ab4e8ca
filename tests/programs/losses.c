/* Programs whose verdict depends on what a scan finds. */
#include <math.h>

#include "pace.h"

static NOINLINE void *open_session(void)
{
    return filled(malloc(LEAK_BYTES), LEAK_BYTES);
}

/* A third of the sessions are lost, 6 MB a minute. The others' lives have a heavy tail. */
static void among_long_lives(double seconds)
{
    enum { SESSIONS = 4096, EACH_STEP = 3 };
    static struct {
        void *block;
        long closes_at;
    } sessions[SESSIONS];
    unsigned short seed[3] = {1, 2, 3};
    PACED(step, seconds) {
        for (int i = 0, opened = 0; i < SESSIONS; i++) {
            if (sessions[i].block && sessions[i].closes_at <= step) {
                free(sessions[i].block);
                sessions[i].block = NULL;
            }
            if (sessions[i].block || opened == EACH_STEP)
                continue;
            void *block = open_session();
            sessions[i].block = opened++ ? block : NULL;
            sessions[i].closes_at =
                step + (long)fmin(STEPS_PER_SECOND / pow(1 - erand48(seed), 1.5), 1e9);
        }
    }
}

/* The queue's turnover has it scanned. */
static void lost_at_the_start(double seconds)
{
    enum { LOST = 300, QUEUE = 200 };
    static void *queue[QUEUE];
    for (int i = 0; i < LOST; i++)
        planted_leak();
    PACED(step, seconds) {
        free(queue[step % QUEUE]);
        queue[step % QUEUE] = open_session();
    }
}

struct entry {
    struct entry *next;
    char text[LEAK_BYTES - sizeof(void *)];
};

static struct entry *journal;

static NOINLINE void append(struct entry *entry)
{
    entry->next = journal;
    journal = entry;
    KEEP(&journal);
}

static NOINLINE void log_request(void)
{
    append(filled(malloc(sizeof *journal), sizeof *journal));
}

static NOINLINE void log_error(void)
{
    append(filled(calloc(1, sizeof *journal), sizeof *journal));
}

/* The two sites are not in step, so only their holder shows that they have one cause. */
static void one_holder(double seconds)
{
    PACED(step, seconds) {
        if (step % 7 < 5)
            log_request();
        else
            log_error();
    }
}

MODES(MODE(among_long_lives), MODE(lost_at_the_start), MODE(one_holder))
