#pragma once

#include "profile/profile.h"

static inline double held_by_tracks(const struct profile *profile)
{
    double bytes = 0;
    FOR_EACH(track, profile->tracks)
        bytes += track_live_bytes(*track);
    return bytes;
}
