/* Whether a stopped thread may call malloc and dlopen, judged by the frames on its stack. */
#pragma once

#include "supervisor/attach/machine.h"

struct safety;

/* Reads every object's unwind tables now, so that no thread is kept waiting for that. */
struct safety *safety_new(const struct target *target);
void safety_free(struct safety *safety);

bool safety_allows(struct safety *safety, const struct stop *stop);

/*
 * The same for a stack that has been walked, innermost first. `blind_top` says that the first frame
 * has no unwind tables, so that nothing is known of its callers.
 */
bool safety_judge(const enum object_role *roles, size_t count, bool blind_top,
                  const struct stop *stop);
