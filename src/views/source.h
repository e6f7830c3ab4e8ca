/* The lines of source around a place. */
#pragma once

#include "findings/places.h"

/* Writes nothing if the file cannot be read. `run_unix_ms` is when the recorded run began. */
void source_write(FILE *out, const struct place *place, unsigned context, uint64_t run_unix_ms);
