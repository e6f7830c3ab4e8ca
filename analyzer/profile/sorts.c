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
