#include "supervisor/ghc/scan.h"

#include <ctype.h>
#include <time.h>

enum {
    MAX_CLOSURE_WORDS = 1 << 29,
    MAX_INDIRECTIONS = 16,
    THREAD_NEXT = 2,
    THREAD_FATE = 4, /* the word of what_next */
    CAF_CODE = 3,
    NAP_NS = 200000,
    LARGEST_SHARED = 255,
};

struct thread_state scan_thread_state(const struct image *image, const uint64_t *thread)
{
    static const char on_mvar[] = "blocked on an MVar", on_file[] = "waiting for a descriptor",
                      in_call[] = "in a foreign call";
    /* By why_blocked, from rts/Constants.h. */
    static const struct {
        const char *text;
        bool in_heap;
    } waits[] = {[1] = {on_mvar, true},
                 [2] = {"blocked on a thunk", true},
                 [3] = {on_file},
                 [4] = {on_file},
                 [5] = {"in threadDelay"},
                 [6] = {"blocked in STM", true},
                 [10] = {in_call},
                 [11] = {in_call},
                 [12] = {"blocked in throwTo", true},
                 [14] = {on_mvar, true}};
    /* All but the first count words from why_blocked's. */
    enum { KILLED = 3, ID = 2, BOUND = 4, CAPABILITY = 5 };
    const struct ghc_release *release = image->release;
    uint16_t reason;
    memcpy(&reason, (const char *)thread + release->thread_reason, sizeof reason);
    bool finished = (uint16_t)thread[THREAD_FATE] >= KILLED;
    size_t row = reason < COUNT_OF(waits) ? reason : 0;
    return (struct thread_state){
        .next = thread[THREAD_NEXT],
        .progress = {(uint32_t)thread[release->thread_reason / 8 + ID], thread[release->thread_words - 2]},
        .capability = thread[release->thread_reason / 8 + CAPABILITY],
        .wait = finished ? "that have finished" : waits[row].text ?: "that wait",
        .finished = finished,
        .is_bound = thread[release->thread_reason / 8 + BOUND],
        .running = !finished && !reason,
        .waits_in_heap = waits[row].in_heap,
    };
}

/* Appends `count` words to the targets. */
static bool take(struct ghc_scan *scan, uint64_t address, uint64_t count, uint32_t stamp)
{
    address_list *targets = &scan->targets;
    if (count > MAX_CLOSURE_WORDS - targets->count)
        return false;
    /* A length is believed only as far as there is memory behind it. */
    for (uint64_t part; count; count -= part, address += 8 * part) {
        part = (GHC_BLOCK - address % GHC_BLOCK) / 8;
        part = part < count ? part : count;
        const uint64_t *view = mirror_view(scan->mirror, address, stamp);
        if (!view)
            return false;
        for (uint64_t i = 0; i < part; i++)
            PUSH(*targets, view[i]);
    }
    return true;
}

static void take_statics(struct ghc_scan *scan, const struct shape *shape)
{
    if (shape->info.statics)
        PUSH(scan->targets, shape->code + (uint64_t)shape->info.statics);
}

/* A slot that the bitmap calls dead may hold a stale pointer, and so must not be followed. */
static bool take_frame(struct ghc_scan *scan, const struct shape *shape, const uint64_t *frame,
                       uint64_t words)
{
    uint64_t bitmap = shape->info.type == GHC_RET_FUN ? 0 : shape->info.bitmap >> 6;
    for (uint64_t i = 0; i + 1 < words; i++) {
        if (shape->info.type == GHC_RET_BIG && i % 64 == 0 &&
            !mirror_read(&scan->image->pid,
                         shape->code + (uint64_t)shape->info.bitmap_offset + 8 + i / 8, &bitmap, 8))
            return false;
        if (!(bitmap >> i % 64 & 1))
            PUSH(scan->targets, frame[1 + i]);
    }
    take_statics(scan, shape);
    return true;
}

/* Frames are read in one piece, and afresh. */
static bool take_frames(struct ghc_scan *scan, uint64_t sp, uint64_t end)
{
    enum { MAX_STACK_BYTES = 1 << 27 };
    if (end - sp > MAX_STACK_BYTES || sp % 8)
        return false;
    AUTO_FREE uint64_t *stack = xcalloc((end - sp) / 8 + 1, sizeof *stack);
    if (!mirror_read(&scan->image->pid, sp, stack, end - sp))
        return false;
    for (uint64_t at = 0, words; sp + 8 * at < end; at += words) {
        const struct shape *shape = image_shape(scan->image, stack[at]);
        words = shape ? ghc_frame_words(mirror_read, &scan->image->pid, sp + 8 * at, shape->code,
                                        &shape->info)
                      : 0;
        if (!words || sp + 8 * (at + words) > end || !take_frame(scan, shape, stack + at, words))
            return false;
        if (scan->shape.info.type == GHC_TSO && !scan->owner &&
            image_is_own(scan->image, shape->code))
            scan->owner = shape->code;
    }
    return true;
}

static bool take_stack(struct ghc_scan *scan, uint64_t stack, uint64_t *bytes)
{
    uint64_t head[GHC_STACK_POINTER + 1];
    const struct shape *shape = mirror_read(&scan->image->pid, stack, head, sizeof head)
                                    ? image_shape(scan->image, head[0])
                                    : NULL;
    if (!shape || shape->info.type != GHC_STACK)
        return false;
    uint64_t size = 8 * ghc_closure_words(scan->image->release, false, &shape->info, head);
    *bytes = size;
    return head[GHC_STACK_POINTER] - stack <= size &&
           take_frames(scan, head[GHC_STACK_POINTER], stack + size);
}

/* It is an array of bytes. A number at its end tells threads of one kind apart. */
static void take_label(struct ghc_scan *scan, const uint64_t *thread)
{
    enum { LABEL = 7 }; /* words from why_blocked's */
    const struct ghc_release *release = scan->image->release;
    uint64_t array = release->has_labels ? thread[release->thread_reason / 8 + LABEL] : 0,
             length = 0;
    if (!array || !mirror_read(&scan->image->pid, array + 8, &length, sizeof length) ||
        length >= sizeof scan->label ||
        !mirror_read(&scan->image->pid, array + 16, scan->label, length))
        length = 0;
    while (length && isdigit((unsigned char)scan->label[length - 1]))
        length--;
    scan->label[length] = '\0';
}

/* If a thread has run meanwhile, its allowance has changed. */
static bool take_thread_at_rest(struct ghc_scan *scan, uint64_t address)
{
    uint64_t before[SCAN_THREAD_WORDS], after[SCAN_THREAD_WORDS], size = scan->bytes;
    if (!mirror_read(&scan->image->pid, address, before, size))
        return false;
    struct thread_state state = scan_thread_state(scan->image, before);
    scan->wait = state.wait;
    take_label(scan, before);
    for (size_t i = THREAD_FATE + 1; i < size / 8; i++)
        if (ghc_in_heap(before[i]))
            PUSH(scan->targets, before[i]);
    if (state.finished) {
        uint32_t words = 0;
        mirror_read(&scan->image->pid, before[GHC_THREAD_STACK] + 8, &words, sizeof words);
        scan->stack_bytes = 8 * (3 + (uint64_t)words);
        return true;
    }
    return !state.running && take_stack(scan, before[GHC_THREAD_STACK], &scan->stack_bytes) &&
           mirror_read(&scan->image->pid, address, after, size) && !memcmp(before, after, size);
}

/* A server's threads each run for moments, so one that is running is worth a short wait. */
static bool take_thread(struct ghc_scan *scan, uint64_t address)
{
    scan->is_skipped = !(address == scan->main_thread ? scan->reads_main : scan->reads_threads);
    for (; !scan->is_skipped && !take_thread_at_rest(scan, address); scan->naps--) {
        if (!scan->naps)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        scan->targets.count = scan->owner = 0;
    }
    return true;
}

/* What a pointer leads to once evaluated thunks are passed by, or NULL. */
static const struct shape *resolve(struct ghc_scan *scan, uint64_t *pointer, uint32_t stamp)
{
    for (int hops = 0; hops < MAX_INDIRECTIONS; hops++) {
        uint64_t head[2];
        *pointer = GHC_UNTAG(*pointer);
        const struct shape *shape = mirror_copy(scan->mirror, *pointer, stamp, head, 2)
                                        ? image_shape(scan->image, head[0])
                                        : NULL;
        if (!shape || (shape->info.type != GHC_BLACKHOLE && shape->info.type != GHC_IND))
            return shape;
        stamp = mirror_page(scan->mirror, *pointer)->stamp;
        *pointer = head[1];
    }
    return NULL;
}

/* The collector selects the field if it can, and so lets go of the rest of the record. */
static bool take_selected(struct ghc_scan *scan, uint64_t record, uint32_t stamp)
{
    uint64_t evaluated = record;
    const struct shape *shape = resolve(scan, &evaluated, mirror_now(scan->mirror));
    if (!shape || shape->sort != GHC_SORT_CONSTRUCTOR ||
        scan->shape.info.selected >= shape->info.pointers) {
        PUSH(scan->targets, record);
        return true;
    }
    scan->bytes = 0;
    return take(scan, evaluated + 8 * (1 + scan->shape.info.selected), 1, stamp);
}

/* The arguments of an application are taken whole: the few that are no pointers lead nowhere. */
static bool take_mutable(struct ghc_scan *scan, uint64_t address, const uint64_t *head,
                         uint32_t stamp)
{
    const struct ghc_info *info = &scan->shape.info;
    uint64_t words = scan->bytes / 8;
    switch (info->type) {
    case GHC_BLACKHOLE:
    case GHC_IND:
    case GHC_IND_STATIC:
        /* A CAF keeps the code that it had before it was evaluated. */
        if (info->type == GHC_IND_STATIC && image_span(scan->image, head[CAF_CODE]))
            scan->owner = head[CAF_CODE];
        scan->bytes = 0;
        return take(scan, address + 8, 1, stamp);
    case GHC_THUNK_SELECTOR:
        return take_selected(scan, head[GHC_THUNK_PAYLOAD], stamp);
    case GHC_ARR_WORDS:
    case GHC_COMPACT_NFDATA:
        return true;
    case GHC_MUT_ARR_PTRS ... GHC_MUT_ARR_PTRS_FROZEN:
        return take(scan, address + 24, head[1], stamp);
    case GHC_SMALL_ARR_PTRS ... GHC_SMALL_ARR_PTRS_FROZEN:
    case GHC_AP ... GHC_PAP:
        return take(scan, address + 16, words - 2, stamp);
    case GHC_BCO:
        return take(scan, address + 8, 3, stamp);
    case GHC_AP_STACK:
        return take(scan, address + 24, 1, stamp) &&
               take_frames(scan, address + 32, address + scan->bytes);
    case GHC_CONTINUATION:
        return take_frames(scan, address + 32, address + scan->bytes);
    case GHC_TREC_CHUNK:
        return take(scan, address + 8, 1, stamp) && head[2] <= 16 &&
               take(scan, address + 24, head[2] * (words - 3) / 16, stamp);
    case GHC_TSO:
        return take_thread(scan, address);
    case GHC_STACK:
        return take_stack(scan, address, &scan->bytes);
    default:
        return scan->shape.sort < GHC_SORTS && take(scan, address + 8, info->pointers, stamp);
    }
}

bool scan_closure(struct ghc_scan *scan, uint64_t address, uint32_t stamp)
{
    uint64_t copy[GHC_HEAD_WORDS] = {0};
    const uint64_t *head = mirror_view(scan->mirror, address, stamp);
    const struct shape *shape = head ? image_shape(scan->image, *head) : NULL;
    scan->targets.count = 0;
    scan->address = address;
    scan->function = scan->owner = scan->string_bytes = 0;
    scan->is_skipped = false;
    scan->stamp = stamp;
    scan->shape = shape ? *shape : (struct shape){.sort = GHC_SORTS};
    if (!shape)
        return false;
    const struct ghc_info *info = &scan->shape.info;
    if (info->type > GHC_THUNK_STATIC) {
        mirror_copy(scan->mirror, address, stamp, copy, COUNT_OF(copy));
        uint64_t words = ghc_closure_words(scan->image->release, scan->image->threaded, info, copy);
        scan->bytes = 8 * words;
        scan->stamp = mirror_page(scan->mirror, address)->stamp;
        if (words > MAX_CLOSURE_WORDS * UINT64_C(64) || !take_mutable(scan, address, copy, stamp))
            return false;
        if (scan->bytes > GHC_BLOCK - address % GHC_BLOCK || info->type == GHC_TSO ||
            info->type == GHC_STACK)
            scan->stamp = mirror_now(scan->mirror);
    } else {
        scan->bytes = 8 * ghc_closure_words(scan->image->release, false, info, copy);
        if (shape->shared_when_small && address % GHC_BLOCK < GHC_BLOCK - 8 &&
            head[1] <= LARGEST_SHARED)
            scan->bytes = 0;
        uint64_t first = info->type >= GHC_THUNK ? GHC_THUNK_PAYLOAD : 1;
        if (!take(scan, address + 8 * first, info->pointers, stamp))
            return false;
        if (scan->shape.part->has_length)
            mirror_copy(scan->mirror, address + scan->bytes - 8, stamp, &scan->string_bytes, 1);
        if (info->type >= GHC_FUN)
            take_statics(scan, &scan->shape);
    }
    /* It is the first target in both a thunk and a partial application. */
    uint64_t pointer = ghc_function_word(info) ? scan->targets.items[0] : 0;
    shape = pointer ? resolve(scan, &pointer, scan->stamp) : NULL;
    scan->function = shape && ghc_is_function(shape->info.type) ? shape->code : 0;
    return true;
}
