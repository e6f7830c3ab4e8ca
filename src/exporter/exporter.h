/* What --listen and --textfile do. Every function takes NULL, which stands for neither. */
#pragma once

#include "settings.h"
#include "supervisor/alarms.h"

struct exporter;

/* Binds the port and checks the file, but starts no thread, so a fork may follow. */
bool exporter_open(struct exporter **exporter, const struct settings *settings, struct error *error)
    MUST_CHECK;

/* In the supervisor's process. `channel` is the name of its listener. */
void exporter_start(struct exporter *exporter, const struct profile *profile, const char *channel);

/* After alarms_update. */
void exporter_look(struct exporter *exporter, const struct analysis *analysis,
                   const struct alarms *alarms);

/* At the end of each tick. */
void exporter_tick(struct exporter *exporter, const struct profile *profile);

/* Only once the supervisor's listener is closed. */
void exporter_close(struct exporter *exporter);
