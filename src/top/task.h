/*
 * Work that may take long runs on a thread of its own, so that no key waits for it. A task shares
 * nothing with the view but scenes, which do not change.
 */
#pragma once

#include "base/base.h"

struct top;

/* The first member of a job that was allocated with malloc, and is freed after `finish`. */
struct task {
    void (*work)(struct task *task);
    void (*finish)(struct task *task, struct top *top); /* on the view's thread; may be NULL */
    bool yields; /* it is long, and takes the processor only after the view */
};

bool tasks_open(struct error *error) MUST_CHECK;

/* Readable when a task's work is done. */
int tasks_descriptor(void);

void task_start(struct task *task);

/* Finishes every task whose work is done. */
void tasks_collect(struct top *top);
