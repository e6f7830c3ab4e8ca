/* What run and attach share: everything around the start of tracking. */
#pragma once

#include "settings.h"
#include "supervisor/supervisor.h"

struct record {
    const struct settings *settings;
    struct relay *relay;
    struct supervision supervision;
    struct exporter *exporter;
};

/* Applies the options. Call it before the program is touched, since it may refuse them. */
bool record_prepare(struct record *record, const struct settings *settings, enum relay_mode mode,
                    struct error *error) MUST_CHECK;

/* Call as soon as the program runs. From here on its signals and status are safe from any failure.
 */
void record_begin(struct record *record);

/*
 * Records until the supervision ends, closes its listener, and reports on stderr. `name` goes into
 * the recording's default name. Returns the program's wait status.
 */
int record_to_end(struct record *record, const char *name);
