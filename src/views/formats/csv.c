/* One row for each site, as RFC 4180 has it. Columns may be added at the end, but never changed. */
#include <ctype.h>
#include <math.h>

#include "views/formats/formats.h"

struct sheet {
    FILE *out;
    const struct view_options *options;
};

/* Quotes do not stop a spreadsheet from running a formula, but a leading apostrophe does. */
static void text_cell(FILE *out, const char *text)
{
    AUTO_FREE char *safe = safe_text(text ?: "", false);
    char first = safe[strspn(safe, " ")];
    fputs(first && strchr("=+-@", first) ? ",\"'" : ",\"", out);
    write_escaped(out, safe, (escapes){['"'] = "\"\""});
    fputc('"', out);
}

static void number_cell(FILE *out, bool known, double number, int decimals)
{
    fputc(',', out);
    /* Adding zero turns -0 into 0. */
    if (known && isfinite(number))
        fprintf(out, "%.*f", decimals, decimals ? number : round(number) + 0.0);
}

static void write_place(const struct sheet *sheet, const struct analysis *analysis,
                        const struct site *site)
{
    const struct place *place = site_place(analysis, site);
    bool whole_function = sheet->options->inclusive && !verdict_is_finding(site->trend.verdict);
    uint32_t line = place && !whole_function ? place->symbol.line : 0;
    AUTO_FREE char *function = name_function(place, true);
    text_cell(sheet->out, function);
    text_cell(sheet->out, place ? place->symbol.file : NULL);
    number_cell(sheet->out, line, line, 0);
    text_cell(sheet->out, place ? place->module->path : NULL);
    text_cell(sheet->out, site->process->name);
    number_cell(sheet->out, site->process->pid, site->process->pid, 0);
    number_cell(sheet->out, true, site->process_count, 0);
}

/* A site that is `gone` is the baseline's, and has no figures in this run. */
static void write_row(const struct sheet *sheet, const struct analysis *analysis,
                      const struct site *site, bool gone)
{
    FILE *out = sheet->out;
    const struct growth *growth = &site->trend.growth;
    bool is_finding = verdict_is_finding(site->trend.verdict), grows = is_finding && !gone;
    double factor = name_rate_factor(analysis->profile);
    fprintf(out, "%s,%s", gone ? "" : name_verdict(site->trend.verdict), name_kind(site->kind));
    write_place(sheet, analysis, site);
    number_cell(out, grows, growth->rate * factor, 0);
    number_cell(out, grows, growth->low * factor, 0);
    number_cell(out, grows, growth->high * factor, 0);
    number_cell(out, grows, growth->blocks * factor, 2);
    number_cell(out, !is_finding, site->drift * factor, 0);
    const double sizes[] = {site->held, site->peak, site->allocated, site->change};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        number_cell(out, !gone, sizes[i], 0);
    number_cell(out, site->hosts.count, site->hosts.count, 0);
}

static void end_row(const struct sheet *sheet, const struct pairing *pairing)
{
    const struct analysis *baseline = sheet->options->baseline;
    if (baseline) {
        const struct site *before = pairing ? pairing->before : NULL;
        fprintf(sheet->out, ",%s", pairing ? name_change(pairing->change) : "");
        number_cell(sheet->out, before,
                    before ? before->trend.growth.rate * name_rate_factor(baseline->profile) : 0,
                    0);
    }
    fputc('\n', sheet->out);
}

static void write_header(const struct sheet *sheet, const struct profile *profile)
{
    struct phrase period =
        profile->timebase.unit ? format_period(profile) : (struct phrase){"minute"};
    for (char *letter = period.text; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? *letter : '_';
    fputs("verdict,kind,function,file,line,module,process,pid,processes", sheet->out);
    static const char *const rates[] = {"bytes", "low_bytes", "high_bytes", "blocks",
                                        "drift_bytes"};
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        fprintf(sheet->out, ",%s_per_%s", rates[i], period.text);
    fputs(",live_bytes,peak_bytes,allocated_bytes,change_bytes,hosts", sheet->out);
    if (sheet->options->baseline)
        fprintf(sheet->out, ",change,baseline_bytes_per_%s", period.text);
    fputc('\n', sheet->out);
}

void csv_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    struct sheet sheet = {out, options};
    AUTO_FREE pairing_list pairings = {0};
    if (options->baseline)
        pairings = compare_findings(options->baseline, analysis);
    write_header(&sheet, analysis->profile);
    AUTO_FREE site_ranking order = view_rank(analysis, options->ranking, !options->inclusive);
    for (uint32_t i = 0; i < view_rows(options, order.count); i++) {
        const struct pairing *own = NULL;
        if (verdict_is_finding(order.items[i]->trend.verdict))
            FOR_EACH(pairing, pairings)
                own = pairing->after == order.items[i] ? pairing : own;
        write_row(&sheet, analysis, order.items[i], false);
        end_row(&sheet, own);
    }
    FOR_EACH(pairing, pairings) {
        if (pairing->after || analysis->outcome == OUTCOME_TOO_EARLY)
            continue;
        write_row(&sheet, options->baseline, pairing->before, true);
        end_row(&sheet, pairing);
    }
}
