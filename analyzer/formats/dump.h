/* What the text dumps of jemalloc and gperftools share: rows of addresses, and then a map. */
#pragma once

#include "formats/readers.h"

struct dump_row {
    struct stock stock;
    uint32_t first_address, first_frame; /* each row's reach to the next row's */
};

struct dump_mapping {
    uint64_t start, end, offset;
    const char *path;
    uint32_t module; /* 0 until a frame lies in it */
};

struct dump {
    struct series *series;
    struct input *input;
    double interval; /* the mean bytes between samples; 0 if all blocks were counted */
    bool has_totals; /* the figures in brackets are of all that was ever allocated */
    bool needs_map;  /* a file without one has been cut off */
    bool in_map;
    ARRAY(struct dump_row) rows;
    ARRAY(uint64_t) addresses;
    ARRAY(uint32_t) frames; /* where the dump names a row's frames itself */
    ARRAY(struct dump_mapping) mappings;
    char *variable, *value; /* that a map's paths may begin with */
};

/* Blocks and bytes as written: those in use, and those ever allocated. */
struct dump_figures {
    uint64_t blocks, bytes, allocated_blocks, allocated_bytes;
};

/* "1: 2 [3: 4]" */
bool dump_scan_figures(char **at, struct dump_figures *figures);

/* Starts a row from the addresses after an @. Returns NULL or a fault, as does the next. */
const char *dump_add_row(struct dump *dump, char *addresses);

/* Unsamples the figures into the last row. */
const char *dump_set_figures(struct dump *dump, struct dump_figures figures);

/*
 * Reads the lines that follow the header, giving those before the map to `read_line` with the dump
 * as its context. Then fills the series' open count, and frees the dump's parts.
 */
bool dump_read(struct dump *dump, line_reader *read_line, struct error *error) MUST_CHECK;

/* The length of a path without the endings that compressing it has added. */
size_t dump_name_length(const char *path);
