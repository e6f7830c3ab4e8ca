#include "views/notices.h"

#include <poll.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/units.h"
#include "views/names.h"
#include "views/ticker.h"

enum { MAX_KEPT = 256 };

/* Oldest first, under stderr's lock. */
static ARRAY(char *) kept;

/* A pipe that polls as writable has room for a page, and no line is longer. */
static void print_kept(int patience_ms)
{
    flockfile(stderr);
    while (kept.count && poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, patience_ms) != 0) {
        ticker_erase();
        fprintf(stderr, "heaptrend: %s\n", kept.items[0]);
        free(kept.items[0]);
        memmove(kept.items, kept.items + 1, --kept.count * sizeof *kept.items);
    }
    funlockfile(stderr);
}

void notices_try(void)
{
    print_kept(0);
}

void notices_flush(void)
{
    print_kept(-1);
}

void notice(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    flockfile(stderr);
    if (kept.count < MAX_KEPT)
        PUSH(kept, safe_text(message, false));
    funlockfile(stderr);
    notices_try();
}

char *describe_blind(const char *program, enum blind blind)
{
    AUTO_FREE char *name = safe_text(program, false);
    return xasprintf("%s %s, so %s. To track it, %s.", name, name_blindness(blind)->cause,
                     name_blindness(blind)->effect ?: "its heap is not tracked, only its RSS",
                     name_blindness(blind)->cure);
}

void notice_blind(const char *program, enum blind blind)
{
    AUTO_FREE char *text = describe_blind(program, blind);
    notice("%s", text);
}

void notice_confirmed(void *context, const struct analysis *analysis, const struct site *site)
{
    (void)context;
    AUTO_FREE char *place = name_place(site_place(analysis, site), false);
    const struct growth *growth = &site->trend.growth;
    double now = (double)analysis->until_ms;
    if (site->trend.verdict == VERDICT_LEAK)
        notice("leak confirmed in %s (pid %d) after %s: %s %sat %s", site->process->name,
               site->process->pid, say_duration(now).text, say_rate(growth->end_rate).text,
               site->reason->is_loss ? "lost " : "", place);
    else
        notice("growing by %s for %s at %s, in %s (pid %d)", say_rate(growth->end_rate).text,
               say_duration(now - greater(growth->began_ms, growth->changed_ms)).text, place,
               site->process->name, site->process->pid);
}

void notice_withdrawn(void *context, const char *label)
{
    (void)context;
    notice("alarm withdrawn: %s no longer grows", label);
}
