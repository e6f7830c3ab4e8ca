/* Frames that come with their names. */
#pragma once

#include "profile/profile.h"

/* For code whose file is not known. The profile's first module would make it generated code. */
#define FRAMES_NO_MODULE "(unknown)"

uint32_t frames_module(struct profile *profile, const char *path);

/*
 * Finds or adds a frame. The symbols are innermost first, and their texts are the profile's. A
 * frame whose offset is 0, or is taken by one with other names, gets a number made from its names.
 */
uint32_t frames_named(struct profile *profile, uint32_t module, uint64_t offset,
                      const struct symbol *symbols, uint32_t count);

/* A frame that is nothing but a name. */
uint32_t frames_label(struct profile *profile, const char *name);

/*
 * A C, C++ or Rust function as heaptrend's own symbols name it: demangled, and without its result
 * and parameters. The text is the profile's; NULL for an empty name.
 */
const char *frames_function(struct profile *profile, const char *name);

/* How many innermost frames are the allocator's. In a static link they look like callers. */
uint32_t frames_in_allocator(const struct profile *profile, const uint32_t *frames, uint32_t depth);
