#include "runtime.h"

#include "../libc/bound.h"
#include "../modules.h"
#include "../tracker.h"
#include "frames.h"
#include "hooks.h"
#include "reuse.h"

static struct {
    _Atomic bool is_meeting; /* held while an interpreter is taken up, or hooked */
    _Atomic bool is_met, is_hooked;
    bool is_known;
    struct module_span span;
    bool lacks_python[SEGMENT_MODULES];
} self;

static void describe(void)
{
    struct segment *segment = load_acquire(&self.is_met) ? tracker_segment() : NULL;
    if (!segment)
        return;
    segment->python.layout = python.layout;
    segment->python.runtime = python.runtime;
    segment->python.type_type = python.type_type;
    store_release(&segment->python.state,
                  self.is_known ? SEGMENT_PYTHON_TRACKED : SEGMENT_PYTHON_UNKNOWN);
    atomic_fetch_or(&segment->runtimes, 1 << SEGMENT_RUNTIME_PYTHON);
}

static void introduce(void)
{
    /* Another thread may have held it at a fork. A store would cost most children a page. */
    if (load_relaxed(&self.is_meeting))
        store_release(&self.is_meeting, false);
    describe();
}

void python_give_up(void)
{
    self.is_known = false;
    describe();
}

static bool is_same(const struct module_span *span)
{
    return span->slot == self.span.slot && span->bias == self.span.bias;
}

/* A program may unload its libpython, and load it again elsewhere. */
static bool is_loaded(struct segment *segment)
{
    struct module_span span;
    return load_acquire(&self.is_met) && modules_find(segment, self.span.start, &span) &&
           is_same(&span);
}

static void take_up(const struct link_map *object, struct module_span span)
{
    store_relaxed(&self.is_hooked, false);
    python_hooks_reset();
    self.span = span;
    self.is_known = python_identify(object);
    if (self.is_known) {
        python_find_reused_types(object);
        python_hooks_ensure();
    }
    store_release(&self.is_hooked, self.is_known);
    store_release(&self.is_met, true);
}

static COLD void meet(struct segment *segment, uintptr_t address, struct module_span span)
{
    struct bound_object found;
    if (bound_object_at((const void *)address, &found) != 0 || !python_is_in(found.map)) {
        self.lacks_python[span.slot] = true;
        return;
    }
    UNNOTICED;
    if (atomic_exchange(&self.is_meeting, true))
        return;
    if (!is_loaded(segment))
        take_up(found.map, span);
    else if (!is_same(&span))
        self.is_known = false; /* of two interpreters, the second goes unseen */
    else if (load_relaxed(&self.is_hooked))
        python_hooks_ensure();
    describe();
    store_release(&self.is_meeting, false);
}

/* Returns whether this code is that of an interpreter which has been hooked. */
static bool consider(struct segment *segment, uintptr_t address)
{
    struct module_span span;
    if (!segment || !modules_find(segment, address, &span) || self.lacks_python[span.slot])
        return false;
    bool is_settled = load_acquire(&self.is_met) && is_same(&span) &&
                      (!load_relaxed(&self.is_hooked) || !python.allocator_name());
    if (!is_settled)
        meet(segment, address, span);
    return load_acquire(&self.is_hooked) && is_same(&span);
}

/* The first arena comes once Python has chosen its allocator, and before it has any object. */
static bool takes_mapping(uintptr_t start, uintptr_t end, const void *caller)
{
    if (!consider(tracker_segment(), (uintptr_t)caller) || !python_is_arena(end - start))
        return false;
    tracker_map(NULL, (struct region){.start = start, .end = end, .kind = SEGMENT_ARENA}, 1);
    return true;
}

static void continue_stack(struct segment *segment, const struct walk_end *end,
                           struct call_stack *stack)
{
    /* With PYTHONMALLOC=malloc there are no arenas, and the interpreter shows only as a caller. */
    uint32_t slot = stack->depth ? SEGMENT_FRAME_MODULE(stack->frames[0]) : SEGMENT_NO_MODULE;
    if (slot != SEGMENT_NO_MODULE && slot < SEGMENT_MODULES && !self.lacks_python[slot] &&
        !python_hooks_are_used())
        consider(segment, segment->modules[slot].start);
    if (python_frames_checked() == FRAMES_AS_EXPECTED &&
        (stack->kind == SEGMENT_PYTHON || is_loaded(segment)))
        python_splice(segment, self.span.slot, end, stack);
}

static void adopt(void)
{
    for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
        if (object->l_ld && python_is_in(object))
            consider(tracker_segment(), (uintptr_t)object->l_ld);
    describe();
}

const struct runtime python_row = {introduce, adopt, takes_mapping, continue_stack};
