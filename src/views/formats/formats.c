#include "views/formats/formats.h"

#include <math.h>

char *format_file_name(const char *path, const char *unknown)
{
    return safe_text(path && *path ? path : unknown, false);
}

int64_t format_weight(const struct analysis *analysis, enum ranking ranking, double weight)
{
    weight *= ranking == RANK_GROWTH ? name_rate_factor(analysis->profile) : 1;
    return (int64_t)fmax(fmin(round(weight), 0x1p62), -0x1p62);
}

struct phrase format_period(const struct profile *profile)
{
    struct phrase rate = name_rate(profile, 0), period;
    snprintf(period.text, sizeof period.text, "%s", strchr(rate.text, '/') + 1);
    return period;
}
