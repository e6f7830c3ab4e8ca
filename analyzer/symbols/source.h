/* One module's file and its debug files, and what has been read from them. */
#pragma once

#include <sys/stat.h>

#include "profile/profile.h"
#include "symbols/folders.h"
#include "symbols/functions.h"
#include "symbols/go.h"
#include "symbols/scopes.h"
#include "symbols/unpacked.h"
#include "symbols/variables.h"

/* A file that libdw may have mapped, and how it was before that. */
struct watch {
    int file;
    struct stat status;
};

/* All zero is a source that is closed, and has never had a file. */
struct source {
    char *path;         /* by which the module's own file was last opened */
    struct stat opened; /* that file, which is all that tells a module without a build id */
    bool has_file;      /* it is the first of `watches` */
    bool file_is_right; /* and held the module's build when it was last looked at */
    bool loaded;
    ARRAY(struct watch) watches;
    Dwfl *dwfl;
    struct unpacked_dwarf unpacked;
    struct functions *functions; /* NULL if nothing could be read */
    struct scopes *scopes;
    struct go_tables *go;
    Dwfl_Module *reported;
    struct variables *variables; /* NULL until they are asked for */
};

/* Takes the file at the path for the module's own, unless it has another build id. */
bool source_open(struct source *source, const struct module *module, const char *path);

/* Forgets what was read, if any of the files has been touched since. Returns whether it did. */
bool source_refresh(struct source *source, const struct module *module);

/* Sets `functions` and, if wanted, `scopes`. Call it, and use those, under a mapped_guard. */
void source_load(struct source *source, const struct module *module, const struct folders *folders,
                 bool wants_scopes);
void source_unload(struct source *source);

/* Of a source that has `functions`. */
struct variables *source_variables(struct source *source);

/* Lets go of every file. A later load looks for the module's own where it was. */
void source_close(struct source *source);

/* How many it may have open. */
uint32_t source_descriptors(const struct source *source);

/* Whether it has a file that no longer has a name. */
bool source_is_deleted(const struct source *source);
