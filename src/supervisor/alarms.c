#include "supervisor/alarms.h"

#include <math.h>

#include "views/names.h"

uint64_t alarms_period_ms(uint64_t age_ms)
{
    return (uint64_t)fmin(fmax((double)age_ms / 24, 500), 120e3);
}

static uint64_t hash_of(const struct track *track)
{
    return index_hash(track->frames, track->depth * sizeof *track->frames, track->kind);
}

/* What the running processes hold on the alarm's stack; or in all, if it has none. */
static double held_now(const struct alarm *alarm, const struct profile *profile)
{
    double bytes = 0;
    FOR_EACH(each, profile->processes) {
        if ((*each)->end_ms || !(*each)->gauges.count)
            continue;
        bytes += alarm->stack ? 0 : LAST((*each)->gauges).meters[METER_CHARGED].last;
        FOR_EACH_TRACK(track, *each)
            bytes +=
                track->alive.count && hash_of(track) == alarm->stack ? track_live_bytes(track) : 0;
    }
    return bytes;
}

static bool is_about(const struct alarm *alarm, const struct site *site, const char *key)
{
    FOR_EACH(share, site->shares)
        if (hash_of(share->track) == alarm->stack)
            return true;
    return equals(alarm->key, key);
}

static char *key_of(const struct analysis *analysis, const struct site *site)
{
    AUTO_FREE char *label = name_place(site_place(analysis, site), false);
    return xasprintf("%u %s %s", site->kind, site->process->program, label);
}

const struct alarm *alarms_confirmed(const struct alarms *alarms, const struct analysis *analysis,
                                     const struct site *site)
{
    AUTO_FREE char *key = key_of(analysis, site);
    FOR_EACH(alarm, alarms->all)
        if (alarm->confirmed && is_about(alarm, site, key))
            return alarm;
    return NULL;
}

/* Findings join as evidence comes in, so several alarms may be about this one. */
static void see(struct alarms *alarms, const struct analysis *analysis, const struct site *site)
{
    double now = (double)analysis->until_ms, age = now - site->trend.growth.began_ms;
    AUTO_FREE char *key = key_of(analysis, site);
    struct alarm *oldest = NULL;
    bool spoken = false;
    bool proven = site->trend.verdict == VERDICT_LEAK;
    FOR_EACH(alarm, alarms->all) {
        if (!is_about(alarm, site, key))
            continue;
        oldest = oldest ?: alarm;
        spoken |= alarm->confirmed && (alarm->proven || !proven);
        alarm->seen_ms = alarm->grew_ms = now;
        alarm->held = alarm->stack ? 0 : held_now(alarm, analysis->profile);
        alarm->rate = alarm->stack ? 0 : site->trend.growth.rate;
        FOR_EACH(share, site->shares) {
            bool is_its = hash_of(share->track) == alarm->stack && !share->track->process->end_ms;
            alarm->held += is_its ? share->bytes : 0;
            alarm->rate += is_its ? share->rate : 0;
        }
        /* A process that has ended has not levelled off; its finding only ages out of sight. */
        alarm->patience_ms = site->process->end_ms ? -1 : fmin(age / 8, 10 * MINUTE_MS);
    }
    if (spoken || site->trend.growth.stopped_ms || site->process->end_ms)
        return;
    if (!oldest) {
        PUSH(alarms->all,
             (struct alarm){.key = xstrdup(key),
                            .stack = site->shares.count ? hash_of(site->shares.items[0].track) : 0,
                            .confirm_ms = fmax(now + age * (ALARM_HOLD - 1), LEAST_CLEAN_MS),
                            .seen_ms = now});
        oldest = &LAST(alarms->all);
    }
    /* A loss is no guess that more time could correct. */
    if (now >= oldest->confirm_ms || site->reason->is_loss) {
        oldest->confirmed = true;
        oldest->proven = proven;
        free(oldest->label);
        oldest->label = name_place(site_place(analysis, site), false);
        alarms->confirmed(alarms->context, analysis, site);
    }
}

static void free_alarm(struct alarm *alarm)
{
    free(alarm->key);
    free(alarm->label);
}

/* A rule may lose sight of growth that goes on, as it does just after a gap. */
static bool still_grows(struct alarm *alarm, const struct analysis *analysis)
{
    FOR_EACH(site, analysis->sites)
        if (site->reason->offset && is_about(alarm, site, ""))
            return false;
    double held = held_now(alarm, analysis->profile), now = (double)analysis->until_ms;
    bool grew = held - alarm->held > alarm->rate * (now - alarm->grew_ms) / MINUTE_MS * LULL_PACE;
    alarm->held = held;
    alarm->grew_ms = now;
    return grew;
}

void alarms_update(struct alarms *alarms, const struct analysis *analysis)
{
    FOR_EACH(site, analysis->findings)
        see(alarms, analysis, site);
    uint32_t kept = 0;
    double now = (double)analysis->until_ms;
    FOR_EACH(alarm, alarms->all) {
        if (now <= alarm->seen_ms ||
            (alarm->confirmed && alarm->patience_ms >= 0 &&
             (now - alarm->grew_ms <= alarm->patience_ms || still_grows(alarm, analysis)))) {
            alarms->all.items[kept++] = *alarm;
            continue;
        }
        if (alarm->confirmed && alarm->patience_ms >= 0)
            alarms->withdrawn(alarms->context, alarm->label);
        free_alarm(alarm);
    }
    alarms->all.count = kept;
}

void alarms_release(struct alarms *alarms)
{
    FOR_EACH(alarm, alarms->all)
        free_alarm(alarm);
    free(alarms->all.items);
}
