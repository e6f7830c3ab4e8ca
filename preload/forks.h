/* Tells a process that it is a new child, however it was forked. A child of vfork is not one. */
#pragma once

#include "base.h"

/* While the byte there is true, there has been no fork. NULL until forks_watch. */
extern HIDDEN volatile bool *forks_none;

/* Call at start-up, and again in each child. False if the kernel has no way to tell. */
bool forks_watch(void);

/* Whether there has been one since forks_watch. Worth asking only if *forks_none is false. */
bool forks_happened(void);

/* In place of forks_watch for a process that is no longer tracked. It makes no system call. */
void forks_ignore(void);
