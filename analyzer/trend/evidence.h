/* All that is measured of one history. docs/architecture.md outlines the rules. */
#pragma once

#include "trend/floors.h"

/* How the stacks of a history were picked, which decides what the rules ask of it. */
enum picked {
    PICKED_ALONE,  /* it is one stack or arena */
    PICKED_SUMMED, /* by their site; floors do not add up, so only ages count */
    PICKED_POOLED, /* for looking like leaks, so they also need more samples */
};

/* The growth that some rule establishes, in the whole window or else in a trailing one. */
struct growth evidence_growth(const struct history *history, enum picked picked);

/* Of the floor, in the second half of the window. */
enum shape { SHAPE_UNKNOWN, SHAPE_RISING, SHAPE_LEVELLING, SHAPE_PLATEAU, SHAPE_TRANSIENT };

/* One block that is most of what a history holds. Its spare room may be filling unseen. */
struct big_block {
    double bytes; /* 0 if there is none */
    bool is_new;  /* since the warm-up */
};

enum { SERIES_POINTS = 8 };

/* Rates are bytes a minute, and times are the timeline's. It is not changed once measured. */
struct evidence {
    enum nature nature;
    struct growth growth; /* that a rule has established */
    struct growth uneven; /* otherwise, a rise that is too uneven for that */
    struct growth past;   /* or a leak that has stopped */
    enum shape shape;
    double drift;     /* of its floor */
    double ceiling;   /* that a leak throughout the window cannot have exceeded */
    double kept_rate; /* by which every quarter left survivors, unless the floor is capped */
    struct big_block block;
    struct growth loss; /* of the blocks that scans find no pointer to */
    /* Bytes. `touched` is the least that its blocks need to be resident, a page of each at most. */
    double live, touched, peak, allocated, change, surge;
    double floors[SERIES_POINTS], piled[SERIES_POINTS]; /* through the window; see history_piled */
};

/* `growth` is what has been established of it, if any. Its surge is its rise from `surge_tick`. */
struct evidence evidence_of(const struct history *history, struct growth growth, struct growth loss,
                            uint32_t surge_tick);
