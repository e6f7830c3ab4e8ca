#include "top/task.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

enum { YIELDING_NICENESS = 5 };

/* Carries the addresses of the tasks that are done. */
static int done[2];

bool tasks_open(struct error *error)
{
    return pipe2(done, O_CLOEXEC | O_NONBLOCK) == 0 ||
           fail(error, "cannot start the view: %s", strerror(errno));
}

int tasks_descriptor(void)
{
    return done[0];
}

static void carry_out(struct task *task)
{
    task->work(task);
    /* A pipe holds thousands, and only a few tasks exist at once. */
    if (write(done[1], &task, sizeof task) != sizeof task)
        abort();
}

static void *run_thread(void *context)
{
    struct task *task = context;
    /* On Linux a niceness belongs to one thread. */
    if (task->yields)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + YIELDING_NICENESS);
    carry_out(task);
    return NULL;
}

void task_start(struct task *task)
{
    /* The thread inherits a mask that leaves the signals to the view. */
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_thread, task) == 0)
        pthread_detach(thread);
    else
        carry_out(task);
}

void tasks_collect(struct top *top)
{
    for (struct task *task; read(done[0], &task, sizeof task) == sizeof task; free(task))
        if (task->finish)
            task->finish(task, top);
}
