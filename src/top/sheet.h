/* Every screen but the list of sites is a sheet: lines of text, made by a task from a scene. */
#pragma once

#include "top/paint.h"
#include "top/scene.h"
#include "top/topic.h"

struct line {
    char *text;
    enum style style;
    const struct place *place; /* or NULL */
    uint64_t id;               /* finds the line in the next sheet of its topic; 0 if nothing can */
    char *choice;              /* what picking it selects; NULL for everything */
    bool open;                 /* a call whose children are shown */
};

struct sheet {
    /* Given. */
    struct scene *scene; /* NULL only for the help */
    struct topic topic;
    int width;
    bool full_names;
    /* Made. */
    char *title;
    ARRAY(struct line) lines;
    uint32_t focus; /* where the cursor starts */
};

/* For a task. */
void sheet_make(struct sheet *sheet);

/* For the view's thread. It drops the scene, and accepts NULL. */
void sheet_free(struct sheet *sheet);

/* For the makers of sheets. The pointer lasts until the next line is added. */
struct line *sheet_add(struct sheet *sheet, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void sheet_make_tree(struct sheet *sheet);
void sheet_make_processes(struct sheet *sheet);
void sheet_make_threads(struct sheet *sheet);
void sheet_make_help(struct sheet *sheet);
