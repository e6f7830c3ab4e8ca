#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

struct unit {
    const char *names; /* each followed by a space */
    double scale;
};

static const struct unit times[] = {
    {"ms msec millisecond milliseconds ", 1},
    {"s sec secs second seconds ", 1e3},
    {"m min mins minute minutes ", 60e3},
    {"h hr hrs hour hours ", 3600e3},
    {"d day days ", 86400e3},
    {"w week weeks ", 604800e3},
    {NULL, 0},
};

static const struct unit sizes[] = {
    {"b byte bytes ", 1}, {"k kb ", 1e3},      {"m mb ", 1e6},      {"g gb ", 1e9}, {"t tb ", 1e12},
    {"ki kib ", 0x1p10},  {"mi mib ", 0x1p20}, {"gi gib ", 0x1p30}, {NULL, 0},
};

static const char *skip_space(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Plain decimals only, where strtod would also take "inf", "0x1d" and signs. */
static bool take_number(const char **text, double *number)
{
    const char *at = skip_space(*text);
    size_t length = strspn(at, "0123456789."), points = 0;
    for (size_t i = 0; i < length; i++)
        points += at[i] == '.';
    if (length == points || points > 1 || length > 20)
        return false;
    AUTO_FREE char *digits = xstrndup(at, length);
    *number = strtod(digits, NULL);
    *text = at + length;
    return true;
}

/* Returns the scale of the word that comes next, or 0. */
static double take_unit(const char **text, const struct unit *units)
{
    const char *at = skip_space(*text);
    size_t length = 0;
    while (isalpha((unsigned char)at[length]))
        length++;
    for (; length && units->names; units++) {
        for (const char *name = units->names; *name; name = strchr(name, ' ') + 1) {
            if (!strncasecmp(name, at, length) && name[length] == ' ') {
                *text = at + length;
                return units->scale;
            }
        }
    }
    return 0;
}

static bool take_clock(const char *at, double *ms)
{
    double hours, minutes, seconds;
    if (!take_number(&at, &hours) || *at++ != ':' || !take_number(&at, &minutes) || *at++ != ':' ||
        !take_number(&at, &seconds) || *skip_space(at))
        return false;
    *ms = ((hours * 60 + minutes) * 60 + seconds) * 1e3;
    return true;
}

static bool take_parts(const char *at, double *ms)
{
    *ms = 0;
    for (bool first = true; first || *skip_space(at); first = false) {
        double number, scale;
        if (!take_number(&at, &number))
            return false;
        scale = first && !*skip_space(at) ? 1e3 : take_unit(&at, times);
        if (!scale)
            return false;
        *ms += number * scale;
    }
    return true;
}

bool parse_duration_ms(const char *text, double *ms, struct error *error)
{
    if (!take_clock(text, ms) && !take_parts(text, ms))
        return fail(error, "\"%.60s\" is not a duration; write it like 90s, 1.5h or 1h30m", text);
    return *ms < 1e15 || fail(error, "\"%.60s\" is too long a duration", text);
}

bool parse_rate(const char *text, double *rate, struct error *error)
{
    const char *at = text;
    double amount = 0, periods = 1, period = 0;
    bool has_amount = take_number(&at, &amount);
    double size = take_unit(&at, sizes) ?: 1;
    at = skip_space(at);
    if (*at == '/' || !strncasecmp(at, "per ", 4)) {
        at += *at == '/' ? 1 : 4;
        if (!take_number(&at, &periods))
            periods = 1;
        period = periods * take_unit(&at, times);
    } else if (amount == 0) {
        period = 1;
    }
    if (!has_amount || !period || *skip_space(at))
        return fail(error, "\"%.60s\" is not a rate; write it like 5MB/min or 100kB/h", text);
    *rate = amount * size / period * 60e3;
    return true;
}

static double scale_of(double bytes, const char **unit)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    size_t step = 0;
    double scale = 1;
    for (; step + 1 < COUNT_OF(units) && fabs(bytes) >= 999.5 * scale; step++)
        scale *= 1000;
    *unit = units[step];
    return scale;
}

static int decimals_of(double value, double scale)
{
    return scale > 1 && fabs(value) < 9.95 * scale;
}

struct phrase say_bytes(double bytes)
{
    struct phrase phrase;
    const char *unit;
    double scale = scale_of(bytes, &unit);
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s", decimals_of(bytes, scale),
             fabs(bytes) < 0.5 ? 0 : bytes / scale, unit);
    return phrase;
}

struct phrase say_rate(double bytes_per_minute)
{
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.40s/min", say_bytes(bytes_per_minute).text);
    return phrase;
}

struct phrase say_range(double low, double middle, double high)
{
    struct phrase phrase;
    const char *unit;
    double scale = scale_of(middle, &unit);
    int decimals = decimals_of(middle, scale);
    snprintf(phrase.text, sizeof phrase.text, "%.*f-%.*f", decimals, low / scale, decimals,
             high / scale);
    return phrase;
}

struct phrase say_count(double count)
{
    struct phrase phrase = {""};
    char digits[24];
    bool small = count > 0 && count < 9.95 && count != floor(count);
    int length = snprintf(digits, sizeof digits, "%.*f", small, fmin(count, 1e18));
    for (int from = 0, to = 0; from < length; from++) {
        if (!small && from && (length - from) % 3 == 0)
            phrase.text[to++] = ',';
        phrase.text[to++] = digits[from];
    }
    return phrase;
}

struct phrase say_duration(double ms)
{
    static const struct {
        const char *name;
        double ms, up_to;
    } units[] = {{"s", 1e3, 119.5},
                 {"min", 60e3, 119.5},
                 {"h", 3600e3, 47.5},
                 {"days", 86400e3, 730},
                 {"years", 31557600e3, INFINITY}};
    size_t step = 0;
    while (step + 1 < COUNT_OF(units) && ms >= units[step].up_to * units[step].ms)
        step++;
    struct phrase phrase;
    double value = ms / units[step].ms;
    snprintf(phrase.text, sizeof phrase.text, "%.*f %s",
             value < 9.95 && fabs(value - round(value)) >= 0.05, value, units[step].name);
    return phrase;
}
