#include "supervisor/alarms.h"

#include <math.h>

#include "views/names.h"

#define HOLD 1.5

uint64_t alarms_period_ms(uint64_t age_ms)
{
    return (uint64_t)fmin(fmax((double)age_ms / 24, 500), 120e3);
}

static uint64_t hash_of(const struct track *track)
{
    return index_hash(track->frames, track->depth * sizeof *track->frames, track->kind);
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
    bool confirmed = false;
    FOR_EACH(alarm, alarms->all) {
        if (!is_about(alarm, site, key))
            continue;
        oldest = oldest ?: alarm;
        confirmed |= alarm->confirmed;
        alarm->seen_ms = now;
        /* A process that has ended has not levelled off; its finding only ages out of sight. */
        alarm->patience_ms = site->process->end_ms ? -1 : fmin(age / 8, 10 * MINUTE_MS);
    }
    if (confirmed || site->trend.growth.stopped_ms || site->process->end_ms)
        return;
    if (!oldest) {
        PUSH(alarms->all,
             (struct alarm){.key = xstrdup(key),
                            .stack = hash_of(site->shares.items[0].track),
                            .confirm_ms = fmax(now + age * (HOLD - 1), TREND_LEAST_CLEAN_MS),
                            .seen_ms = now});
    } else if (now >= oldest->confirm_ms) {
        oldest->confirmed = true;
        oldest->label = name_place(site_place(analysis, site), false);
        alarms->confirmed(alarms->context, analysis, site);
    }
}

static void free_alarm(struct alarm *alarm)
{
    free(alarm->key);
    free(alarm->label);
}

void alarms_update(struct alarms *alarms, const struct analysis *analysis)
{
    FOR_EACH(site, analysis->findings)
        see(alarms, analysis, site);
    uint32_t kept = 0;
    FOR_EACH(alarm, alarms->all) {
        double absent_ms = (double)analysis->until_ms - alarm->seen_ms;
        if (absent_ms <= 0 || (alarm->confirmed && absent_ms <= alarm->patience_ms)) {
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
