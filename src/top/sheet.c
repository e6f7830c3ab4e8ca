#include "top/sheet.h"

#include <stdarg.h>

#include "views/names.h"
#include "views/remarks.h"
#include "views/source.h"

enum { MAX_STACKS = 100, SOURCE_CONTEXT = 2000, REPORT_ROWS = 100, HANGING_COLUMNS = 3 };

struct line *sheet_add(struct sheet *sheet, enum style style, const char *format, ...)
{
    struct line line = {.style = style};
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line.text, format, arguments) < 0)
        out_of_memory();
    va_end(arguments);
    PUSH(sheet->lines, line);
    return &LAST(sheet->lines);
}

/* How many bytes of the text go on a line: up to the last space that fits, or else the first. */
static size_t wrap_at(char *text, int width)
{
    size_t taken = 0;
    do {
        size_t next = taken + strspn(text + taken, " ");
        next += strcspn(text + next, " ");
        char ending = text[next];
        text[next] = '\0';
        bool fits = paint_width(text) <= width;
        text[next] = ending;
        if (taken && !fits)
            break;
        taken = next;
    } while (text[taken]);
    return taken;
}

struct prose {
    FILE *out;
    char *text;
    size_t size;
};

static FILE *prose_begin(struct prose *prose)
{
    prose->out = memory_open(&prose->text, &prose->size);
    return prose->out;
}

/* Adds what was written, wrapped to the sheet's width. */
static void prose_end(struct prose *prose, struct sheet *sheet, bool keeps_indent)
{
    memory_close(prose->out);
    for (char *rest = prose->text; rest && *rest;) {
        char *line = strsep(&rest, "\n");
        int indent = keeps_indent ? (int)strspn(line, " ") : 0;
        int hanging = keeps_indent ? indent + HANGING_COLUMNS : 0;
        do {
            line += strspn(line, " ");
            size_t length = wrap_at(line, sheet->width - indent);
            sheet_add(sheet, STYLE_PLAIN, "%*s%.*s", indent, "", (int)length, line);
            line += length;
            indent = hanging;
        } while (*line);
    }
    free(prose->text);
}

/* The site's own line, or else another of its function. */
static uint32_t line_position(const struct analysis *analysis, const struct site *site,
                              const struct path *path)
{
    for (uint32_t at = 0; at < path->length; at++)
        if (path->places[at] == site->place)
            return at;
    return site->place == NO_PLACE ? 0 : site_position(analysis, site, path);
}

static void add_stack(struct sheet *sheet, const struct site *site, uint32_t number)
{
    const struct analysis *analysis = &sheet->scene->study.analysis;
    const struct share *share = &site->shares.items[number];
    sheet_add(sheet, STYLE_STRONG, "Stack %u of %s: %s%sholds %s", number + 1,
              say_count(site->shares.count).text,
              share->rate > 0 ? name_rate(analysis->profile, share->rate).text : "",
              share->rate > 0 ? ", " : "", say_bytes(share->bytes).text);
    struct path path;
    places_path(&analysis->places, share->track, &path);
    uint32_t position = line_position(analysis, site, &path);
    if (!number)
        sheet->focus = sheet->lines.count + (position < path.length ? position : 0);
    for (uint32_t at = 0; at < path.length; at++) {
        const struct place *place = place_at(&analysis->places, &path, at);
        AUTO_FREE char *name = name_place(place, sheet->full_names);
        enum style style = at == position                 ? STYLE_STRONG
                           : place->roles & ROLE_PLUMBING ? STYLE_FAINT
                                                          : STYLE_PLAIN;
        sheet_add(sheet, style, "  %s %s", at ? "<" : " ", name)->place = place;
    }
}

static void make_stacks(struct sheet *sheet)
{
    const struct analysis *analysis = &sheet->scene->study.analysis;
    const struct row *row = scene_find(sheet->scene, sheet->topic.subject, sheet->topic.is_finding);
    if (!row) {
        sheet->title = xstrdup("Stacks");
        sheet_add(sheet, STYLE_PLAIN, "This site is no longer in the list.");
        return;
    }
    const struct site *site = row->site;
    AUTO_FREE char *name = name_place(site_place(analysis, site), sheet->full_names);
    sheet->title = xasprintf("Stacks of %s (%s)", name, name_verdict(site->trend.verdict));
    struct prose prose;
    FILE *out = prose_begin(&prose);
    if (verdict_is_finding(site->trend.verdict))
        remarks_on_finding(out, analysis, site);
    else
        fprintf(out, "Holds %s, and peaks at %s. It has allocated %s.\n",
                say_bytes(site->held).text, say_bytes(site->peak).text,
                say_bytes(site->allocated).text);
    prose_end(&prose, sheet, false);
    for (uint32_t i = 0; i < site->shares.count && i < MAX_STACKS; i++)
        add_stack(sheet, site, i);
    if (site->shares.count > MAX_STACKS)
        sheet_add(sheet, STYLE_FAINT, "and %s smaller stacks, which the callers' tree includes",
                  say_count(site->shares.count - MAX_STACKS).text);
}

static void make_source(struct sheet *sheet)
{
    struct place place = {.symbol = {.file = sheet->topic.subject, .line = sheet->topic.line}};
    if (!place.symbol.file) {
        sheet->title = xstrdup("Source");
        sheet_add(sheet, STYLE_FAINT,
                  "No line is known for this frame. Build with -g, or give --debug-dir.");
        return;
    }
    AUTO_FREE char *file = safe_text(place.symbol.file, false);
    sheet->title = xasprintf("%s:%u", file, place.symbol.line);
    AUTO_SOURCE struct source source =
        source_read(&place, SOURCE_CONTEXT, sheet->scene->study.profile->start_unix_ms);
    if (source.state != SOURCE_FOUND)
        sheet_add(sheet, STYLE_FAINT, "This file %s.",
                  source.state == SOURCE_CHANGED ? "has changed since the run began"
                                                 : "cannot be read here");
    for (uint32_t i = 0; i < source.lines.count; i++) {
        bool is_focus = source.first + i == place.symbol.line;
        sheet->focus = is_focus ? i : sheet->focus;
        sheet_add(sheet, is_focus ? STYLE_GROWING : STYLE_PLAIN, "%c %5u  %s", is_focus ? '>' : ' ',
                  source.first + i, source.lines.items[i]);
    }
}

static void make_report(struct sheet *sheet)
{
    struct prose prose;
    sheet->title = xstrdup("Report");
    table_write(prose_begin(&prose), &sheet->scene->study.analysis,
                &(struct view_options){.limit = REPORT_ROWS, .full_names = sheet->full_names});
    prose_end(&prose, sheet, true);
}

void sheet_make(struct sheet *sheet)
{
    static void (*const makers[TOPIC_COUNT])(struct sheet *) = {
        [TOPIC_STACKS] = make_stacks,
        [TOPIC_SOURCE] = make_source,
        [TOPIC_CALLERS] = sheet_make_tree,
        [TOPIC_CALLEES] = sheet_make_tree,
        [TOPIC_PROCESSES] = sheet_make_processes,
        [TOPIC_THREADS] = sheet_make_threads,
        [TOPIC_REPORT] = make_report,
        [TOPIC_HELP] = sheet_make_help,
    };
    makers[sheet->topic.type](sheet);
}

void sheet_free(struct sheet *sheet)
{
    if (!sheet)
        return;
    FOR_EACH(line, sheet->lines) {
        free(line->text);
        free(line->choice);
    }
    free(sheet->lines.items);
    free(sheet->title);
    topic_release(&sheet->topic);
    scene_drop(sheet->scene);
    free(sheet);
}
