#include "top/screen.h"

#include "base/progress.h"
#include "top/keys.h"
#include "top/top.h"
#include "views/names.h"

enum { MAX_CHART_ROWS = 16, LEAST_ROWS_FOR_EXTRAS = 12 };

/* The rows that are yet to be given out. */
struct room {
    int y, height;
};

static int take_top(struct room *room, int rows)
{
    room->height -= rows;
    return (room->y += rows) - rows;
}

static int take_bottom(struct room *room, int rows)
{
    return room->y + (room->height -= rows);
}

static bool has_cursor(enum topic_type type)
{
    return type != TOPIC_SOURCE && type != TOPIC_REPORT && type != TOPIC_HELP;
}

static void draw_headline(const struct top *top, int y)
{
    static const enum style styles[] = {[OUTCOME_LEAK] = STYLE_LEAK,
                                        [OUTCOME_GROWING] = STYLE_GROWING,
                                        [OUTCOME_STEADY] = STYLE_STEADY,
                                        [OUTCOME_TOO_EARLY] = STYLE_STRONG};
    struct pen pen = {.y = y, .end = COLS};
    if (!top->scene) {
        AUTO_FREE char *name = safe_text(top->settings->operands[0], false);
        paint(&pen, "Reading ");
        paint(&pen, name);
        paint(&pen, "… ");
        paint(&pen, progress_say().text);
        return;
    }
    paint_right(&pen, STYLE_KEY, feed_state(&top->feed, &top->scene->study.analysis));
    pen.end -= pen.end < COLS;
    paint_as(&pen, styles[top->scene->study.analysis.outcome], top->scene->headline);
}

/* Whatever hides sites is named, so that a short list cannot pass for the whole. */
static void draw_limits(const struct top *top, struct room *room)
{
    const struct scope *wanted = &top->feed.wanted, *shown = &top->feed.shown;
    const char *const limits[][2] = {{"process", wanted->process},
                                     {"thread", wanted->thread},
                                     {"module", top->settings->module},
                                     {"function", top->settings->function},
                                     {"filter", *top->listing.filter ? top->listing.filter : NULL}};
    bool pending = !equals(wanted->process ?: "", shown->process ?: "") ||
                   !equals(wanted->thread ?: "", shown->thread ?: "");
    struct pen pen = {.y = room->y, .end = COLS};
    if (pending)
        paint_right(&pen, STYLE_FAINT, "reading…");
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (!limits[i][1])
            continue;
        AUTO_FREE char *value = safe_text(limits[i][1], false);
        paint(&pen, pen.x ? ", " : "Only ");
        paint(&pen, limits[i][0]);
        paint(&pen, " ");
        paint_as(&pen, STYLE_STRONG, value);
    }
    take_top(room, pen.x || pending);
}

/* The site in full, and the callers on its heaviest stack. */
static void draw_preview(const struct top *top, const struct site *site, int y)
{
    const struct analysis *analysis = &top->scene->study.analysis;
    struct pen pen = {.y = y, .x = 1, .end = COLS, .skip = top->topics.items[0].cursor.shift};
    AUTO_FREE char *name = name_place(site_place(analysis, site), top->full_names);
    paint_as(&pen, STYLE_STRONG, name);
    if (site->place == NO_PLACE)
        return;
    struct path path;
    places_path(&analysis->places, site->shares.items[0].track, &path);
    for (uint32_t at = site_position(analysis, site, &path);
         at < path.length && !(place_at(&analysis->places, &path, at)->roles & ROLE_ENTRY) &&
         pen.x < pen.end;) {
        at = path_skip(&analysis->places, &path, at + 1, ROLE_PLUMBING);
        if (at == path.length)
            break;
        AUTO_FREE char *caller =
            name_place(place_at(&analysis->places, &path, at), top->full_names);
        paint(&pen, " < ");
        paint(&pen, caller);
    }
}

static void draw_sites(struct top *top, struct room room)
{
    struct cursor *cursor = &top->topics.items[0].cursor;
    int chart_rows = (LINES + 1) * 2 / 5 - 1, preview = -1;
    take_top(&room, chart_draw(&top->scene->chart, room.y,
                               chart_rows < MAX_CHART_ROWS ? chart_rows : MAX_CHART_ROWS));
    if (LINES >= LEAST_ROWS_FOR_EXTRAS)
        preview = take_bottom(&room, 1);
    top->page_rows = room.height > 1 ? room.height - 1 : 0;
    cursor_settle(cursor, top->listing.rows.count, top->page_rows);
    listing_draw(&top->listing, cursor, top->full_names, room.y, top->page_rows);
    const struct row *row = listing_row(&top->listing, cursor);
    if (row && preview >= 0)
        draw_preview(top, row->site, preview);
    if (!row && top->page_rows)
        paint_as(&(struct pen){room.y + 1, 1, COLS}, STYLE_FAINT,
                 top->scene->rows.count ? "No site matches the filter."
                                        : "No site is known. Press r for the report.");
}

/* A sheet without a cursor scrolls, so there the cursor is the first line. */
static void draw_sheet(const struct sheet *sheet, struct cursor *cursor, struct room room,
                       bool counts)
{
    struct pen title = paint_row(take_top(&room, 1), STYLE_HEADER);
    title.x = 1;
    if (!sheet) {
        paint(&title, "Working…");
        return;
    }
    uint32_t count = sheet->lines.count, rows = room.height > 0 ? (uint32_t)room.height : 0;
    bool selects = has_cursor(sheet->topic.type);
    if (!selects) {
        uint32_t last_first = count > rows ? count - rows : 0;
        cursor->first = cursor->at = cursor->at < last_first ? cursor->at : last_first;
    }
    cursor_settle(cursor, count, room.height);
    if (counts && count > rows)
        paint_position(&title, selects ? cursor->at : cursor->first + rows - 1, count);
    paint(&title, sheet->title);
    for (uint32_t at = cursor->first; at < count && at < cursor->first + rows; at++) {
        struct pen pen = paint_item(take_top(&room, 1), selects && at == cursor->at);
        pen.skip = cursor->shift;
        paint_as(&pen, sheet->lines.items[at].style, sheet->lines.items[at].text);
    }
}

static void draw_topic(struct top *top, struct room room)
{
    struct topic *topic = &LAST(top->topics);
    const struct sheet *source = top->source.sheet;
    if (topic->type == TOPIC_STACKS && LINES >= LEAST_ROWS_FOR_EXTRAS) {
        int rows = room.height * 2 / 5 & ~1, y = take_bottom(&room, rows);
        uint32_t above = (uint32_t)rows / 2 - 1;
        if (source)
            draw_sheet(source,
                       &(struct cursor){source->focus > above ? source->focus - above : 0,
                                        .shift = topic->cursor.shift},
                       (struct room){y, rows}, false);
    }
    top->page_rows = room.height - 1;
    draw_sheet(pane_sheet(&top->body, topic), &topic->cursor, room, topic->type != TOPIC_SOURCE);
}

static void draw_prompt(const struct prompt *prompt, int y)
{
    struct pen pen = {.y = y, .end = COLS};
    AUTO_FREE char *text = safe_text(prompt->text, false);
    paint_as(&pen, prompt->warned ? STYLE_LEAK : STYLE_KEY,
             prompt->warned ? "It exists; Enter again replaces" : prompt->label);
    paint(&pen, ": ");
    pen.skip = paint_width(text) - (pen.end - pen.x - 2);
    paint_as(&pen, prompt->suggested ? STYLE_CURSOR : STYLE_PLAIN, text);
    move(y, pen.x);
}

/* A long message takes as many rows as it needs, since its end may be the part that matters. */
static void draw_message(const char *message, struct room *room)
{
    int rows = paint_width(message) / COLS + 1;
    rows = rows < LINES / 3 ? rows : LINES / 3 ?: 1;
    for (int y = take_bottom(room, rows), i = 0; i < rows; i++)
        paint_as(&(struct pen){y + i, 0, COLS + (i + 1 < rows), i * COLS}, STYLE_STRONG, message);
}

void screen_draw(struct top *top)
{
    struct room room = {0, LINES};
    erase();
    draw_headline(top, take_top(&room, 1));
    if (top->prompt.label)
        take_bottom(&room, 1);
    else
        keys_draw_bar(top, take_bottom(&room, 1));
    if (top->message)
        draw_message(top->message, &room);
    if (top->scene && LAST(top->topics).type != TOPIC_HELP)
        draw_limits(top, &room);
    if (room.height > 0 && LAST(top->topics).type != TOPIC_SITES)
        draw_topic(top, room);
    else if (room.height > 0 && top->scene)
        draw_sites(top, room);
    if (top->prompt.label)
        draw_prompt(&top->prompt, LINES - 1);
    curs_set(top->prompt.label != NULL);
    refresh();
}
