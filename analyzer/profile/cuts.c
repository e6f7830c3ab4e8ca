#include "profile/cuts.h"

static const struct {
    const char *key, *text;
} cuts[CUT_COUNT] = {
    [CUT_DEPTH] = {"depth", "(cut: too deep)"},
    [CUT_NO_TABLES] = {"no-tables", "(cut: no unwind tables or frame pointer)"},
    [CUT_DAMAGED] = {"damaged", "(cut: unreadable frame)"},
};

uint32_t cut_frame(struct profile *profile, enum cut cut)
{
    uint32_t known = profile->frames.count;
    uint32_t number = profile_frame(profile, profile_module(profile, "[cut]", NULL, 0), cut);
    if (number == known) {
        profile_name_frame(profile, number, (struct symbol){profile_text(profile, cuts[cut].text)});
        profile->frames.items[number].roles = ROLE_PLUMBING | ROLE_START | ROLE_CUT;
    }
    return number;
}

const char *cut_key(const struct profile *profile, const struct track *track)
{
    const struct frame *last =
        track->depth ? &profile->frames.items[track->frames[track->depth - 1]] : NULL;
    return last && (last->roles & ROLE_CUT) && last->offset < CUT_COUNT ? cuts[last->offset].key
                                                                        : NULL;
}
