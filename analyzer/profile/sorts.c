#include "profile/sorts.h"

bool sort_is_label(const struct module *module)
{
    return equals(module->path, SORT_LABELS);
}

static bool has_label_at(const struct profile *profile, const struct track *track, uint32_t at)
{
    return sort_is_label(&profile->modules.items[profile->frames.items[track->frames[at]].module]);
}

uint32_t sort_depth(const struct profile *profile, const struct track *track)
{
    for (uint32_t at = 0; track->holder && at < track->depth; at++)
        if (has_label_at(profile, track, at))
            return at + 1;
    return track->depth;
}

enum sort sort_of_track(const struct profile *profile, const struct track *track)
{
    uint32_t depth = sort_depth(profile, track);
    if (!depth || !has_label_at(profile, track, depth - 1))
        return SORT_NONE;
    uint64_t offset = profile->frames.items[track->frames[depth - 1]].offset;
    return offset < SORT_COUNT ? (enum sort)offset : SORT_NONE;
}

bool sort_is_spare(const struct profile *profile, const struct track *track)
{
    enum sort sort = sort_of_track(profile, track);
    return sort == SORT_SPARE || sort == SORT_SWEPT || sort_awaits_finalizer(sort);
}

/*
 * A pile of thunks is mended where they are made, whatever records hang from them. A function
 * closure is the user's own lambda, where a thunk may be from a library's inlined code.
 */
int sort_rank(const struct profile *profile, const struct track *track, uint32_t position)
{
    if (position + 1 >= sort_depth(profile, track))
        return 0;
    enum sort sort = sort_of_track(profile, track);
    return sort == SORT_CONSTRUCTOR ? 1 : sort == SORT_THUNK ? 2 : 3;
}

uint64_t sort_key(const struct profile *profile, const struct track *track, enum sort_key by)
{
    /* Two holders may have one path, but their outermost frames differ. */
    if (by == BY_HOLDER)
        return track->frames[track->depth - 1];
    /* Where a sort has a third frame, that is the label, which follows from the first. */
    return (uint64_t)track->frames[0] << 32 | track->frames[sort_depth(profile, track) > 1];
}
