/*
 * The report in GitHub's Markdown, for a pull request or a ticket. Names go inside code spans and
 * blocks, where nothing becomes a tag, a link or a mention.
 */
#include "views/collected.h"
#include "views/formats/formats.h"
#include "views/remarks.h"

struct document {
    FILE *out;
    const struct analysis *analysis;
    const struct view_options *options;
};

/* Code ends at as many backticks as it began with, so it takes more than any run inside it. */
static char *fence_for(const char *text, size_t least)
{
    for (; (text = strchr(text, '`')); text += strspn(text, "`"))
        least = strspn(text, "`") < least ? least : strspn(text, "`") + 1;
    return memset(xcalloc(least + 1, 1), '`', least);
}

static void write_code(FILE *out, const char *text, bool in_table)
{
    AUTO_FREE char *fence = fence_for(text, 1);
    const char *padding = fence[1] ? " " : "";
    fprintf(out, "%s%s", fence, padding);
    write_escaped(out, text, (escapes){['|'] = in_table ? "\\|" : NULL});
    fprintf(out, "%s%s", padding, fence);
}

static void write_site(const struct document *document, const struct analysis *analysis,
                       const struct site *site, bool in_table)
{
    bool whole_function = document->options->inclusive && !verdict_is_finding(site->trend.verdict);
    AUTO_FREE char *name = (whole_function ? name_function : name_place)(
        site_place(analysis, site), document->options->full_names);
    write_code(document->out, name, in_table);
    if (site->kind != KIND_MALLOC)
        fprintf(document->out, " (%s)", name_kind(site->kind));
    fputs(in_table ? " |\n" : "\n", document->out);
}

/* The callers of the heaviest stack, or with --stacks every stack whole. */
static void write_stacks(FILE *out, const struct document *document, const struct site *site)
{
    const struct analysis *analysis = document->analysis;
    bool all = document->options->all_stacks;
    for (uint32_t i = 0; i < site->shares.count && (all || !i); i++) {
        struct path path;
        places_path(&analysis->places, site->shares.items[i].track, &path);
        if (all)
            fprintf(out, "     %s from\n",
                    name_rate(analysis->profile, site->shares.items[i].rate).text);
        for (uint32_t at = all ? 0 : site_position(analysis, site, &path); at < path.length; at++) {
            const struct place *place = place_at(&analysis->places, &path, at);
            AUTO_FREE char *name = name_place(place, document->options->full_names);
            fprintf(out, "     < %s\n", name);
            if (!all && (place->roles & ROLE_ENTRY))
                break;
        }
    }
}

/* The terminal report's sentences about a finding, or if `site` is NULL about the run. */
static void write_remarks(const struct document *document, const struct site *site)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = memory_open(&text, &size);
    if (site) {
        remarks_on_finding(out, document->analysis, site);
        const struct view_options *options = document->options;
        if (options->all_stacks ||
            !collected_write_parts(out, document->analysis, site, options->full_names)) {
            remarks_on_callers(out, document->analysis, site, options->full_names);
            write_stacks(out, document, site);
        }
    } else {
        remarks_headline(out, document->analysis);
        collected_write_opening(out, document->analysis);
        remarks_on_run(out, document->analysis, document->options);
    }
    memory_close(out);
    AUTO_FREE char *fence = fence_for(text, 3);
    fprintf(document->out, "\n%stext\n", fence);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && rest;)
        fprintf(document->out, "%s\n", line + (starts_with(line, "     ") ? 5 : 0));
    fprintf(document->out, "%s\n", fence);
}

static void end_table(const struct document *document, uint32_t count)
{
    if (view_rows(document->options, count) < count)
        fprintf(document->out, "\nAnd %u more; `--limit 0` shows all.\n",
                count - view_rows(document->options, count));
}

static void write_findings(const struct document *document)
{
    const struct analysis *analysis = document->analysis;
    fputs("\n| | Verdict | Rate | 95% range | Held | Site |\n|--:|---|--:|--:|--:|---|\n",
          document->out);
    for (uint32_t i = 0; i < view_rows(document->options, analysis->findings.count); i++) {
        const struct site *site = &analysis->findings.items[i];
        fprintf(
            document->out, "| %u | %s | %s | %s | %s | ", i + 1, name_verdict(site->trend.verdict),
            name_rate(analysis->profile, site->trend.growth.rate).text,
            name_range(analysis->profile, &site->trend.growth).text, say_bytes(site->held).text);
        write_site(document, analysis, site, true);
    }
    end_table(document, analysis->findings.count);
}

static struct phrase rate_of(const struct analysis *analysis, const struct site *site)
{
    return site ? name_rate(analysis->profile, view_growth(site)) : (struct phrase){""};
}

static void write_comparison(const struct document *document)
{
    const struct analysis *before = document->options->baseline, *after = document->analysis;
    AUTO_FREE pairing_list pairings = compare_findings(before, after);
    fputs("\nThe first run: ", document->out);
    remarks_verdict(document->out, before);
    fputs(pairings.count ? ".\n\n| Change | Before | After | Site |\n|---|--:|--:|---|\n" : ".\n",
          document->out);
    FOR_EACH(pairing, pairings) {
        fprintf(document->out, "| %s | %s | %s | ", name_pairing(pairing, after),
                rate_of(before, pairing->before).text, rate_of(after, pairing->after).text);
        if (pairing->after)
            write_site(document, after, pairing->after, true);
        else if (pairing->before)
            write_site(document, before, pairing->before, true);
    }
}

static void write_sites(const struct document *document)
{
    const struct view_options *options = document->options;
    AUTO_FREE site_ranking order =
        view_rank(document->analysis, options->ranking, !options->inclusive);
    fprintf(document->out,
            "\n### By %s\n\n| Verdict | Growth | %s | Peak | Allocated | %s |\n"
            "|---|--:|--:|--:|--:|---|\n",
            ranking_names[options->ranking], options->is_difference ? "Change" : "Live",
            options->inclusive ? "Function and its callees" : "Site");
    for (uint32_t i = 0; i < view_rows(document->options, order.count); i++) {
        const struct site *site = order.items[i];
        fprintf(document->out, "| %s | %s | %s | %s | %s | ", name_verdict(site->trend.verdict),
                rate_of(document->analysis, site).text,
                say_bytes(options->is_difference ? site->change : site->held).text,
                say_bytes(site->peak).text, say_bytes(site->allocated).text);
        write_site(document, document->analysis, site, true);
    }
    end_table(document, order.count);
}

void markdown_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    struct document document = {out, analysis, options};
    fputs("## heaptrend: ", out);
    remarks_verdict(out, analysis);
    fputc('\n', out);
    if (options->baseline)
        write_comparison(&document);
    if (analysis->findings.count)
        write_findings(&document);
    write_remarks(&document, NULL);
    for (uint32_t i = 0; i < view_rows(options, analysis->findings.count); i++) {
        fprintf(out, "\n### %u. ", i + 1);
        write_site(&document, analysis, &analysis->findings.items[i], false);
        write_remarks(&document, &analysis->findings.items[i]);
    }
    if (view_lists_sites(analysis, options))
        write_sites(&document);
    fputc('\n', out);
}
