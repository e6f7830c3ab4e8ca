/* Keeps the metrics in a file, for node_exporter's textfile collector. */
#pragma once

#include "base/base.h"

/* Refuses a path that cannot be written, or that holds anything but heaptrend's metrics. */
bool textfile_check(const char *path, struct error *error) MUST_CHECK;

/* Replaces the file in one step, so that a reader never sees half of it. */
bool textfile_write(const char *path, const char *metrics, struct error *error) MUST_CHECK;
