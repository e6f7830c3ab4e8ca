#include "views/formats/formats.h"

#include <math.h>

void write_escaped(FILE *out, const char *text, escapes table)
{
    for (const unsigned char *letter = (const unsigned char *)text; *letter; letter++) {
        if (*letter < 128 && table[*letter])
            fputs_unlocked(table[*letter], out);
        else
            putc_unlocked(*letter, out);
    }
}

void text_shorten(char *text, size_t bytes)
{
    if (strlen(text) <= bytes)
        return;
    size_t cut = bytes - strlen("...");
    while (cut && (text[cut] & 0xc0) == 0x80)
        cut--;
    memcpy(text + cut, "...", sizeof "...");
}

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
