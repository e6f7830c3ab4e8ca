#include "findings/compare.h"

/* Two runs of one build differ by this much, however many samples they have. */
#define SAME_WITHIN 1.2

static uint32_t number_of(struct intern *names, const struct analysis *analysis,
                          const struct site *site)
{
    AUTO_FREE char *place = place_key(site_place(analysis, site));
    AUTO_FREE char *key = xasprintf("%u %s", site->kind, place);
    return intern_number(names, key, strlen(key));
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
    AUTO_FREE uint32_t *name_of = xcalloc(before->findings.count, sizeof *name_of);
    AUTO_FREE bool *matched = xcalloc(before->findings.count, sizeof *matched);
    for (uint32_t i = 0; i < before->findings.count; i++)
        name_of[i] = number_of(&names, before, &before->findings.items[i]);

    /* Both lists run fastest first, so two leaks in one function pair off in that order. */
    pairing_list pairings = {0};
    FOR_EACH(site, after->findings) {
        struct pairing pairing = {NULL, site, CHANGE_NEW, site->trend.growth.rate};
        uint32_t name = number_of(&names, after, site);
        for (uint32_t i = 0; i < before->findings.count && !pairing.before; i++) {
            if (matched[i] || name_of[i] != name)
                continue;
            matched[i] = true;
            pairing.before = &before->findings.items[i];
            pairing.change = change_of(&pairing.before->trend.growth, &site->trend.growth);
            pairing.difference -= pairing.before->trend.growth.rate;
        }
        PUSH(pairings, pairing);
    }
    for (uint32_t i = 0; i < before->findings.count; i++) {
        const struct site *site = &before->findings.items[i];
        if (!matched[i])
            PUSH(pairings, (struct pairing){site, NULL, CHANGE_GONE, -site->trend.growth.rate});
    }
    SORT(pairings, largest_rise_first);
    return pairings;
}
