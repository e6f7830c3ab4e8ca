/* Each command returns its exit status, and leaves any message to print in `error`. */
#pragma once

#include "settings.h"
#include "status.h"

int command_run(const struct settings *settings, struct error *error);
int command_attach(const struct settings *settings, struct error *error);
int command_pause(const struct settings *settings, struct error *error);
int command_resume(const struct settings *settings, struct error *error);
int command_mark(const struct settings *settings, struct error *error);
int command_report(const struct settings *settings, struct error *error);
int command_snapshot(const struct settings *settings, struct error *error);
int command_top(const struct settings *settings, struct error *error);
int command_why(const struct settings *settings, struct error *error);
int command_diff(const struct settings *settings, struct error *error);
int command_check(const struct settings *settings, struct error *error);
