/* What the commands that read files share: from options and paths to an analysis. */
#pragma once

#include "findings/analysis.h"
#include "settings.h"
#include "views/view.h"

/* All zero is an empty study. */
struct study {
    char *path; /* for messages */
    struct profile *profile;
    bool whole;     /* no file was cut off or damaged */
    bool is_series; /* of several dumps */
    bool unmatched; /* study_analyse failed only because the filters match nothing */
    struct analysis analysis;
};

/*
 * Reads a recording or another profiler's file. Says on stderr if only a part of it could be read,
 * and what a foreign file held.
 */
bool study_open(struct study *study, const char *path, struct error *error) MUST_CHECK;

/* The same from a descriptor; `name` is for messages. */
bool study_read(struct study *study, int descriptor, const char *name, struct error *error)
    MUST_CHECK;

/* The same for paths that must make one profile, as a series of dumps does. They end with NULL. */
bool study_open_all(struct study *study, const char *const *paths, const struct settings *settings,
                    struct error *error) MUST_CHECK;

/* The profiles in a list of paths: one for each file with a run, then one for each series. */
struct studies {
    const char *const *paths;
    size_t count, opened;
    struct importer *importer;
};

/* Their profiles are not for saving. With `one_process`, dumps are set against each other even if
 * different processes made them. */
struct studies studies_of(const char *const *paths, const struct settings *settings,
                          bool one_process);

/* Fills in an empty study. After the last one it succeeds, and leaves the study's profile NULL. */
bool studies_next(struct studies *studies, struct study *study, struct error *error) MUST_CHECK;

void studies_release(struct studies *studies);
#define AUTO_STUDIES __attribute__((cleanup(studies_release)))

/* A descriptor for reading, or -1. "-" is standard input. */
int study_open_file(const char *path, struct error *error);

/* Whether it is a file that the settings name for reading, by whatever path. */
bool study_is_input(const struct settings *settings, const char *path);

#define OPERANDS(settings) ((const char *const *)(settings)->operands)

/* Turns a duration or a mark's text into the profile's nearest tick. */
bool study_find_tick(const struct study *study, const char *time, uint32_t *tick,
                     struct error *error) MUST_CHECK;

/* Makes two runs' rates comparable, before `study` is analysed. Fails if their units differ. */
bool study_share_clock(const struct study *model, struct study *study, struct error *error)
    MUST_CHECK;

/* Applies the options' window, filters and debug files. `from_ms` holds if they give no start. */
bool study_analyse(struct study *study, const struct settings *settings, uint64_t from_ms,
                   struct error *error) MUST_CHECK;

/* Leaves it empty. */
void study_release(struct study *study);
/* For a study that lasts until the process ends. Freeing it would add a tenth to the time. */
#define FINAL_STUDY static
#define AUTO_STUDY __attribute__((cleanup(study_release)))
