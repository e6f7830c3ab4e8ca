#include "supervisor/runtimes.h"

#include "supervisor/ghc/heap.h"
#include "supervisor/go/runtime.h"
#include "supervisor/jit/runtime.h"
#include "supervisor/python/runtime.h"

/* A runtime has shown itself by now, if it is going to. */
enum { PATIENCE_MS = 1000 };

static const struct runtime *const rows[SEGMENT_RUNTIMES] = {
    [SEGMENT_RUNTIME_GO] = &go_runtime,
    [SEGMENT_RUNTIME_JIT] = &jit_runtime,
    [SEGMENT_RUNTIME_GHC] = &ghc_runtime,
    [SEGMENT_RUNTIME_PYTHON] = &python_runtime,
};

static bool is_met(const struct segment *segment, size_t row)
{
    return segment && (atomic_load(&segment->runtimes) >> row & 1);
}

enum blind runtimes_tick(struct runtimes *runtimes, const struct runtime_host *host,
                         enum blind inspected, struct runtime_tick tick, struct gauge *gauge)
{
    bool has_waited = LAST(host->profile->ticks) >= host->process->start_ms + PATIENCE_MS;
    enum blind blind = BLIND_NOT;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        void **state = &runtimes->states[i];
        bool met = is_met(host->segment, i);
        if (met && !*state && rows[i]->start)
            *state = rows[i]->start(host);
        enum blind own = BLIND_NOT;
        if (*state)
            own = rows[i]->tick(*state, tick, gauge);
        else if (met || (has_waited && inspected == rows[i]->unseen))
            own = rows[i]->unseen;
        blind = blind ?: own;
    }
    return blind;
}

void runtimes_stop(struct runtimes *runtimes)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (runtimes->states[i])
            rows[i]->stop(runtimes->states[i]);
    *runtimes = (struct runtimes){0};
}

bool runtimes_find_idle(const struct target *target, const struct stop *stop)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i]->is_idle && rows[i]->is_idle(target, stop))
            return true;
    return false;
}

uint32_t runtime_heap_frame(struct profile *profile, enum language language, const char *name)
{
    uint32_t frame =
        profile_frame(profile, profile_module(profile, "[runtime]", NULL, 0), language);
    if (runtime_frame_is_unnamed(profile, frame)) {
        profile_name_frame(profile, frame, (struct symbol){profile_text(profile, name)});
        profile->frames.items[frame].language = (uint8_t)language;
        profile->frames.items[frame].roles = ROLE_SYSTEM | ROLE_HEAP;
    }
    return frame;
}

enum blind runtimes_suggested_by(const char *symbol)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i]->symbol && equals(rows[i]->symbol, symbol))
            return rows[i]->unseen;
    return BLIND_NOT;
}

bool runtimes_may_lift(enum blind inspected)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i]->symbol && rows[i]->unseen == inspected)
            return true;
    return false;
}

struct address_range runtimes_heap(const struct segment *segment)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i]->heap.end && is_met(segment, i))
            return rows[i]->heap;
    return (struct address_range){0};
}

bool runtimes_name_module(uint32_t slot)
{
    uint32_t row = slot - SEGMENT_RUNTIME_MODULE(0);
    return row < COUNT_OF(rows) && rows[row]->name_frame;
}

uint32_t runtimes_frame(struct profile *profile, const struct segment *segment, uint64_t frame)
{
    const struct runtime *row = rows[SEGMENT_FRAME_MODULE(frame) - SEGMENT_RUNTIME_MODULE(0)];
    return row->name_frame(profile, segment, SEGMENT_FRAME_OFFSET(frame));
}

const char *runtimes_heap_name(uint64_t address)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (address >= rows[i]->heap.start && address < rows[i]->heap.end)
            return rows[i]->heap_name;
    return NULL;
}

bool runtime_frame_is_unnamed(const struct profile *profile, uint32_t frame)
{
    return frame >= profile->named_frames && !profile->frames.items[frame].symbol_count;
}
