#include "top/keys.h"

#include "base/units.h"
#include "top/top.h"

enum { SHIFT_COLUMNS = 8, MAX_SHIFT = 4096, MAX_TOPICS = 100 };

/* Where a key works. */
enum {
    ON_SITES = 1 << TOPIC_SITES,
    ON_STACKS = 1 << TOPIC_STACKS,
    ON_TREES = 1 << TOPIC_CALLERS | 1 << TOPIC_CALLEES,
    ON_PICKERS = 1 << TOPIC_PROCESSES | 1 << TOPIC_THREADS,
    ON_CODE = ON_SITES | ON_STACKS | ON_TREES,
    ON_ALL = (1 << TOPIC_COUNT) - 1,
    /* Also before the first reading has ended. */
    ALWAYS = ON_ALL | 1 << TOPIC_COUNT,
};

/* A row may hold pairs of keys. `second` says that one of the later of each pair was pressed. */
#define ACTION(name) static void name(struct top *top, bool second __attribute__((unused)))

/* Drawing keeps the cursor within the lines, but keys may come faster than that. */
static void move_by(struct top *top, int64_t lines)
{
    struct topic *topic = &LAST(top->topics);
    const struct sheet *sheet = pane_sheet(&top->body, topic);
    int64_t count = topic->type == TOPIC_SITES ? top->listing.rows.count
                    : sheet                    ? sheet->lines.count
                                               : 0;
    if (!count)
        return;
    int64_t at = topic->cursor.at + lines;
    topic->cursor.at = (uint32_t)(at < 0 ? 0 : at < count ? at : count - 1);
    /* At the head of the list of sites it stays at the head, where a new finding appears. */
    topic->cursor.placed = topic->cursor.at || topic->type != TOPIC_SITES;
}

ACTION(move_a_line)
{
    move_by(top, second ? 1 : -1);
}

ACTION(move_a_screen)
{
    move_by(top, second ? top->page_rows : -top->page_rows);
}

ACTION(move_to_end)
{
    move_by(top, second ? INT32_MAX : INT32_MIN);
}

ACTION(move_sideways)
{
    int *shift = &LAST(top->topics).cursor.shift;
    if (second ? *shift < MAX_SHIFT : *shift > 0)
        *shift += second ? SHIFT_COLUMNS : -SHIFT_COLUMNS;
}

/* Asking again for what is open changes nothing, so that Escape has not far to go. */
static void open_topic(struct top *top, enum topic_type type, const char *subject, uint32_t line)
{
    const struct topic *current = &LAST(top->topics);
    if (current->type == type && equals(current->subject ?: "", subject ?: ""))
        return;
    if (top->topics.count == MAX_TOPICS)
        top_back(top);
    top_open(top, (struct topic){type, .subject = subject ? xstrdup(subject) : NULL, .line = line});
}

static const struct row *current_row(const struct top *top)
{
    return listing_row(&top->listing, &top->topics.items[0].cursor);
}

static void toggle_fold(struct top *top, const struct line *line)
{
    struct topic *topic = &LAST(top->topics);
    top->body.stale = true;
    FOR_EACH(fold, topic->folds) {
        if (fold->call == line->id) {
            fold->open = !fold->open;
            return;
        }
    }
    PUSH(topic->folds, (struct fold){line->id, !line->open});
}

ACTION(open_line)
{
    enum topic_type type = LAST(top->topics).type;
    const struct line *line = top_line(top);
    if (type == TOPIC_SITES && current_row(top)) {
        open_topic(top, TOPIC_STACKS, current_row(top)->key, 0);
        LAST(top->topics).is_finding = verdict_is_finding(current_row(top)->site->trend.verdict);
        top->topics.items[0].cursor.placed = true;
    } else if (line && type == TOPIC_STACKS && line->place) {
        open_topic(top, TOPIC_SOURCE, line->place->symbol.file, line->place->symbol.line);
    } else if (line && (ON_TREES & 1 << type)) {
        toggle_fold(top, line);
    } else if (line && (ON_PICKERS & 1 << type)) {
        if (type == TOPIC_PROCESSES)
            feed_choose(&top->feed, line->choice, NULL);
        else
            feed_choose(&top->feed, top->feed.wanted.process, line->choice);
        top_back(top);
    }
}

ACTION(open_tree)
{
    const struct place *place = top_line(top) ? top_line(top)->place : NULL;
    if (LAST(top->topics).type == TOPIC_SITES && current_row(top))
        place = site_place(&top->scene->study.analysis, current_row(top)->site);
    AUTO_FREE char *key = place ? place_key(place) : NULL;
    if (key)
        open_topic(top, second ? TOPIC_CALLEES : TOPIC_CALLERS, key, 0);
    else
        top_say(top, "There is no function under the cursor");
}

ACTION(turn_tree)
{
    struct topic turned = topic_copy(&LAST(top->topics));
    turned.type = turned.type == TOPIC_CALLERS ? TOPIC_CALLEES : TOPIC_CALLERS;
    turned.cursor = (struct cursor){0};
    top_back(top);
    top_open(top, turned);
}

ACTION(open_whole_tree)
{
    open_topic(top, TOPIC_CALLEES, NULL, 0);
}

ACTION(sort_sites)
{
    top->listing.ranking = (top->listing.ranking + (second ? RANK_COUNT - 1 : 1)) % RANK_COUNT;
    top->topics.items[0].cursor.placed = false;
    listing_update(&top->listing, top->scene, &top->topics.items[0].cursor);
}

ACTION(filter_sites)
{
    prompt_for_filter(top);
}

ACTION(pick_process)
{
    open_topic(top, TOPIC_PROCESSES, top->feed.wanted.process, 0);
}

ACTION(pick_thread)
{
    open_topic(top, TOPIC_THREADS, top->feed.wanted.thread, 0);
}

ACTION(toggle_names)
{
    top->full_names = !top->full_names;
    top->body.stale = true;
}

ACTION(toggle_freeze)
{
    top->feed.frozen = !top->feed.frozen;
}

ACTION(open_report)
{
    open_topic(top, TOPIC_REPORT, NULL, 0);
}

ACTION(save_snapshot)
{
    prompt_for_snapshot(top);
}

ACTION(export_sites)
{
    prompt_for_export(top);
}

ACTION(open_help)
{
    open_topic(top, TOPIC_HELP, NULL, 0);
}

ACTION(redraw)
{
    (void)top;
    clearok(curscr, true);
}

ACTION(go_back)
{
    if (top->topics.count > 1) {
        top_back(top);
    } else if (*top->listing.filter) {
        *top->listing.filter = '\0';
        listing_update(&top->listing, top->scene, &top->topics.items[0].cursor);
    } else if (top->scene && (top->feed.wanted.thread || top->feed.wanted.process)) {
        feed_choose(&top->feed, top->feed.wanted.thread ? top->feed.wanted.process : NULL, NULL);
    }
}

ACTION(leave)
{
    if (top->topics.count > 1)
        top_back(top);
    else
        top->quitting = true;
}

static const struct binding {
    int keys[4];
    bool paired;
    unsigned topics;
    void (*act)(struct top *top, bool second);
    const char *help;
    const char *label; /* in the bar, where the order is the table's; or NULL */
    unsigned labelled; /* the topics whose bar has it */
} bindings[] = {
    {{'?', 'h', KEY_F(1)}, false, ALWAYS, open_help, "list the keys", "Help", ON_CODE},
    {{'q', KEY_F(10)},
     false,
     ALWAYS,
     leave,
     "go back, or quit from the list of sites",
     "Quit",
     ON_SITES},
    {{KEY_ESCAPE},
     false,
     ALWAYS,
     go_back,
     "go back, or drop the filter, the thread, the process",
     "Back",
     ON_ALL & ~ON_SITES},
    {{'\r'},
     false,
     ON_CODE | ON_PICKERS,
     open_line,
     "open a site's stacks, a frame's source or a call; pick",
     "Open",
     ON_CODE | ON_PICKERS},
    {{'c', 'C'},
     true,
     ON_CODE,
     open_tree,
     "show the callers, or callees, of this function",
     "Callers",
     ON_CODE},
    {{'\t'}, false, ON_TREES, turn_tree, "switch between callers and callees", "Switch", ON_TREES},
    {{'a'},
     false,
     ON_CODE,
     open_whole_tree,
     "show the call tree of everything",
     "All calls",
     ON_STACKS | ON_TREES},
    {{'s', 'S', KEY_F(6)},
     true,
     ON_SITES,
     sort_sites,
     "sort by the next, or previous, column",
     "Sort",
     ON_SITES},
    {{'/', KEY_F(4)},
     false,
     ON_SITES,
     filter_sites,
     "filter the sites by name, kind or verdict",
     "Filter",
     ON_SITES},
    {{'p'}, false, ON_CODE, pick_process, "pick a process", "Process", ON_SITES},
    {{'t'}, false, ON_CODE, pick_thread, "pick a thread", "Thread", ON_SITES},
    {{'w'},
     false,
     ON_ALL,
     save_snapshot,
     "save a snapshot of the run as it is shown",
     "Snapshot",
     ON_SITES},
    {{'e'},
     false,
     ON_ALL,
     export_sites,
     "export the sites, as they are filtered and sorted",
     "Export",
     ON_SITES},
    {{'r'},
     false,
     ON_ALL,
     open_report,
     "read the report: what is ruled out, and where RSS went",
     "Report",
     ON_SITES},
    {{' '},
     false,
     ON_ALL,
     toggle_freeze,
     "freeze the view, or let it follow the run again",
     "Freeze",
     ON_CODE},
    {{'n'},
     false,
     ON_ALL,
     toggle_names,
     "show templates and paths whole, or short",
     "Names",
     ON_CODE},
    {{KEY_UP, KEY_DOWN, 'k', 'j'}, true, ALWAYS, move_a_line, "move a line"},
    {{KEY_PPAGE, KEY_NPAGE}, true, ALWAYS, move_a_screen, "move a screen"},
    {{KEY_HOME, KEY_END, 'g', 'G'}, true, ALWAYS, move_to_end, "go to the first, or last, line"},
    {{KEY_LEFT, KEY_RIGHT}, true, ALWAYS, move_sideways, "scroll sideways"},
    {{CONTROL('L')}, false, ALWAYS, redraw, "draw the screen again"},
};

#define FOR_EACH_BINDING(binding)                                                                  \
    for (const struct binding *binding = bindings; binding < bindings + COUNT_OF(bindings);        \
         binding++)

static struct phrase name_key(int key)
{
    static const struct {
        int key;
        struct phrase name;
    } names[] = {{KEY_ESCAPE, {"Esc"}}, {'\r', {"Enter"}},      {'\t', {"Tab"}},
                 {' ', {"Space"}},      {KEY_UP, {"Up"}},       {KEY_DOWN, {"Down"}},
                 {KEY_LEFT, {"Left"}},  {KEY_RIGHT, {"Right"}}, {KEY_PPAGE, {"PgUp"}},
                 {KEY_NPAGE, {"PgDn"}}, {KEY_HOME, {"Home"}},   {KEY_END, {"End"}}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].key == key)
            return names[i].name;
    struct phrase name;
    if (key > KEY_F0)
        snprintf(name.text, sizeof name.text, "F%d", key - KEY_F0);
    else
        snprintf(name.text, sizeof name.text, key < ' ' ? "Ctrl-%c" : "%c",
                 key < ' ' ? key + '@' : key);
    return name;
}

static bool applies(const struct top *top, const struct binding *binding)
{
    return (binding->topics & 1U << LAST(top->topics).type) &&
           (top->scene || binding->topics == ALWAYS);
}

void keys_press(struct top *top, int key)
{
    key = key == '\n' || key == KEY_ENTER ? '\r' : key;
    FOR_EACH_BINDING(binding)
    for (size_t i = 0; i < COUNT_OF(binding->keys); i++)
        if (key && binding->keys[i] == key && applies(top, binding)) {
            binding->act(top, binding->paired && i % 2);
            return;
        }
}

void keys_draw_bar(const struct top *top, int y)
{
    struct pen pen = {.y = y, .end = COLS};
    FOR_EACH_BINDING(binding)
    {
        struct phrase key = name_key(binding->keys[0]);
        if (!(binding->labelled & 1U << LAST(top->topics).type) || !applies(top, binding))
            continue;
        if (pen.x + paint_width(key.text) + 1 + paint_width(binding->label) >= pen.end)
            break;
        paint_as(&pen, STYLE_KEY, key.text);
        pen.x++;
        paint(&pen, binding->label);
        pen.x += COLS > 100 ? 2 : 1;
    }
}

void sheet_make_help(struct sheet *sheet)
{
    sheet->title = xstrdup("Keys");
    FOR_EACH_BINDING(binding)
    {
        char names[COUNT_OF(binding->keys) * sizeof(struct phrase)] = "", *end = names;
        for (size_t i = 0; i < COUNT_OF(binding->keys) && binding->keys[i]; i++)
            end = stpcpy(stpcpy(end, i ? " " : ""), name_key(binding->keys[i]).text);
        sheet_add(sheet, STYLE_PLAIN, "%-14s %s", names, binding->help);
    }
}
