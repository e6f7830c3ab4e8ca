/*
 * A stack that does not reach the start of its thread ends in a made-up frame that says why. So
 * every view and export shows it, and none takes the frame before it for a thread's first.
 */
#pragma once

#include "profile/profile.h"

/* The offsets of those frames, which recordings store. */
enum cut { CUT_NOT, CUT_DEPTH, CUT_NO_TABLES, CUT_DAMAGED, CUT_COUNT };

/* Finds or adds the frame. */
uint32_t cut_frame(struct profile *profile, enum cut cut);

/* The word for it in JSON, or NULL if the track's stack is whole. */
const char *cut_key(const struct profile *profile, const struct track *track);
