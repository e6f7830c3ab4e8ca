#include "views/explain.h"

#include <math.h>

#include "base/units.h"
#include "views/names.h"

static void write_growth(FILE *out, const struct profile *profile, const char *what,
                         const struct growth *growth)
{
    if (growth->rule)
        fprintf(out, "       %s: %s (%s) from %s to %s, and %s at the end\n", what,
                name_rate(profile, growth->rate).text, name_range(profile, growth).text,
                name_time(profile, growth->from_ms).text, name_time(profile, growth->until_ms).text,
                name_rate(profile, growth->end_rate).text);
}

void explain_site(FILE *out, const struct analysis *analysis, const struct site *site)
{
    static const char *const rules[] = {[RULE_AGES] = "survivors",
                                        [RULE_LOST] = "lost",
                                        [RULE_FLOOR] = "steady rise",
                                        [RULE_COUNTS] = "counts"};
    static const char *const shapes[] = {"not judged", "rising", "levelling off", "level",
                                         "emptying"};
    const struct profile *profile = analysis->profile;
    const struct evidence *evidence = &site->evidence;
    fprintf(out, "     Reason: %s (%s).\n", site->reason->name, site->reason->text);
    if (site->process_count > 1)
        fputs("       in the process with the largest part:\n", out);
    write_growth(out, profile, rules[evidence->growth.rule], &evidence->growth);
    if (evidence->growth.rule != RULE_LOST)
        write_growth(out, profile, rules[RULE_LOST], &evidence->loss);
    write_growth(out, profile, "uneven rise", &evidence->uneven);
    write_growth(out, profile, "past leak", &evidence->past);
    fputs("       floor:", out);
    for (int point = 0; point < SERIES_POINTS; point++)
        fprintf(out, " %s,", say_bytes(evidence->floors[point]).text);
    fprintf(out, " %s, moved by %s\n", shapes[evidence->shape],
            name_rate(profile, evidence->drift).text);
    if (isfinite(evidence->ceiling) && site->shares.count)
        fprintf(out, "       a leak throughout: at most %s\n",
                name_rate(profile, evidence->ceiling).text);
    if (evidence->kept_rate > 0)
        fprintf(out, "       kept from every quarter: %s\n",
                name_rate(profile, evidence->kept_rate).text);
    if (evidence->block.bytes > 0)
        fprintf(out, "       one block of %s%s\n", say_bytes(evidence->block.bytes).text,
                evidence->block.is_new ? ", new since the warm-up" : "");
}
