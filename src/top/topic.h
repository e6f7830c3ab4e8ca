/* What a screen is about. It names things by text, so that it outlives the scene it came from. */
#pragma once

#include "base/base.h"

enum topic_type {
    TOPIC_SITES,
    TOPIC_STACKS,
    TOPIC_SOURCE,
    TOPIC_CALLERS,
    TOPIC_CALLEES,
    TOPIC_PROCESSES,
    TOPIC_THREADS,
    TOPIC_REPORT,
    TOPIC_HELP,
    TOPIC_COUNT,
};

struct cursor {
    uint32_t at, first; /* the line that it is on, and the first one shown */
    int shift;          /* columns scrolled sideways */
    bool placed;        /* by a key, or once on its sheet's focus */
};

/* A call that was opened or closed by hand. */
struct fold {
    uint64_t call;
    bool open;
};

struct topic {
    enum topic_type type;
    unsigned serial; /* tells topics apart, and is never 0 */
    /* A row's key, a source file, or a function's place_key; for a tree of everything, NULL. */
    char *subject;
    bool is_finding;
    uint32_t line;
    ARRAY(struct fold) folds;
    struct cursor cursor;
};

struct topic topic_copy(const struct topic *topic);
void topic_release(struct topic *topic);

/* Keeps the cursor within `count` lines, and on the screen's `height` of them. */
void cursor_settle(struct cursor *cursor, uint32_t count, int height);
