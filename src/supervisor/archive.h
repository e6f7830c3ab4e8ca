/* Recordings under the default name, heaptrend.PROGRAM.PID.ht in the working directory. */
#pragma once

#include <sys/types.h>

/* The caller frees it. */
char *archive_name(const char *program, pid_t pid);

/*
 * Each restart of a service has a new pid, and so a new file. This keeps a program's ten newest
 * recordings and the ten largest of the rest. Returns how many it removed.
 */
unsigned archive_prune(const char *program);
