/*
 * The thresholds of the verdicts, each with its meaning. The letter says where it comes from:
 * (s) tuned in the simulation, (r) set by real programs, (p) a probability, (c) a convention.
 * Shares are of the window, unless the comment says otherwise.
 */
#pragma once

#define MINUTE_MS 60e3

/* The window. */
#define LEAST_FINDING_MS 4000.0    /* (s) the shortest in which growth is believed */
#define LEAST_CLEAN_MS 8000.0      /* (r) and its absence */
#define LEAST_TICKS 16             /* (s) */
#define LEAST_DUMPS 8              /* (s) in place of ticks, from another profiler */
#define GAP_SHARE (1. / 3)         /* (c) so long a time without a tick is a gap */
#define WARM_UP_SHARE (1. / 8)     /* (s) */
#define IDLE_TAIL_SHARE 0.3        /* (r) the most that is left out */
#define IDLE_PACE (1. / 16)        /* (r) of the usual pace of allocation */
#define SHUTDOWN_SHARE 0.25        /* (r) of its life, in which a process may be tearing down */
#define SHUTDOWN_MS 120e3          /* (c) service managers allow 90 seconds */
#define LEAST_LIFE_SHARE 0.25      /* (r) a process is judged once it has lived so long, */
#define ENOUGH_LIFE_MS 1200e3      /* (c) or for this long up to near the end */
#define SHORTEST_TRAILING_MS 120e3 /* (r) the last trailing window is 1/16 of the run, */
#define ENOUGH_TRAILING_MS 1200e3  /* (c) within these two */
#define PROVEN_LEAK_MS 600e3       /* (c) of piling up at one pace, for held blocks to be a leak */
#define ALARM_HOLD 1.5             /* (s) times its age at first sight, before it is spoken */

/* Size. The least growth that counts rises with the cube root of the window. */
#define LEAST_BYTES_IN_20_S 8000 /* (r) */
#define LEAST_LIMIT 1.5          /* (s) times that: the least that a clean run rules out */
#define LARGE_MULTIPLE 32        /* (r) of that: too much to be a runtime's creep */
#define PAGES_MULTIPLE 64        /* (r) for mappings, which runtimes size in large steps */

/* Ages. */
#define LEAST_SAMPLES 8          /* (s) of survivors */
#define LEAST_DOUBTED_SAMPLES 24 /* (s) if they are late, pooled, or on a stack that churns */
#define LEAST_POOLED_STEPS 20    /* (s) for a pool, in which a stack's one step counts once */
#define FREED_SHARE (1. / 32)    /* (s) of the survivors: what may be freed beyond a lifetime */
#define CHURN_LIFE (1. / 128)    /* (s) a shorter life says nothing of a stack's habits */
#define SHORTEST_LIFE (1. / 32)  /* (s) the range in which the longest life is looked for */
#define LONGEST_LIFE 0.42        /* (s) */
#define QUARTER_SHARE 0.05       /* (s) of the survivors, that each quarter must have */
#define LEAST_CENTRE 0.35        /* (s) of their births; a leak has 0.5, a filling cache less */
#define LEAST_POOLED_CENTRE 0.41 /* (s) */
#define LULL_PACE (1. / 8)       /* (s) of a leak's pace: it has not begun, or has stopped */
#define STOPPED_SHARE (1. / 6)   /* (r) a leak that has stopped for so long is past */
#define CHANGE_ERRORS 4          /* (s) by which a rate must differ to have changed, */
#define CHANGE_RATIO 1.5         /* (c) and by this factor */

/* Floors. Errors are those of the steps between the sixteenths. */
#define BLOCK_ERRORS 8              /* (s) */
#define RESIZE_ERRORS 12            /* (s) for a few blocks that grow */
#define PAGE_ERRORS 5               /* (r) for mappings, and counts that never fall */
#define LEAST_STEPS 5               /* (s) */
#define LEAST_BLOCKS 40             /* (s) a count that goes from 3 to 12 may well be chance */
#define LEAST_FLOOR_SAMPLES 32      /* (s) */
#define LEAST_UNFREED_SAMPLES 10    /* (s) in counts that never fall */
#define LEAST_FLOOR_CENTRE 0.43     /* (s) of the steps in time */
#define LEAST_LATE_PACE 0.54        /* (s) of the mean, in the last quarter */
#define DOUBLING_RATIO 1.4          /* (c) libraries grow a vector by 1.5 or 2 */
#define LEAST_DOUBLING_BYTES 128000 /* (r) the table of any small cache doubles as it fills */
#define LEAST_UNEVEN_STEPS 3        /* (r) of equal size, that an uneven rise must be worth */
#define UNEVEN_THIRD_SHARE 0.1      /* (s) of it, that its first and last third must have */
#define UNEVEN_FALL_SHARE 0.1       /* (s) and that its falls may come to */
#define UNEVEN_RISE_SHARE 0.25      /* (r) of the floor at the end, that the rise must be */
#define T_95 2.2                    /* (p) Student's t for twelve degrees of freedom */
#define Z_99 2.3                    /* (p) one-sided */
#define UNSAMPLED_99 4.6            /* (p) so many intervals leave no sample one time in 100 */

/* Sites. */
#define WRAPPER_SIZE_RATIO 1.3 /* (r) between two callers' blocks, that shows a wrapper */

/* Scans. */
#define LEAST_LOST_SAMPLES 5     /* (r) from three quarters of the time, the last among them */
#define LEAST_SCANNED_SHARE 0.25 /* (c) that must lie before the scan */
#define LOST_SHARE 0.5           /* (c) of a rate, that makes its finding a loss */
#define KEEPER_SHARE 0.5         /* (c) of a candidate's blocks, that makes a path its keeper */

/* The counts of a collected heap. */
#define COUNT_ERRORS 8      /* (s) by which a sort of closure must rise for a finding, */
#define COUNT_PART_ERRORS 4 /* (s) and to be a part of one, or in doubt */
#define OVERDUE_BYTES 8e6   /* (r) of C memory that waits for finalizers, to be a finding */

/* The ledger. */
#define TOTAL_RISE_SHARE 0.05    /* (r) of the total: it creeps a little in most programs */
#define LEAST_PART_BYTES 2e6     /* (r) of a rise that no site makes, to be a finding */
#define CAUSE_SHARE (1. / 3)     /* (r) of the total's rise, that one cause must make */
#define BORNE_OUT_SHARE 0.5      /* (r) of a rate, that the total must follow */
#define ALLOCATOR_ROOM 1.25      /* (r) times the heap's peak, with headers and spare room */
#define COLLECTOR_ROOM 3         /* (c) a copying collector's */
#define LARGE_BLOCK_BYTES 131072 /* (c) from which glibc may map a block outside its arenas */
#define SMALL_PAGE_BYTES 4096    /* (c) the smallest page */
#define SURGE_RATIO 1.5          /* (c) to all that went before, for a runaway, */
#define SURGE_BYTES 16e6         /* (c) and its least size */
#define UNSEEN_RATIO 1.5         /* (r) of a site's blocks to all memory, beyond sampling error */
#define OFFSET_SHARE 0.6         /* (r) of a gain, that older blocks' frees must cover */
#define OFFSET_ERRORS 2.5        /* (s) of a gain beyond those frees, for it to be net, */
#define OFFSET_SLACK 0.05        /* (r) and this share of the frees on top */

/* Doubt: a rise by so much of the heap, however uneven, bars "no leak". */
#define DOUBT_HEAP_SHARE 0.25     /* (r) */
#define DOUBT_COUNTED_SHARE 0.05  /* (r) in dumps, which are few and have no ages */
#define DOUBT_COUNTED_MULTIPLE 4  /* (s) of the least growth, in a collected heap of any size */
#define DOUBT_KEPT_SHARE (1. / 8) /* (r) of a site's own blocks, kept from every quarter */
