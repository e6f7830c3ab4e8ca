#include "supervisor/lapses.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>

enum { TEXT_BYTES = 200 };

/* Of a fixed size, since what failed may be an allocation. */
static struct {
    pthread_mutex_t lock;
    uint32_t count;
    char texts[PROFILE_MAX_LAPSES][TEXT_BYTES];
} noted = {PTHREAD_MUTEX_INITIALIZER};

void lapses_note(const char *action, ...)
{
    int cause = errno;
    char what[TEXT_BYTES / 2], text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, action);
    vsnprintf(what, sizeof what, action, arguments);
    va_end(arguments);
    snprintf(text, sizeof text, "heaptrend could not %s: %s", what, strerror(cause));

    pthread_mutex_lock(&noted.lock);
    uint32_t at = 0;
    while (at < noted.count && !equals(noted.texts[at], text))
        at++;
    if (at == noted.count && at < PROFILE_MAX_LAPSES)
        memcpy(noted.texts[noted.count++], text, sizeof text);
    pthread_mutex_unlock(&noted.lock);
    errno = cause;
}

void lapses_move(struct profile *profile)
{
    uint64_t now_ms = LAST(profile->ticks);
    pthread_mutex_lock(&noted.lock);
    for (uint32_t i = 0; i < noted.count; i++)
        profile_add_lapse(profile, (struct lapse){now_ms, now_ms, noted.texts[i]});
    noted.count = 0;
    pthread_mutex_unlock(&noted.lock);
}
