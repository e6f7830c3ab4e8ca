/*
 * The one model of a run: what the supervisor builds, a recording stores, and every command reads.
 *
 * Time is a list of ticks, in milliseconds since the run began. Tick 0 is at 0, and epoch e is the
 * time from tick e - 1 to tick e. Epoch 0 stands for whatever came before tracking did. A track is
 * one call stack in one process. Its sampled blocks are summed into cohorts by epoch of birth and
 * of death, so the ages of the live blocks can be had as they stood at any tick.
 */
#pragma once

#include "base/intern.h"
#include "profile/holder_path.h"

enum {
    PROFILE_MAX_TICKS = 60000,
    PROFILE_MAX_DEPTH = 256,
    PROFILE_MAX_INLINED = 64,
    PROFILE_MAX_THREADS = 1024, /* told apart in one process */
    PROFILE_MAX_LAPSES = 32,
    PROFILE_BUILD_ID_BYTES = 32,
    PROFILE_RUN_ID_BYTES = 16,
    EPOCH_NEVER = UINT16_MAX,
};

/* The values of these enums are stored in recordings. */
enum kind {
    KIND_MALLOC,
    KIND_MMAP,
    KIND_THREAD_STACK,
    KIND_POOL,
    KIND_GHC_HEAP,
    KIND_PYTHON,
    KIND_COUNT,
    /* No code allocates these, so only a finding has them, and never a track. */
    KIND_ALLOCATOR_FREE = KIND_COUNT,
    KIND_COPY_ON_WRITE,
    KIND_UNEXPLAINED,
};

/* Whether its blocks come from an allocator: they fill arenas, have an outflow, and are scanned. */
static inline bool kind_is_allocated(enum kind kind)
{
    return kind == KIND_MALLOC || kind == KIND_PYTHON;
}

/* Why a process's heap is out of sight. */
enum blind {
    BLIND_NOT,
    BLIND_UNKNOWN,
    BLIND_STATIC,
    BLIND_SETUID,
    BLIND_32_BIT,
    BLIND_OTHER_LIBC,
    BLIND_GO,
    BLIND_OWN_ALLOCATOR,
    BLIND_SIDE_DOORS,
    BLIND_SANDBOX,
    BLIND_DAMAGED,
    BLIND_HASKELL,
    BLIND_HASKELL_COLLECTOR,
    BLIND_UNKNOWN_ENTRY,
    BLIND_REDIRECTED,
    BLIND_NO_SEGMENT,
    BLIND_KERNEL,
    BLIND_OLD_LIBC,
    BLIND_FULL,
    BLIND_BUSY,
    BLIND_NO_ROOM,
    BLIND_HIDDEN,
    BLIND_NO_RSS,
    BLIND_PYTHON,
    BLIND_STRIPPED_ALLOCATOR,
    BLIND_INLINED_ALLOCATOR,
    BLIND_UNPATCHED_ALLOCATOR,
    BLIND_COUNT,
};

/* The language of a frame that a runtime has named. C, C++ and Rust count as native. */
enum language {
    LANGUAGE_NATIVE,
    LANGUAGE_PYTHON,
    LANGUAGE_HASKELL,
    LANGUAGE_GO,
    LANGUAGE_JAVA,
    LANGUAGE_JAVASCRIPT,
    LANGUAGE_COUNT,
};

/* What sort of code a frame is. The innermost that is neither of the first two heads a finding. */
enum role {
    ROLE_PLUMBING = 1 << 0,    /* an allocator, its wrapper by name, a runtime or a container */
    ROLE_SYSTEM = 1 << 1,      /* installed with the system or as a package: not the user's */
    ROLE_ENTRY = 1 << 2,       /* main, or what starts a thread */
    ROLE_INTERPRETER = 1 << 3, /* the loop that runs a script, whose own frames are not seen */
    ROLE_START = 1 << 4,       /* _start, which says nothing */
    ROLE_POOL = 1 << 5,        /* by its name, it hands out pieces of larger blocks */
    ROLE_CUT = 1 << 6,         /* no code, but the reason why its stack ends: see cuts.h */
    ROLE_SCRIPT = 1 << 7, /* the native code that it calls is a library, unless that has lines */
    ROLE_HEAP = 1 << 8,   /* a runtime's collected heap, or the collector's own records */
};

enum meter {
    METER_RESIDENT, /* anonymous resident memory, from the kernel */
    METER_HEAP,     /* estimated live bytes from malloc */
    METER_MAPPED,   /* resident bytes of tracked mappings and thread stacks */
    METER_ARENAS,   /* resident bytes of the allocator's own mappings, used or not */
    /*
     * Its part of what the kernel charges the run and cannot drop. Each page belongs to one
     * process: a page that a fork left shared to the parent, and shared memory to the oldest that
     * maps it.
     */
    METER_CHARGED,
    METER_SHARED, /* of METER_CHARGED: shared memory and huge pages */
    METER_COPIED, /* of METER_CHARGED: inherited at a fork, and since copied on write */
    METER_LAZY,   /* of METER_RESIDENT: given back by MADV_FREE, and so not charged */
    METER_COUNT,
};

struct module {
    const char *path;
    uint8_t build_id[PROFILE_BUILD_ID_BYTES];
    uint32_t build_id_size;
};

/* One function of a frame. What is not known is NULL or 0. */
struct symbol {
    const char *function, *file;
    uint32_t line;
};

struct frame {
    uint32_t module;
    uint32_t first_symbol, symbol_count; /* innermost first; all but the last were inlined */
    uint8_t language;
    uint16_t roles;           /* from a runtime; symbols/roles.h adds those that its names show */
    uint64_t offset;          /* of the return address */
    uint64_t function_offset; /* 0 if unknown */
};

/* A sum over samples, each of which stands for w bytes. */
struct mass {
    double bytes, squares; /* of w */
    double blocks, samples;
};

struct cohort {
    uint16_t birth, death; /* epochs; EPOCH_NEVER while alive */
    uint16_t thread;
    bool unsaved;
    float lifetime_ms; /* the longest; those in one cohort are within a factor of two */
    struct mass mass;
};

/* A track's extremes and traffic in one epoch. An epoch with no sampled event has none. */
struct level {
    uint32_t epoch;
    float low, high;
    float blocks, samples; /* allocated */
    double bytes;
};

struct gauge {
    uint32_t epoch;
    float paused_ms; /* within this epoch */
    bool uncounted;  /* in an import: the stacks were not counted at this tick */
    struct reading {
        double low, high, last;
    } meters[METER_COUNT];
};

/* Exact bytes of the blocks that were freed in one epoch, and whose birth no site had seen. */
struct outflow {
    uint32_t epoch;
    uint32_t size; /* of each block, rounded down by under a fifth */
    double bytes;
};

struct thread {
    int32_t tid; /* 0 for the threads that share a name, once there are too many */
    const char *name;
};

/* How a process ended. All zero if it runs, has called exec, or ended unobserved. */
struct ending {
    enum { ENDING_UNKNOWN, ENDING_EXIT, ENDING_SIGNAL, ENDING_COUNT } how; /* stored */
    uint8_t number;  /* the exit status, or the signal */
    bool oom_killed; /* its cgroup recorded a kill for want of memory */
};

/* Sampled blocks of which one scan found the same. profile/kept.h sums them. */
struct portion {
    uint64_t time_ms;  /* the scan's; or of the tick that saw the free */
    uint64_t birth_ms; /* within their epoch of birth; 0 if before tracking */
    double bytes;
    uint32_t samples;
    uint32_t path; /* 1 + its number in the profile, or 0 for none */
    /* Stored. PORTION_FREED has no blocks: it says that one which was called lost has been freed.
     */
    enum portion_state { PORTION_HELD, PORTION_LOST, PORTION_FREED, PORTION_STATE_COUNT } state;
    bool certain; /* as the scan is */
    bool is_pool; /* they are held, and handed out in pieces: many addresses in each are pointed to
                   */
};

typedef ARRAY(struct portion) portion_list;

/* One search of a process's memory for the pointers to its blocks. */
struct scan {
    uint64_t time_ms;  /* of the tick at which its results came */
    uint64_t began_ms; /* of the tick whose samples it examined */
    bool examined;
    bool certain;        /* it was of a frozen copy */
    const char *trouble; /* a clause that says why it is not one of those, or NULL */
    uint64_t pause_us;   /* the longest */
    uint64_t took_ms, cpu_ms, peak_bytes; /* the scanner's own */
    portion_list heap;                    /* of all blocks, sampled or not, if it was asked for */
};

struct process {
    int32_t pid, parent_pid;
    const char *name, *program;
    uint64_t start_ms, end_ms; /* end_ms is 0 while it runs */
    struct ending ending;
    enum blind blind;
    uint64_t memory_limit, memory_used; /* bytes, of its cgroup or machine; 0 if unknown */
    uint64_t samples_taken, samples_lost, spent_ns;
    double sample_interval; /* of an import that was sampled: the mean bytes between samples */
    ARRAY(struct thread) threads;
    ARRAY(struct gauge) gauges;
    bool attached;                  /* its heap meter lacks the blocks from before tracking began */
    bool counts_outflow;            /* since an attach, a fork or a pause */
    ARRAY(struct outflow) outflows; /* by epoch */
    ARRAY(struct scan) scans;
    ARRAY(struct track *) tracks;
    uint32_t index;
    struct process_saved {
        uint32_t threads, gauges, outflows, scans;
    } saved; /* how many of each the recording holds already */
};

struct track {
    struct process *process;
    ARRAY(struct cohort) alive; /* by birth, then thread */
    ARRAY(struct cohort) dead;
    ARRAY(struct level) levels; /* by epoch */
    portion_list portions;      /* by time */
    uint32_t forgotten;         /* up to this epoch only the survivors and the lifetimes are kept */
    struct track_saved {
        uint32_t alive, dead, levels, portions;
    } saved;
    bool unsaved;
    bool ageless;    /* made by a census: its cohorts only trace its series */
    uint32_t holder; /* 1 + the number of the path that holds all its blocks, or 0 */
    /* The key. A track without frames holds blocks that were inherited, or born in a pause. */
    uint32_t kind, depth;
    uint32_t frames[]; /* innermost first */
};

struct mark {
    uint64_t time_ms;
    const char *text;
};

/* Something that heaptrend itself failed to do, so that growth may have gone unseen. */
struct lapse {
    uint64_t first_ms, last_ms;
    const char *text; /* a sentence without its full stop */
};

/* What the ticks count. All zero is the wall clock. */
struct timebase {
    const char *unit; /* in the singular: "instruction", "dump", "CPU second" */
    double units_per_ms;
};

/* A file without a wall clock is laid out over this many of the ticks' milliseconds. */
#define TIMEBASE_SPAN_MS 600e3

struct profile {
    const char *source; /* the other profiler's format that it was read from, or NULL */
    struct timebase timebase;
    uint8_t run_id[PROFILE_RUN_ID_BYTES];
    uint64_t start_unix_ms;
    bool finished;
    bool awaits_end;          /* a supervisor is adding to it, and will mark its end */
    uint64_t brief_processes; /* too short-lived to be kept */
    ARRAY(uint64_t) ticks;
    ARRAY(struct module) modules; /* the first is generated code, and has an empty path */
    ARRAY(struct frame) frames;
    uint32_t named_frames; /* frames are named in order */
    bool renamed; /* one of those has been named anew, so a recording must be written again */
    ARRAY(struct symbol) symbols;
    ARRAY(struct process *) processes;
    ARRAY(struct track *) tracks;
    ARRAY(struct mark) marks;
    ARRAY(struct lapse) lapses; /* one for each text */
    ARRAY(struct holder_path) paths;
    struct intern texts, module_numbers, frame_numbers, path_numbers;
    struct index track_numbers; /* may lag behind `tracks` */
};

/* Of a profile or a process, with the memory of the next few on its way. `break` does not end it.
 */
#define FOR_EACH_TRACK(track, owner)                                                               \
    for (uint32_t track##_at = 0; track##_at < (owner)->tracks.count; track##_at++)                \
        for (struct track *track =                                                                 \
                 track_next((owner)->tracks.items, (owner)->tracks.count, track##_at);             \
             track; track = NULL)

PREFETCHER track_prefetch(const struct track *track)
{
    __builtin_prefetch(track);
    __builtin_prefetch(track->frames);
}

/* Its first bytes may straddle two lines. Fetching address 0 would walk the page tables in vain. */
PREFETCHER list_prefetch(const void *items, const void *otherwise)
{
    const char *start = items ?: otherwise;
    __builtin_prefetch(start);
    __builtin_prefetch(start + 48);
}

PREFETCHER track_prefetch_history(const struct track *track)
{
    list_prefetch(track->alive.items, track);
    list_prefetch(track->dead.items, track);
    list_prefetch(track->levels.items, track);
}

static inline struct track *track_next(struct track *const *tracks, uint32_t count, uint32_t at)
{
    if (at + 2 * PREFETCH_AHEAD < count) {
        track_prefetch(tracks[at + 2 * PREFETCH_AHEAD]);
        track_prefetch_history(tracks[at + PREFETCH_AHEAD]);
    }
    return tracks[at];
}

struct profile *profile_new(void);
void profile_free(struct profile *profile);
void profile_free_at(struct profile **profile);
#define AUTO_PROFILE __attribute__((cleanup(profile_free_at)))

const char *profile_text(struct profile *profile, const char *text);

/* These three find the object, or add it. */
uint32_t profile_module(struct profile *profile, const char *path, const uint8_t *build_id,
                        size_t build_id_size);
uint32_t profile_frame(struct profile *profile, uint32_t module, uint64_t offset);
struct track *profile_track(struct profile *profile, struct process *process, enum kind kind,
                            const uint32_t *frames, uint32_t depth);

/* Gives a frame this one name. Its texts must be the profile's. */
void profile_name_frame(struct profile *profile, uint32_t frame, struct symbol symbol);

/* Finds or adds a path, and numbers it as a portion does. Its texts must be the profile's. */
uint32_t profile_path(struct profile *profile, const struct holder_path *path);

/* Does not look for it first. A profile that has one stack twice must not be saved. */
struct track *profile_add_track(struct profile *profile, struct process *process, enum kind kind,
                                const uint32_t *frames, uint32_t depth);

/* Indexes what profile_add_track has added. Returns false if one of those repeats a stack. */
bool profile_index_tracks(struct profile *profile);

struct process *profile_add_process(struct profile *profile, struct process fields);

/* Adds the lapse, or widens the one that has its text. Once the list is full, the last widens. */
void profile_add_lapse(struct profile *profile, struct lapse lapse);

/* Removes, and frees, the processes and tracks that the predicates pick. Either may be NULL. */
void profile_remove(struct profile *profile, bool (*drop_process)(const struct process *, void *),
                    bool (*drop_track)(const struct track *, void *), void *context);

static inline uint32_t profile_last_tick(const struct profile *profile)
{
    return profile->ticks.count - 1;
}

/* The epoch that holds a moment; the last one for a moment beyond it. */
uint32_t profile_epoch_at(const struct profile *profile, uint64_t time_ms);
uint32_t profile_nearest_tick(const struct profile *profile, uint64_t time_ms);

/* The live cohort of this birth and thread, added empty if there is none. */
struct cohort *track_alive(struct track *track, uint32_t birth, uint32_t thread);

/* Adds to a cohort that died in the latest epoch, or starts one. */
void track_bury(struct track *track, struct cohort cohort);

/* This epoch's level, added with `live_bytes` as both extremes if there is none. */
struct level *track_level(struct track *track, uint32_t epoch, double live_bytes);

double track_live_bytes(const struct track *track);

/* Whether two dead cohorts may be summed, and if not which comes first. */
int cohort_compare(const void *one, const void *other);
void cohort_merge(struct cohort *into, const struct cohort *other);

static inline void mass_add(struct mass *sum, struct mass part, double factor)
{
    sum->bytes += part.bytes * factor;
    sum->squares += part.squares * factor;
    sum->blocks += part.blocks * factor;
    sum->samples += part.samples * factor;
}
