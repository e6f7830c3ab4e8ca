/* What scans have found of some tracks: how much is lost, and what holds the rest. */
#pragma once

#include "profile/profile.h"

struct holder {
    const struct holder_path *path; /* the profile's; it lapses when a path is added */
    double bytes, share;            /* the share is of all that was examined */
    uint32_t samples;
};

typedef ARRAY(struct holder) holder_list;

/* All zero is empty. */
struct kept {
    double bytes;      /* that were examined; with none, nothing else has a meaning */
    double lost, held; /* shares of those; a loss that was taken back is in neither */
    uint32_t lost_samples, held_samples;
    bool certain;        /* every scan was of a frozen copy */
    bool taken_back;     /* a block that was called lost has been freed */
    holder_list holders; /* from the largest; none if most is lost, since those paths are stale */
    holder_list losses;  /* likewise: the cycles, or the lost blocks that the others hang from */
};

/* The scan to go by: the latest that is certain among its last few, or else the latest. Or NULL. */
const struct scan *kept_scan_of(const struct process *process);

/* Sums tracks of one profile, each by kept_scan_of unless `scan` is given. */
struct kept kept_of_tracks(const struct profile *profile, const struct track *const *tracks,
                           size_t count, const struct scan *scan);

/* Some of a scan's blocks: those born in a span of the run, and perhaps only the lost ones. */
struct kept_choice {
    const struct scan *scan; /* NULL for each process's own */
    double from_ms, until_ms;
    bool lost_only;
};

struct kept kept_of_chosen(const struct profile *profile, const struct track *const *tracks,
                           size_t count, struct kept_choice choice);

/* Of a scan's whole heap, or of a fleet's finding. PORTION_FREED has the bytes that were taken
 * back. */
struct kept kept_of_portions(const struct profile *profile, const portion_list *portions);

void kept_release(struct kept *kept);
#define AUTO_KEPT __attribute__((cleanup(kept_release)))

/* Whether a later free has shown that scans of this certainty are wrong to call its blocks lost. */
bool kept_is_taken_back(const struct track *track, bool certain);

/* For a sample that such a scan called lost, and that was freed in the latest epoch. */
void kept_take_back(const struct profile *profile, struct track *track, bool certain);

/*
 * Whether its blocks are a pool's chunks, by all scans. Whoever found the pool empty has then
 * allocated them, and need not be who keeps their pieces.
 */
bool kept_refills_pool(const struct track *track);

/* Adds to the list's like portion of the same time, or appends. Give them in order of birth. */
void kept_add(portion_list *portions, struct portion portion);

/* Forgets all but each process's last few scans. What was taken back stays so. */
void kept_thin(struct profile *profile);

/* Forgets what came after the profile's last tick. */
void kept_cut(struct profile *profile);
