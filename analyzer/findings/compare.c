#include "findings/compare.h"

/* Two runs of one build differ by this much, however many samples they have. */
#define SAME_WITHIN 1.2

/* What a finding is known by in another build, in which lines and offsets have moved. */
struct identity {
    uint32_t place, holder; /* the latter is 0 unless a count has given all of it one */
};

static struct identity identity_of(struct intern *names, const struct analysis *analysis,
                                   const struct site *site)
{
    AUTO_FREE char *place = place_key(site_place(analysis, site));
    AUTO_FREE char *key = xasprintf("%u %s", site->kind, place);
    struct identity identity = {intern_number(names, key, strlen(key))};
    uint32_t holder = site->shares.count ? site->shares.items[0].track->holder : 0;
    if (!holder)
        return identity;
    struct holder_path path = analysis->profile->paths.items[holder - 1];
    for (uint32_t i = 0; i < path.count; i++)
        path.steps[i].line = 0;
    AUTO_FREE char *text = holder_path_text(&path);
    identity.holder = 1 + intern_number(names, text, strlen(text));
    return identity;
}

/* From 0, for none. A mend of one leak may change the way to another, or the type that heads it. */
enum { BEST_LIKENESS = 3 };

static int likeness(struct identity one, struct identity other)
{
    return 2 * (one.holder && one.holder == other.holder) + (one.place == other.place);
}

static enum change change_of(const struct growth *before, const struct growth *after)
{
    if (after->low > before->high && after->rate > before->rate * SAME_WITHIN)
        return CHANGE_FASTER;
    if (after->high < before->low && after->rate * SAME_WITHIN < before->rate)
        return CHANGE_SLOWER;
    return CHANGE_SAME;
}

static int largest_rise_first(const void *one, const void *other)
{
    return ORDER(((const struct pairing *)other)->difference,
                 ((const struct pairing *)one)->difference);
}

pairing_list compare_findings(const struct analysis *before, const struct analysis *after)
{
    AUTO_INTERN struct intern names = {0};
    AUTO_FREE ARRAY(struct identity) old = {0};
    AUTO_FREE ARRAY(struct identity) new = {0};
    AUTO_FREE bool *matched = xcalloc(before->findings.count, sizeof *matched);
    pairing_list pairings = {0};
    FOR_EACH(site, before->findings)
        PUSH(old, identity_of(&names, before, site));
    FOR_EACH(site, after->findings) {
        PUSH(new, identity_of(&names, after, site));
        PUSH(pairings, (struct pairing){NULL, site, CHANGE_NEW, site->trend.growth.rate});
    }

    /* Both lists run fastest first, so two leaks in one function pair off in that order. */
    for (int wanted = BEST_LIKENESS; wanted; wanted--) {
        FOR_EACH(pairing, pairings) {
            for (uint32_t i = 0; i < old.count && !pairing->before; i++) {
                if (matched[i] ||
                    likeness(old.items[i], new.items[pairing - pairings.items]) != wanted)
                    continue;
                matched[i] = true;
                pairing->before = &before->findings.items[i];
                pairing->change =
                    change_of(&pairing->before->trend.growth, &pairing->after->trend.growth);
                pairing->difference -= pairing->before->trend.growth.rate;
            }
        }
    }
    for (uint32_t i = 0; i < before->findings.count; i++) {
        const struct site *site = &before->findings.items[i];
        if (!matched[i])
            PUSH(pairings, (struct pairing){site, NULL, CHANGE_GONE, -site->trend.growth.rate});
    }
    SORT(pairings, largest_rise_first);
    return pairings;
}
