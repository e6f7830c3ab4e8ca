/*
 * GHC's .hp files: a header, and then "BEGIN_SAMPLE TIME", "BAND<tab>BYTES"..., "END_SAMPLE TIME".
 * The time is the mutator's CPU time, though the header calls it seconds.
 */
#include <ctype.h>
#include <math.h>

#include "formats/frames.h"
#include "formats/ghc.h"
#include "formats/readers.h"

struct reader {
    struct series *series;
    bool in_sample, has_addresses;
    struct intern bands;
    ARRAY(uint32_t) stacks; /* by band */
};

bool hp_begins(char *line)
{
    return starts_with(line, "JOB \"");
}

/* "(263)main.\.g/main/Main.C...": a number, and then cost centres from the innermost, cut short. */
static uint32_t parse_cost_centres(struct series *series, uint64_t number, char *labels)
{
    struct profile *profile = series->profile;
    uint32_t frames[PROFILE_MAX_DEPTH], depth = 0, module = frames_module(profile, NULL);
    while (labels && depth < COUNT_OF(frames)) {
        /* A label's first character may be an operator's slash. */
        char *label = labels, *slash = *label ? strchr(label + 1, '/') : NULL;
        labels = slash ? slash + 1 : NULL;
        if (slash)
            *slash = '\0';
        struct symbol symbol = {.function = ghc_explain(profile, label)};
        /* Labels that are cut short collide, so the number goes into the innermost frame. */
        frames[depth] = frames_named(profile, module, depth ? 0 : number + 1, &symbol, 1);
        depth++;
    }
    return series_stack(series, frames, depth);
}

static uint32_t stack_of(struct reader *reader, char *band)
{
    uint32_t known = intern_number(&reader->bands, band, strlen(band));
    if (known == reader->stacks.count) {
        uint64_t number;
        char *at = band;
        reader->has_addresses |= starts_with(band, "0x");
        uint32_t stack =
            scan_word(&at, "(") && scan_decimal(&at, &number) && scan_word(&at, ")") && *at
                ? parse_cost_centres(reader->series, number, at)
                : series_stand_in(reader->series, band);
        PUSH(reader->stacks, stack);
    }
    return reader->stacks.items[known];
}

static const char *read_band(struct reader *reader, char *line)
{
    char *end = line + strlen(line), *digits;
    while (end > line && isdigit((unsigned char)end[-1]))
        end--;
    for (digits = end; end > line && isblank((unsigned char)end[-1]);)
        end--;
    uint64_t bytes;
    if (end == line || end == digits || !scan_decimal(&digits, &bytes))
        return "a band is a name and a number of bytes";
    *end = '\0';
    if (reader->bands.count > SERIES_MAX_ITEMS)
        return "the limit is 10 million bands";
    return limit_exceeded(LIMIT_TEXT_BYTES, reader->bands.bytes)
               ?: series_add(reader->series, stack_of(reader, line),
                             (struct stock){.bytes = (double)bytes});
}

static const char *begin_sample(struct reader *reader, char *time)
{
    struct series *series = reader->series;
    /* Some releases follow the program's locale. */
    char *comma = strchr(time, ','), *end;
    if (comma)
        *comma = '.';
    double seconds = strtod(time, &end);
    if (end == time || *end || !(seconds >= 0 && seconds < 1e12))
        return "a sample's time is a number of seconds";
    series_discard(series);
    /* The last time sets the clock's scale, which a tiny one would make 0. */
    series->open.time = round(seconds * 1e9) / 1e9;
    reader->in_sample = true;
    return NULL;
}

static const char *read_line(void *context, char *line)
{
    static const char *const ignored[] = {"DATE ", "SAMPLE_UNIT ", "VALUE_UNIT ", "MARK ", NULL};
    struct reader *reader = context;
    if (scan_word(&line, "BEGIN_SAMPLE"))
        return reader->in_sample ? "the sample before has no END_SAMPLE"
                                 : begin_sample(reader, line);
    if (reader->in_sample && starts_with(line, "END_SAMPLE")) {
        reader->in_sample = false;
        ghc_close_sample(reader->series);
        return NULL;
    }
    if (reader->in_sample)
        return read_band(reader, line);
    if (!scan_word(&line, "JOB \""))
        return matches_any(starts_with, line, ignored) ? NULL : "expected BEGIN_SAMPLE";
    line[strcspn(line, "\"")] = '\0';
    series_set_command(reader->series, line);
    return limits_exceeded_by(reader->series->profile);
}

bool hp_read(struct series *series, struct input *input, struct error *error)
{
    struct reader reader = {.series = series};
    series->kind = KIND_GHC_HEAP;
    series->unit = "CPU second";
    bool read = input_read_lines(input, read_line, &reader, error);
    input->cut |= reader.in_sample;
    ghc_find_exit(series);
    if (reader.has_addresses)
        series_note(series,
                    "the names of -hi's addresses are only in the eventlog; run with -l too");
    intern_free(&reader.bands);
    free(reader.stacks.items);
    return read;
}
