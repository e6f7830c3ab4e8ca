/* The lines of source around a place. */
#pragma once

#include "causes/places.h"

enum source_state {
    SOURCE_MISSING,
    SOURCE_CHANGED, /* since the run began: the line may be another one by now */
    SOURCE_FOUND,
};

struct source {
    enum source_state state;
    uint32_t first;      /* the number of the first line */
    ARRAY(char *) lines; /* safe text, with tabs expanded and long lines cut; none unless found */
};

/* Up to `context` lines on each side of the place's. `run_unix_ms` is when the run began. */
struct source source_read(const struct place *place, unsigned context, uint64_t run_unix_ms);
void source_release(struct source *source);
#define AUTO_SOURCE __attribute__((cleanup(source_release)))

/* For the terminal report. Writes nothing if the file cannot be read, or `context` is 0. */
void source_write(FILE *out, const struct place *place, unsigned context, uint64_t run_unix_ms);
