#include "base/progress.h"

#include <stdio.h>

struct progress progress = {.step = "working"};

void progress_step(const char *step, uint64_t total)
{
    progress_at(0);
    atomic_store_explicit(&progress.total, total, memory_order_relaxed);
    atomic_store_explicit(&progress.step, step, memory_order_relaxed);
}

struct progress_words progress_say(void)
{
    struct progress_words words;
    uint64_t done = progress.done, total = progress.total;
    const char *step = progress.step;
    /* A file that is still being written outgrows its total. */
    if (done < total)
        snprintf(words.text, sizeof words.text, "%s, %d%%", step,
                 (int)(100 * (double)done / (double)total));
    else
        snprintf(words.text, sizeof words.text, "%s", step);
    return words;
}
