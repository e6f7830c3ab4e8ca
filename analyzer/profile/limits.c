#include "profile/limits.h"

const char *limits_exceeded(struct amounts amounts)
{
    uint64_t *of = amounts.of;
    of[LIMIT_PROCESS_TICKS] = of[LIMIT_PROCESSES] * of[LIMIT_TICKS];
    of[LIMIT_TRACK_TICKS] = of[LIMIT_TRACKS] * of[LIMIT_TICKS];
    const char *fault = NULL;
    for (enum limit limit = 0; limit < LIMIT_COUNT && !fault; limit++)
        fault = limit_exceeded(limit, of[limit]);
    return fault;
}

const char *limits_exceeded_by(const struct profile *profile)
{
    return limits_exceeded((struct amounts){{[LIMIT_TICKS] = profile_last_tick(profile),
                                             [LIMIT_MODULES] = profile->modules.count - 1,
                                             [LIMIT_FRAMES] = profile->frames.count,
                                             [LIMIT_SYMBOLS] = profile->symbols.count,
                                             [LIMIT_TEXT_BYTES] = profile->texts.bytes,
                                             [LIMIT_PROCESSES] = profile->processes.count,
                                             [LIMIT_TRACKS] = profile->tracks.count}});
}
