#include "top/top.h"

#include <stdarg.h>
#include <unistd.h>

#include "base/progress.h"
#include "status.h"
#include "top/keys.h"
#include "top/screen.h"
#include "top/task.h"
#include "top/terminal.h"
#include "views/notices.h"
#include "views/text.h"

/* A sheet that is ready within this time is shown with no blank screen before it. */
enum { SHEET_PATIENCE_MS = 8 };

void top_say(struct top *top, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    free(top->message);
    top->message = safe_text(text, false);
}

void top_writing(struct top *top, const char *path)
{
    top->writing++;
    top_say(top, "Writing %s…", path);
}

void top_wrote(struct top *top, bool succeeded, const char *message)
{
    top->writing--;
    top_say(top, "%s", message);
    if (!succeeded && top->quitting) {
        notice("%s", message);
        top->status = STATUS_ERROR;
    }
}

void top_show(struct top *top, struct scene *scene)
{
    struct scene *before = top->scene;
    top->scene = scene;
    listing_update(&top->listing, scene, &top->topics.items[0].cursor);
    scene_drop(before);
    top->body.stale = true;
}

void top_open(struct top *top, struct topic topic)
{
    topic.serial = ++top->serials;
    PUSH(top->topics, topic);
    top->body.stale = true;
}

static void clear_pane(struct pane *pane)
{
    sheet_free(pane->sheet);
    pane->sheet = NULL;
    pane->stale = true;
}

void top_back(struct top *top)
{
    topic_release(&top->topics.items[--top->topics.count]);
    clear_pane(&top->body);
    clear_pane(&top->source);
}

const struct line *top_line(const struct top *top)
{
    const struct sheet *sheet = pane_sheet(&top->body, &LAST(top->topics));
    uint32_t at = LAST(top->topics).cursor.at;
    return sheet && at < sheet->lines.count ? &sheet->lines.items[at] : NULL;
}

struct sheet_job {
    struct task task;
    struct pane *pane;
    struct sheet *sheet;
};

static void make_sheet(struct task *task)
{
    sheet_make(((struct sheet_job *)task)->sheet);
}

/* A new sheet's cursor starts on its focus, and a renewed one's stays with its line. */
static void place_cursor(struct top *top, const struct sheet *sheet)
{
    struct cursor *cursor = &LAST(top->topics).cursor;
    const struct line *before = top_line(top);
    if (!cursor->placed) {
        uint32_t above = (uint32_t)LINES / 3;
        *cursor =
            (struct cursor){sheet->focus, sheet->focus > above ? sheet->focus - above : 0, 0, true};
        if (sheet->topic.type == TOPIC_SOURCE)
            cursor->at = cursor->first;
    }
    for (uint32_t i = 0; before && before->id && i < sheet->lines.count; i++)
        if (sheet->lines.items[i].id == before->id)
            cursor->at = i;
}

static void show_sheet(struct task *task, struct top *top)
{
    struct sheet_job *job = (struct sheet_job *)task;
    job->pane->busy = false;
    if (job->pane == &top->body && job->sheet->topic.serial != LAST(top->topics).serial) {
        sheet_free(job->sheet);
        return;
    }
    if (job->pane == &top->body)
        place_cursor(top, job->sheet);
    sheet_free(job->pane->sheet);
    job->pane->sheet = job->sheet;
}

static void renew_pane(struct top *top, struct pane *pane, const struct topic *topic)
{
    if (!pane->stale || pane->busy || topic->type == TOPIC_SITES)
        return;
    struct sheet_job *job = xcalloc(1, sizeof *job);
    *job = (struct sheet_job){{make_sheet, show_sheet}, pane, xcalloc(1, sizeof *job->sheet)};
    *job->sheet =
        (struct sheet){scene_hold(top->scene), topic_copy(topic), COLS - 2, top->full_names};
    *pane = (struct pane){pane->sheet, .busy = true};
    task_start(&job->task);
}

static void follow_cursor_with_source(struct top *top)
{
    const struct line *line = top_line(top);
    const struct symbol *symbol = line && line->place ? &line->place->symbol : NULL;
    if (symbol && (!top->excerpt.serial || symbol->line != top->excerpt.line ||
                   !equals(symbol->file ?: "", top->excerpt.subject ?: ""))) {
        topic_release(&top->excerpt);
        top->excerpt =
            (struct topic){TOPIC_SOURCE, ++top->serials,
                           symbol->file ? xstrdup(symbol->file) : NULL, .line = symbol->line};
        top->source.stale = true;
    }
    if (symbol)
        renew_pane(top, &top->source, &top->excerpt);
}

static void renew_panes(struct top *top)
{
    renew_pane(top, &top->body, &LAST(top->topics));
    if (LAST(top->topics).type == TOPIC_STACKS)
        follow_cursor_with_source(top);
}

static void await_sheets(struct top *top)
{
    uint64_t deadline_ms = feed_now_ms() + SHEET_PATIENCE_MS;
    renew_panes(top);
    for (uint64_t now;
         (top->body.busy || top->source.busy) && (now = feed_now_ms()) < deadline_ms;) {
        poll(&(struct pollfd){tasks_descriptor(), POLLIN, 0}, 1, (int)(deadline_ms - now));
        tasks_collect(top);
        renew_panes(top);
    }
}

static void read_keys(struct top *top)
{
    for (int key; !top->quitting && (key = getch()) != ERR;) {
        unsigned serial = LAST(top->topics).serial;
        if (key == KEY_RESIZE) {
            top->body.stale = true;
            continue;
        }
        free(top->message);
        top->message = NULL;
        if (top->prompt.label)
            prompt_press(top, key);
        else
            keys_press(top, key);
        /* Keys that were typed ahead are meant for the screen that this one opened. */
        if (LAST(top->topics).serial != serial)
            await_sheets(top);
    }
}

int top_run(const void *settings)
{
    /* Tasks may still refer to it when this returns, and the process ends. */
    static struct top top;
    top.settings = settings;
    top.full_names = top.settings->full_names;
    struct error error;
    if (!tasks_open(&error)) {
        notice("%s", error.message);
        return STATUS_ERROR;
    }
    feed_init(&top.feed, settings);
    top_open(&top, (struct topic){TOPIC_SITES});
    /* Only a second signal gives up a file that is half written. */
    while (!top.quitting || (top.writing && terminal_end_requests() < 2)) {
        int rest_ms = feed_step(&top);
        await_sheets(&top);
        screen_draw(&top);
        struct pollfd waits[] = {{top.quitting ? -1 : STDIN_FILENO, POLLIN, 0},
                                 {tasks_descriptor(), POLLIN, 0}};
        terminal_wait(waits, COUNT_OF(waits), top.scene ? rest_ms : PROGRESS_PERIOD_MS);
        top.quitting |=
            terminal_end_requests() || (waits[0].revents & (POLLHUP | POLLERR | POLLNVAL));
        tasks_collect(&top);
        read_keys(&top);
    }
    return top.status;
}
