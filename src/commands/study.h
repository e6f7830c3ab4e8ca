/* What the commands that read recordings share: from options and a path to an analysis. */
#pragma once

#include "findings/analysis.h"
#include "settings.h"

/* All zero is an empty study. */
struct study {
    const char *path;
    struct profile *profile;
    bool whole; /* the file was not cut off or damaged */
    struct analysis analysis;
};

/* Reads the file, and says on stderr if only a part of it could be read. */
bool study_open(struct study *study, const char *path, struct error *error) MUST_CHECK;

/* The same from a descriptor; `name` is for messages. */
bool study_read(struct study *study, int descriptor, const char *name, struct error *error)
    MUST_CHECK;

/* Turns a duration or a mark's text into the profile's nearest tick. */
bool study_find_tick(const struct study *study, const char *time, uint32_t *tick,
                     struct error *error) MUST_CHECK;

/* Applies the options' window, filters and debug files. `from_ms` holds if they give no start. */
bool study_analyse(struct study *study, const struct settings *settings, uint64_t from_ms,
                   struct error *error) MUST_CHECK;

void study_release(struct study *study);
#define AUTO_STUDY __attribute__((cleanup(study_release)))
