/* What --listen and --textfile do. Every function takes NULL, which stands for neither. */
#pragma once

#include "settings.h"
#include "supervisor/supervisor.h"

struct exporter;

/* Binds the port and checks the file, but starts no thread, so a fork may follow. */
bool exporter_open(struct exporter **exporter, const struct settings *settings, struct error *error)
    MUST_CHECK;

struct observer exporter_observer(struct exporter *exporter);

/* Only once the supervisor's listener is closed. */
void exporter_close(struct exporter *exporter);
