/* Why a process cannot be attached to, and what to do about it. */
#pragma once

#include "profile/profile.h"
#include "supervisor/attach/target.h"

/* What can be told without touching it: that it exists, runs, and has no tracer. */
bool refusal_check_state(pid_t pid, struct error *error) MUST_CHECK;

/* Its kind of program. It passes one whose loader has yet to map libc. */
bool refusal_check_program(pid_t pid, const struct target *target, struct error *error) MUST_CHECK;

/* Explains the errno with which a thread's memory, or ptrace on it, was denied. */
void refusal_for_access(pid_t pid, pid_t tid, int cause, struct error *error);

/* Says why its heap is out of sight, and is false. `detail` is a clause, or NULL. */
bool refusal_for_blindness(pid_t pid, enum blind blind, const char *detail, struct error *error);
