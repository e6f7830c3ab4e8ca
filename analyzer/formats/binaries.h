/* Names the frames of dumps that hold only addresses, from the binaries that their maps list. */
#pragma once

#include "symbols/symbols.h"

/*
 * A module whose frames are yet to be named. Until then their offsets are places in its file, or
 * plain addresses if the dump has no map.
 */
struct binary {
    uint32_t module;
    bool unmapped;
};

typedef ARRAY(struct binary) binary_list;
typedef ARRAY(char *) path_list;

/* Puts it at its module's number. The places between have module 0. */
void binaries_add(binary_list *binaries, struct binary binary);

bool binaries_is_library(const char *path);

/*
 * Tries each module's own path, the `programs` that the user gave, and a file of its name in the
 * search's folders or in `folder`. A file is used only if it is the build that ran. Returns the
 * modules outside the system's folders for which there was none, to be freed by the caller.
 */
binary_list binaries_name(struct profile *profile, const binary_list *binaries,
                          const path_list *programs, const char *folder,
                          struct symbols_search search);
