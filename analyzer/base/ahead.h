/* A stream that another thread produces, a few chunks ahead of its reader. */
#pragma once

#include "base/base.h"

/* Fills up to `room` bytes, and returns how many; 0 at the end. It must not use xmalloc. */
typedef size_t ahead_source(void *context, uint8_t *into, size_t room);

/* NULL if no thread can be had. */
struct ahead *ahead_start(ahead_source *source, void *context);

/* As the source does. After a 0, it must not be called again. */
size_t ahead_read(struct ahead *ahead, uint8_t *into, size_t room);

/* Waits for the call of the source that is under way, after which the context is the caller's. */
void ahead_free(struct ahead *ahead);
