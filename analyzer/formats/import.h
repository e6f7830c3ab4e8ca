/*
 * From files to profiles: recordings, and other profilers' files, told apart by content. A file
 * that holds a whole run gives its profile at once. Dumps are gathered, and give one for each
 * format.
 */
#pragma once

#include "profile/profile.h"
#include "symbols/symbols.h"

/* All zero is none. */
struct imported {
    struct profile *profile;
    char *name;          /* for messages: the file, or the first of the dumps and their number */
    bool whole;          /* no file was cut off or damaged */
    bool is_series;      /* of several dumps */
    ARRAY(char *) notes; /* for the user: what was read, and what could not be */
};

void imported_release(struct imported *imported);
#define AUTO_IMPORTED __attribute__((cleanup(imported_release)))

/* The name of a file's format if another profiler wrote it; otherwise NULL. */
const char *import_foreign_format(int descriptor);

struct import_options {
    struct symbols_search search;
    bool one_process; /* two dumps are to be compared, even if different processes made them */
    bool unsaved;     /* no profile will be saved, so a stack that a file repeats may stay two */
    bool unnamed;     /* no binary is opened, and addresses stay as they are */
};

struct importer;

struct importer *importer_new(struct import_options options);
void importer_free(struct importer *importer);

/*
 * Reads one file, or the dumps in a folder; `name` is its path, if it has one. Leaves `imported`
 * empty for a dump, and for an ELF file, which is kept to name the dumps' frames.
 */
bool importer_add(struct importer *importer, int descriptor, const char *name,
                  struct imported *imported, struct error *error) MUST_CHECK;

/* After the last file: gives the next series of dumps, or leaves `imported` empty. */
bool importer_finish(struct importer *importer, struct imported *imported, struct error *error)
    MUST_CHECK;
