/* A line of input at the foot of the screen: the filter, or the name of a file to write. */
#pragma once

#include <limits.h>

#include "base/base.h"

struct top;

struct prompt {
    const char *label; /* NULL if none is open */
    char text[PATH_MAX];
    size_t room;
    bool suggested; /* the text is ours, and typing replaces it */
    bool warned;    /* that the file exists */
    void (*changed)(struct top *top, const char *text); /* at each edit; may be NULL */
    void (*write)(struct top *top, const char *path);   /* at Enter; may be NULL */
};

void prompt_for_filter(struct top *top);
void prompt_for_snapshot(struct top *top);
void prompt_for_export(struct top *top);

void prompt_press(struct top *top, int key);
