#include "supervisor/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "status.h"
#include "supervisor/launch.h"
#include "views/notices.h"

static struct relay *kept;
static pid_t supervisor;

static _Noreturn void finish(struct relay *relay)
{
    int wait_status = relay_finish(relay);
    notices_flush();
    launch_exit_like(relay_is_parent(relay) ? wait_status : W_EXITCODE(STATUS_ERROR, 0));
}

/* Up to the exec it makes only calls that are safe in a signal handler. */
void stand_in_take_over(const char *cause)
{
    /* A process that it has forked stands for nobody. */
    if (getpid() != supervisor)
        _exit(STATUS_ERROR);
    int ends[2];
    close(STDOUT_FILENO);
    close(STDIN_FILENO);
    fcntl(kept->witness.line, F_SETFD, 0);
    kept->held = true;
    if (pipe(ends) == 0 && write(ends[1], kept, sizeof *kept) == sizeof *kept &&
        dup2(ends[0], STDIN_FILENO) == STDIN_FILENO)
        execl("/proc/self/exe", program_invocation_name, STAND_IN_OPTION, cause, NULL);
    kept->held = false;
    kept->has_thread &= !pthread_equal(kept->thread, pthread_self());
    finish(kept);
}

void stand_in_main(const char *cause)
{
    static struct relay relay;
    prctl(PR_SET_NAME, program_invocation_short_name);
    if (read(STDIN_FILENO, &relay, sizeof relay) != sizeof relay)
        _exit(STATUS_ERROR);
    relay.has_thread = false;
    relay.held = false;
    relay.news[1] = -1;
    notice("the supervisor has failed (%s), so there is no verdict; the program runs on", cause);
    finish(&relay);
}

static void on_fault(int number)
{
    stand_in_take_over(sigdescr_np(number));
}

static void on_no_memory(void)
{
    stand_in_take_over("out of memory");
}

void stand_in_prepare(struct relay *relay)
{
    /* SIGABRT stays blocked, and so is passed on, unless this process calls abort. */
    static const int faults[] = {RELAY_FAULTS, SIGABRT};
    static char spare_stack[64 << 10];
    kept = relay;
    supervisor = getpid();
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigaction(faults[i], &action, NULL);
    out_of_memory_instead(on_no_memory);
}
