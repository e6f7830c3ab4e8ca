/*
 * The state of the terminal view. One thread owns it, reads the keys and draws. Whatever takes time
 * in proportion to the recording is a task (task.h).
 */
#pragma once

#include "top/feed.h"
#include "top/listing.h"
#include "top/prompt.h"
#include "top/sheet.h"

/* Shows the latest sheet that was made for it, while the next is being made. */
struct pane {
    struct sheet *sheet;
    bool stale, busy;
};

struct top {
    const struct settings *settings;
    struct feed feed;
    struct scene *scene; /* NULL until the first reading */
    struct listing listing;
    ARRAY(struct topic) topics; /* the list of sites, and what was opened from it, in turn */
    struct topic excerpt;       /* the source under a stack's cursor */
    struct pane body, source;
    unsigned serials;
    bool full_names;
    int page_rows; /* in the part that scrolls, as last drawn */
    struct prompt prompt;
    char *message;    /* shown until the next key; or NULL */
    unsigned writing; /* files that are being written, for which quitting waits */
    bool quitting;
    int status;
};

/* The view itself, for terminal_run. */
int top_run(const void *settings);

void top_say(struct top *top, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Around the writing of a file. A failure that comes as the view ends is left on stderr. */
void top_writing(struct top *top, const char *path);
void top_wrote(struct top *top, bool succeeded, const char *message);

/* Takes over the caller's hold on the scene. */
void top_show(struct top *top, struct scene *scene);

/* Takes over the topic's subject. */
void top_open(struct top *top, struct topic topic);
void top_back(struct top *top);

/* The pane's sheet, if it is about this topic. */
static inline const struct sheet *pane_sheet(const struct pane *pane, const struct topic *topic)
{
    return pane->sheet && pane->sheet->topic.serial == topic->serial ? pane->sheet : NULL;
}

/* The line under the cursor of a sheet, or NULL. */
const struct line *top_line(const struct top *top);
