/* Names a profile's frames from the modules' files and their separate debug files. */
#pragma once

#include "profile/profile.h"

struct symbols_search {
    const char *const *folders; /* searched by build id, besides /usr/lib/debug */
    size_t folder_count;
    bool debuginfod; /* ask the servers in DEBUGINFOD_URLS */
};

struct symbols;

struct symbols *symbols_new(struct symbols_search search);
void symbols_free(struct symbols *symbols);

/*
 * Opens a module's file now, since it may be replaced before its frames are named. A file with
 * another build id is refused. Returns whether the module has a file, from this call or before.
 */
bool symbols_offer(struct symbols *symbols, const struct profile *profile, uint32_t module,
                   const char *path);

/*
 * A module's files stay open while it is held, unless too many are: modules get a quarter of the
 * process's descriptors. One that has been closed is looked for again where it was.
 */
void symbols_hold(struct symbols *symbols, uint32_t module);
void symbols_let_go(struct symbols *symbols, uint32_t module);

/* Call it at each tick at which all frames have names. It closes the modules that nobody holds. */
void symbols_tidy(struct symbols *symbols);

/* Whether the module has a file open that no longer has a name. */
bool symbols_is_deleted(struct symbols *symbols, uint32_t module);

struct source;

/*
 * Lets `read` see the module's loaded files, a second time if they changed meanwhile. It must copy
 * what it keeps, and leave other modules alone. What it found counts only if this returns true:
 * the files were the same before and after.
 */
bool symbols_read(struct symbols *symbols, const struct profile *profile, uint32_t module,
                  void (*read)(struct source *source, void *context), void *context);

/* Names the first frame that has not been named. */
void symbols_name_next(struct symbols *symbols, struct profile *profile);

enum { SYMBOLS_FULL_DETAIL = 3 };

/* How well a frame is named: 0 without symbols, and full with a function and a line. */
unsigned symbols_detail(const struct profile *profile, const struct frame *frame);

/* Looks again at the frames that lack detail, in whatever files can be found now. */
void symbols_improve(struct symbols *symbols, struct profile *profile);

/* Whether the search's folders hold a file with names for any of the modules. */
bool symbols_folders_serve(const struct symbols *symbols, const struct profile *profile);
