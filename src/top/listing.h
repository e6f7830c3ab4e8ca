/* The list of sites: which rows of a scene are shown, in what order, and their columns. */
#pragma once

#include "top/scene.h"
#include "top/topic.h"

enum { LISTING_MAX_FILTER = 256 };

struct listing {
    enum ranking ranking;
    char filter[LISTING_MAX_FILTER];
    const struct scene *scene;
    ARRAY(const struct row *) rows;
};

/*
 * Call when the scene, the ranking or the filter has changed, while the last scene still exists. A
 * cursor that a key has placed stays with its site.
 */
void listing_update(struct listing *listing, const struct scene *scene, struct cursor *cursor);

/* NULL if the list is empty. */
static inline const struct row *listing_row(const struct listing *listing,
                                            const struct cursor *cursor)
{
    return cursor->at < listing->rows.count ? listing->rows.items[cursor->at] : NULL;
}

/* The header at row `y`, and up to `height` sites below it. */
void listing_draw(const struct listing *listing, const struct cursor *cursor, bool full_names,
                  int y, int height);
