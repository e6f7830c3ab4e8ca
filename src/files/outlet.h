/* Where and how the options say to write an analysis. */
#pragma once

#include "settings.h"
#include "views/view.h"

struct outlet {
    const struct view *view;
    struct view_options options;
    const char *path;
    FILE *file; /* opened at the first write, so that an error before it leaves the path alone */
};

/* Refuses a path that holds a recording, an input, or another profiler's file. */
bool outlet_init(struct outlet *outlet, const struct settings *settings, struct error *error)
    MUST_CHECK;
bool outlet_write(struct outlet *outlet, const struct analysis *analysis, struct error *error)
    MUST_CHECK;

/* Returns `status`, or STATUS_ERROR if the output could not be completed. */
int outlet_close(struct outlet *outlet, int status, struct error *error);
