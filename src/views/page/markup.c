#include "views/page/markup.h"

#include <assert.h>
#include <math.h>

const char *markup_until(FILE *out, const char *template, const char *slot)
{
    const char *at = strstr(template, slot);
    assert(at);
    fwrite(template, 1, (size_t)(at - template), out);
    return at + strlen(slot);
}

void markup_text(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"", *text)) {
            fprintf(out, "&#%d;", *text);
        } else if (starts_with(text, "\xef\xbf\xbe") || starts_with(text, "\xef\xbf\xbf")) {
            /* Valid UTF-8, but XML has no way to write these two. */
            fputs("\\xef\\xbf", out);
            fprintf(out, "\\x%02x", (unsigned char)*(text += 2));
        } else {
            fputc(*text, out);
        }
    }
}

bool markup_is_minor(const struct place *place)
{
    return !place || (place->roles & ROLE_PLUMBING) ||
           equals(place->symbol.function ?: "", "_start");
}

const char **markup_tones(const struct analysis *analysis, const struct stack_set *stacks)
{
    const char **tones = xcalloc(stacks->labels.count, sizeof *tones);
    for (uint32_t label = 0; label < stacks->labels.count; label++) {
        const struct place *place = stacks->labels.items[label];
        tones[label] = markup_is_minor(place)       ? "plumbing"
                       : place->roles & ROLE_SYSTEM ? "library"
                                                    : "own";
    }
    FOR_EACH(site, analysis->findings)
        if (site->shares.count && stack_set_label_of(stacks, site->place) != NO_LABEL)
            tones[stack_set_label_of(stacks, site->place)] = "culprit";
    return tones;
}

double markup_grown(const struct analysis *analysis, const struct site *finding)
{
    const struct growth *growth = &finding->trend.growth;
    double from_ms = fmax(growth->began_ms, (double)analysis->from_ms);
    double until_ms = growth->stopped_ms ?: (double)analysis->until_ms;
    return growth->rate * fmax(until_ms - from_ms, 0) / MINUTE_MS;
}

/* A snapshot that lands on a peak can make a leak's stack look as if it shrank. */
static bool peaks_drown_change(const struct analysis *analysis)
{
    double grown = 0, other = 0;
    FOR_EACH(site, analysis->findings) {
        grown += markup_grown(analysis, site);
        other += fabs(site->change - markup_grown(analysis, site));
    }
    FOR_EACH(site, analysis->sites)
        other += fabs(site->change);
    return analysis->findings.count && other > grown;
}

enum ranking markup_weight(const struct analysis *analysis, const struct view_options *options)
{
    return options->is_difference && !options->has_ranking && peaks_drown_change(analysis)
               ? RANK_GROWTH
               : view_weight(analysis, options);
}
