/* Suppressions in LeakSanitizer's format: one "leak:PATTERN" a line. */
#pragma once

#include "causes/places.h"

struct suppressions {
    ARRAY(char *) globs;
};

enum { SUPPRESSIONS_MAX_BYTES = 1 << 20 };

/* Adds the patterns in `text`. `name` is for messages. */
bool suppressions_parse(struct suppressions *suppressions, const char *text, size_t size,
                        const char *name, struct error *error) MUST_CHECK;
void suppressions_release(struct suppressions *suppressions);

/* Whether a pattern matches the place's function, source file or module. */
bool suppressions_match(const struct suppressions *suppressions, const struct place *place);
