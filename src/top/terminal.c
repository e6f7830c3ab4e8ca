#include "top/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "status.h"
#include "top/paint.h"

#include <term.h>

enum {
    /* How long a lone Escape may turn out to be the start of another key. */
    ESCAPE_MS = 20,
    MAX_HELD_BYTES = 1 << 20,
};

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t end_requests, end_signal;
static sigset_t waiting_mask;

static void request_end(int number)
{
    end_signal = number;
    end_requests++;
}

int terminal_end_requests(void)
{
    return end_requests;
}

void terminal_wait(struct pollfd *waits, nfds_t count, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    ppoll(waits, count, timeout_ms < 0 ? NULL : &timeout, &waiting_mask);
}

static char *read_held(int held)
{
    return lseek(held, 0, SEEK_SET) == 0 ? read_descriptor(held, MAX_HELD_BYTES, NULL) : NULL;
}

char *terminal_take_notice(void)
{
    AUTO_FREE char *held = read_held(STDERR_FILENO);
    if (!held || !*held || ftruncate(STDERR_FILENO, 0) != 0)
        return NULL;
    held[strlen(held) - 1] = '\0';
    const char *line = strrchr(held, '\n') ? strrchr(held, '\n') + 1 : held;
    return xstrdup(line + (starts_with(line, "heaptrend: ") ? strlen("heaptrend: ") : 0));
}

/* Takes the signal's default action now, though it is blocked or handled. */
static void suffer(int number)
{
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    /* One may be pending already. Let through together, the two stop the process only once. */
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* These are let through only while the view waits, so that none comes just before it does. */
static void hold_signals(const sigset_t *inherited)
{
    sigset_t mask = waiting_mask = *inherited;
    sigaddset(&mask, SIGWINCH);
    sigaddset(&mask, SIGTSTP);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++) {
        sigaction(ending_signals[i], &(struct sigaction){.sa_handler = request_end}, NULL);
        sigaddset(&mask, ending_signals[i]);
    }
    /* An export that meets these fails with a message. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

static _Noreturn void become_view(int (*view)(const void *), const void *context, bool *on_screen)
{
    setlocale(LC_CTYPE, "");
    *on_screen = true;
    initscr();
    cbreak();
    noecho();
    nonl();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_MS);
    paint_init();
    int status = view(context);
    endwin();
    *on_screen = false;
    if (end_signal)
        suffer(end_signal);
    /* A reading may be under way, and nobody needs it now. */
    _exit(status);
}

/* Passes signals on, and stops when the child does. All signals are blocked. */
static int wait_for(pid_t child, const sigset_t *all)
{
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(all, &info), status;
        /* The terminal signals the whole group, except for a hangup. */
        if (number > 0 && number != SIGCHLD && (info.si_code != SI_KERNEL || number == SIGHUP))
            kill(child, number);
        if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
            continue;
        if (!WIFSTOPPED(status))
            return status;
        suffer(WSTOPSIG(status));
    }
}

static void restore(const struct termios *mode)
{
    static const char *const resets[] = {"sgr0", "op", "cnorm", "rmkx", "rmcup"};
    for (size_t i = 0; i < COUNT_OF(resets); i++)
        if (tigetstr(resets[i]))
            putp(tigetstr(resets[i]));
    fflush(stdout);
    tcsetattr(STDIN_FILENO, TCSADRAIN, mode);
}

static bool check_terminal(struct termios *mode, struct error *error)
{
    int found;
    if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, mode) != 0)
        return fail(error, "top needs a terminal; use heaptrend report, or ssh -t");
    if (setupterm(NULL, STDOUT_FILENO, &found) != OK || !tigetstr("cup"))
        return fail(error, "top cannot draw on the terminal \"%s\"; try TERM=xterm",
                    getenv("TERM") ?: "");
    return true;
}

int terminal_run(int (*view)(const void *context), const void *context, struct error *error)
{
    struct termios mode;
    if (!check_terminal(&mode, error))
        return STATUS_ERROR;
    AUTO_CLOSE int held = memfd_create("stderr", MFD_CLOEXEC);
    bool *on_screen = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (held < 0 || fcntl(held, F_SETFL, O_APPEND) != 0 || on_screen == MAP_FAILED)
        return refuse(error, "cannot start the view: %s", strerror(errno));

    sigset_t all, inherited;
    sigfillset(&all);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &all, &inherited);
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        end_requests = getppid() != parent;
        dup2(held, STDERR_FILENO);
        hold_signals(&inherited);
        become_view(view, context, on_screen);
    }
    if (child < 0)
        return refuse(error, "cannot start the view: %s", strerror(errno));
    int status = wait_for(child, &all);
    if (*on_screen)
        restore(&mode);
    AUTO_FREE char *messages = read_held(held);
    fputs(messages ?: "", stderr);
    if (WIFSIGNALED(status))
        suffer(WTERMSIG(status));
    return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_ERROR;
}
