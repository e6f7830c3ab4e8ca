/* The formats that can be read. A new one is a file, and a row of the table in import.c. */
#pragma once

#include "formats/scan.h"
#include "formats/series.h"

/*
 * Each `begins` knows a text format by its first line, and each `sniff` a binary one by its first
 * bytes. A reader fills in the series, or its profile directly. That of a dump leaves the count
 * open.
 */
bool jemalloc_begins(char *line);
bool jemalloc_read(struct series *series, struct input *input, struct error *error) MUST_CHECK;

bool gperftools_begins(char *line);
bool gperftools_read(struct series *series, struct input *input, struct error *error) MUST_CHECK;

bool pprof_sniff(struct bytes head);
bool pprof_read(struct series *series, struct input *input, struct error *error) MUST_CHECK;

bool massif_begins(char *line);
bool massif_read(struct series *series, struct input *input, struct error *error) MUST_CHECK;

bool heaptrack_begins(char *line);
bool heaptrack_read(struct series *series, struct input *input, struct error *error) MUST_CHECK;

bool hp_begins(char *line);
bool hp_read(struct series *series, struct input *input, struct error *error) MUST_CHECK;

bool eventlog_sniff(struct bytes head);
bool eventlog_read(struct series *series, struct input *input, struct error *error) MUST_CHECK;
