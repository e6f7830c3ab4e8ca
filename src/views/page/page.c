#include "views/page/page.h"

#include <math.h>

#include "views/page/assets.h"
#include "views/page/data.h"
#include "views/page/markup.h"
#include "views/remarks.h"

/* With the templates and the plain report, these keep the page under 5 MB, for mail. */
#define DATA_BYTES 4.7e6
#define SUMMARY_BYTES 1e6
#define SITES_BYTES 1.6e6

enum { FINDINGS_IN_DETAIL = 50, PLAIN_ROWS = 20, PLAIN_BYTES = 100000 };

/* Within a script element, only "<" can end the data, and JSON has it only inside strings. */
static escapes in_script = {['<'] = "\\u003c"};

/* Writes as many of `count` items as fit, or all with --limit 0. Returns the bytes that took. */
static double write_fitted(FILE *out, const struct material *material,
                           json_t *(*make)(const struct material *, uint32_t), uint32_t count,
                           double room)
{
    for (;;) {
        json_t *data = make(material, count);
        AUTO_FREE char *json = json_dumps(data, JSON_COMPACT | JSON_REAL_PRECISION(15));
        if (!json)
            out_of_memory();
        json_decref(data);
        AUTO_FREE char *text = NULL;
        size_t length;
        FILE *memory = memory_open(&text, &length);
        write_escaped(memory, json, in_script);
        memory_close(memory);
        double size = (double)length;
        if (size <= room || count <= 1 || !material->options->limit) {
            fputs(text, out);
            return size;
        }
        count = (uint32_t)fmax(count * fmax(room / size, 0) * 0.85, 1);
    }
}

static uint32_t at_most(uint32_t count, uint32_t most, const struct view_options *options)
{
    return options->limit && most < count ? most : count;
}

static void write_title(FILE *out, const struct analysis *analysis)
{
    AUTO_FREE char *subject = remarks_subject(analysis);
    remarks_verdict(out, analysis);
    if (subject) {
        fputs(" in ", out);
        markup_text(out, subject);
    }
}

static void write_plain(FILE *out, const struct analysis *analysis, struct view_options options)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *memory = memory_open(&text, &size);
    options.limit = PLAIN_ROWS;
    options.all_stacks = false;
    table_write(memory, analysis, &options);
    memory_close(memory);
    text_shorten(text, PLAIN_BYTES);
    markup_text(out, text);
}

void page_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    AUTO_STACK_SET struct stack_set stacks;
    stack_set_init(&stacks, analysis, options, (struct stack_options){.findings_apart = true});
    AUTO_CALLTREE struct calltree tree;
    calltree_init(&tree, &stacks, false, NO_LABEL, RANK_LIVE);
    uint32_t findings = analysis->findings.count, sites = findings + analysis->sites.count;
    const struct material material = {analysis, options, &stacks, &tree,
                                      at_most(findings, FINDINGS_IN_DETAIL, options)};
    double room = DATA_BYTES;

    const char *rest = markup_until(out, asset_page, "{{title}}");
    write_title(out, analysis);
    rest = markup_until(out, rest, "{{style}}");
    fputs(asset_style, out);
    rest = markup_until(out, rest, "{{plain}}");
    write_plain(out, analysis, *options);
    rest = markup_until(out, rest, "{{summary}}");
    room -= write_fitted(out, &material, data_summary, material.cards, SUMMARY_BYTES);
    rest = markup_until(out, rest, "{{sites}}");
    room -= write_fitted(out, &material, data_sites, view_rows(options, sites), SITES_BYTES);
    rest = markup_until(out, rest, "{{stacks}}");
    write_fitted(out, &material, data_stacks, at_most(stacks.all.count, 2 * PAGE_ROWS, options),
                 room);
    rest = markup_until(out, rest, "{{script}}");
    fputs(asset_script, out);
    fputs(rest, out);
}
