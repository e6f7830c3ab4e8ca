/* One reading of a run, with all that a key may need worked out beforehand. */
#pragma once

#include "files/study.h"
#include "top/chart.h"
#include "views/view.h"

struct row {
    const struct site *site;
    char *key;    /* finds the site in another scene */
    char *folded; /* its names in lower case, for the filter */
};

/* Once it is prepared, only `holders` changes, and only on the view's thread. */
struct scene {
    struct study study;
    char *headline;
    struct chart chart;
    ARRAY(struct row) rows;
    uint32_t *orders[RANK_COUNT]; /* of rows */
    unsigned holders;
    struct stack_set *stacks; /* see scene_stacks */
};

/* Empty, with one holder. Fill in its study, and prepare it. */
struct scene *scene_new(void);
void scene_prepare(struct scene *scene);
void scene_free(struct scene *scene);

/* For the view's thread. The last drop frees it in the background. Both accept NULL. */
struct scene *scene_hold(struct scene *scene);
void scene_drop(struct scene *scene);

/* The row with this key, by preference one that is or is not a finding; or NULL. */
const struct row *scene_find(const struct scene *scene, const char *key, bool is_finding);

/* Made at the first call, which is slow. Only one task at a time may call it. */
const struct stack_set *scene_stacks(struct scene *scene);

/* Changes ASCII letters to lower case, and returns the text. */
char *scene_fold(char *text);
