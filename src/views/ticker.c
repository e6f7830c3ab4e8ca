#include "views/ticker.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "views/text.h"

enum { MILLISECOND_NS = 1000000, SECOND_NS = 1000000000, USUAL_COLUMNS = 80, LEAST_COLUMNS = 8 };

/* A thread and not a timer's signal, which would interrupt the calls that wait with a limit. */
static struct {
    bool runs;
    pthread_t thread;
    sem_t stop;
    /* These are under stderr's lock. */
    char subject[256];
    int shown; /* bytes */
} ticker;

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void ticker_erase(void)
{
    if (ticker.shown > 0 && !is_in_background())
        fprintf(stderr, "\r%*s\r", ticker.shown, "");
    ticker.shown = 0;
}

/* With returns and spaces alone, which any terminal knows. A line that wrapped would stay. */
static void draw(long seconds)
{
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col < LEAST_COLUMNS)
        size.ws_col = USUAL_COLUMNS;
    char line[2 * sizeof ticker.subject];
    flockfile(stderr);
    snprintf(line, sizeof line, "heaptrend: %ld s, %s%s%s", seconds, progress_say().text,
             *ticker.subject ? ": " : "", ticker.subject);
    /* No letter takes more columns than bytes. */
    text_shorten(line, size.ws_col - 1U);
    int width = ticker.shown < size.ws_col ? ticker.shown : size.ws_col - 1;
    ticker.shown = is_in_background() ? 0 : fprintf(stderr, "\r%-*s", width, line) - 1;
    funlockfile(stderr);
}

static void *tick(void *unused)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (struct timespec wake = {start.tv_sec + 1, start.tv_nsec};
         sem_clockwait(&ticker.stop, CLOCK_MONOTONIC, &wake) != 0;) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (errno == ETIMEDOUT)
            draw(now.tv_sec - start.tv_sec - (now.tv_nsec < start.tv_nsec));
        long next_ns = now.tv_nsec + (long)PROGRESS_PERIOD_MS * MILLISECOND_NS;
        wake = (struct timespec){now.tv_sec + next_ns / SECOND_NS, next_ns % SECOND_NS};
    }
    return unused;
}

void ticker_start(void)
{
    if (ticker.runs || !isatty(STDERR_FILENO))
        return;
    /* The thread inherits a mask that leaves all signals to the work. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    sem_init(&ticker.stop, 0, 0);
    ticker.runs = pthread_create(&ticker.thread, NULL, tick, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void ticker_stop(void)
{
    if (!ticker.runs)
        return;
    sem_post(&ticker.stop);
    pthread_join(ticker.thread, NULL);
    sem_destroy(&ticker.stop);
    ticker.runs = false;
    ticker_erase();
}

void ticker_about(const char *format, ...)
{
    if (!ticker.runs)
        return;
    char subject[sizeof ticker.subject];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject, sizeof subject, format, arguments);
    va_end(arguments);
    AUTO_FREE char *safe = safe_text(subject, false);
    text_shorten(safe, sizeof subject - 1);
    flockfile(stderr);
    snprintf(ticker.subject, sizeof ticker.subject, "%s", safe);
    funlockfile(stderr);
}

/* An error stays marked on the stream beneath, where its owner looks for it. */
static ssize_t write_guarded(void *out, const char *data, size_t size)
{
    ticker_stop();
    return (ssize_t)fwrite(data, 1, size, out);
}

/* What reads a pipe may be a pager, which has the screen from now on. */
static int close_guarded(void *out)
{
    if (isatty(fileno(out)) && fflush(out) == 0)
        ticker_start();
    return 0;
}

static bool may_reach_terminal(FILE *out)
{
    struct stat status;
    return isatty(fileno(out)) || (out == stdout && fstat(fileno(out), &status) == 0 &&
                                   (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)));
}

FILE *ticker_guard(FILE *out)
{
    if (!ticker.runs || !may_reach_terminal(out))
        return out;
    FILE *guarded = fopencookie(
        out, "w", (cookie_io_functions_t){.write = write_guarded, .close = close_guarded});
    if (!guarded)
        out_of_memory();
    return guarded;
}
