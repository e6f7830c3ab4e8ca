/*
 * What readers fill in: counts of what each stack holds, at some moments and in any order. Laying
 * them out gives the profile its ticks, processes and tracks.
 */
#pragma once

#include "formats/binaries.h"
#include "formats/import.h"
#include "profile/census.h"
#include "profile/limits.h"

enum {
    SERIES_MAX_ROWS = 50000000,
    /* Of whatever else a reader keeps a list of: counts, texts, or the stacks of one dump. */
    SERIES_MAX_ITEMS = 10000000,
};

/* A stock, made compact: a series holds every row of every dump. */
struct row {
    uint32_t stack;
    float blocks, samples, allocated_blocks;
    double bytes, allocated_bytes;
};

struct count {
    double time;      /* in the series' unit, or else in milliseconds; 0 if a dump does not say */
    double bytes;     /* held in all */
    double allocated; /* bytes since the process began; 0 if unknown */
    double interval;  /* the mean bytes between samples; 0 if every block was counted */
    double sampled_bytes; /* held, as a text dump writes them, before they are scaled up */
    uint32_t first_row, row_count;
    bool is_total; /* it does not say which stacks hold the bytes */
    bool cut;
    bool ended; /* the process may have torn its heap down by now */
    uint32_t process;
    int32_t pid;
    const char *program; /* this and the other texts belong to the profile */

    /* What tells dumps apart, and orders them. */
    const char *path, *prefix;
    uint64_t sequence, load_address;
    double file_ms;
};

struct series {
    struct profile *profile;
    struct imported *imported;
    enum kind kind;
    const char *unit; /* of the counts' times; NULL for the wall clock */
    bool unsaved;     /* as in import_options */
    bool by_dates;    /* the times are those of the dumps' files */
    ARRAY(struct count) counts;
    ARRAY(struct row) rows;
    struct count open;      /* the count under way; its program and pid carry over to the next */
    ARRAY(uint32_t) frames; /* of all stacks, each after its depth; a stack's number is its place */
    ARRAY(uint32_t) stacks; /* those places, in the order of `stack_numbers` */
    struct intern stack_numbers;
    binary_list binaries;
};

/* Frames are innermost first. Those beyond PROFILE_MAX_DEPTH are left out. */
uint32_t series_stack(struct series *series, const uint32_t *frames, uint32_t depth);

/* A stack of one frame without an address, for bytes whose real stack is not known. */
uint32_t series_stand_in(struct series *series, const char *name);

/* Adds to the open count. Returns NULL, or the limit that it would exceed. */
const char *series_add(struct series *series, uint32_t stack, struct stock stock) MUST_CHECK;

/* Appends the open count, or else forgets it, and opens another. */
void series_close(struct series *series);
void series_discard(struct series *series);

/* Where no count has stacks: makes each total the stock of one stand-in, so that it is judged. */
void series_use_totals(struct series *series);

/* Gives stacks to the totals between two counts that have them, where that is safe. */
void series_spread_totals(struct series *series);

/*
 * The sum of the falls of the stacks from one count to another, in the double at this offset of a
 * row. `by_stack` has a place for each of `frames`, and is all zero before and after.
 */
double series_fall(const struct series *series, const struct count *from, const struct count *to,
                   size_t field, double *by_stack);

/* Whether a count is its process's first. The counts of each process must be together. */
static inline bool series_begins_process(const struct series *series, const struct count *count)
{
    return count == series->counts.items || count[-1].process != count->process;
}

/* Takes the program from a command line. */
void series_set_command(struct series *series, const char *command);

void series_note(struct series *series, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Frees all but the profile and `imported`. */
void series_release(struct series *series);

/*
 * Sorts dumps into processes and puts them in order, each with its time. Leaves out those that are
 * cut off, unless all are.
 */
void series_line_up(struct series *series, bool one_process);

/* The counts of each process must be together, and in order of time. Returns NULL, or a limit. */
const char *series_lay_out(struct series *series) MUST_CHECK;
