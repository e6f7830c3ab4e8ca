#include "runtime.h"

#include <link.h>

#include "../modules.h"
#include "../tracker.h"
#include "census.h"
#include "peek.h"
#include "rest.h"
#include "stg.h"

#define LEAST_RESERVATION (64 * GHC_MEGABLOCK)

struct ghc_runtime ghc_runtime;

static struct {
    uintptr_t reserved_end;
    enum segment_ghc_state state;
    ghc_hook *own_hook; /* the program's */
    uint32_t span_count;
    struct module_span spans[SEGMENT_GHC_SPANS];
} self;

/* Those that the segment lacks, which after a fork is all of them. */
static void share_spans(struct segment *segment)
{
    for (uint32_t i = load_relaxed(&segment->ghc.span_count); i < self.span_count; i++) {
        struct module_span span = {0};
        modules_find(segment, self.spans[i].start, &span);
        segment->ghc.spans[i] = (struct segment_span){span.start, span.end, span.bias, span.slot};
        store_release(&segment->ghc.span_count, i + 1);
    }
}

bool ghc_share_module(uintptr_t address)
{
    for (const struct module_span *span = self.spans; span < self.spans + self.span_count; span++)
        if (address - span->start < span->end - span->start)
            return true;
    struct segment *segment = tracker_segment();
    if (self.span_count == SEGMENT_GHC_SPANS)
        tracker_overflow();
    if (!segment || self.span_count == SEGMENT_GHC_SPANS ||
        !modules_find(segment, address, &self.spans[self.span_count]))
        return false;
    self.span_count++;
    share_spans(segment);
    return true;
}

/* A forked child may never collect. */
static void introduce(void)
{
    struct segment *segment = self.reserved_end ? tracker_segment() : NULL;
    if (!segment)
        return;
    struct region heap = {.start = GHC_HEAP_START, .end = self.reserved_end, .kind = SEGMENT_ARENA};
    tracker_map(NULL, heap, 1);
    if (self.state) {
        segment->ghc.release = ghc_runtime.is.release;
        segment->ghc.threaded = ghc_runtime.is.threaded;
        segment->ghc.data_start = ghc_runtime.is.data_start;
        segment->ghc.data_end = ghc_runtime.is.data_end;
        share_spans(segment);
        store_release(&segment->ghc.state, self.state);
    }
    atomic_fetch_or(&segment->runtimes, 1U << SEGMENT_RUNTIME_GHC);
}

/* Every Haskell thread is stopped meanwhile. */
static void after_collection(const struct ghc_collection *collection)
{
    atomic_fetch_add(&ghc_runtime.collections, 1);
    struct segment *segment = self.state == SEGMENT_GHC_COUNTED ? tracker_segment() : NULL;
    if (segment && !census_after_collection(segment, collection)) {
        self.state = SEGMENT_GHC_COLLECTOR;
        introduce();
    }
    const struct ghc_generation *oldest = census_oldest();
    if (self.own_hook)
        self.own_hook(collection);
    else if (oldest)
        rest_consider(oldest, collection->generation == oldest->number);
}

static int share_loaded(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    (void)context;
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD)
            ghc_share_module(module->dlpi_addr + part->p_vaddr);
    return 0;
}

static COLD void recognise(uintptr_t reserved_end)
{
    SHIELDED;
    self.reserved_end = reserved_end;
    ghc_runtime.is = ghc_identify();
    if (ghc_runtime.is.hook) {
        dl_iterate_phdr(share_loaded, NULL);
        self.own_hook = *ghc_runtime.is.hook;
        self.state = SEGMENT_GHC_COUNTED;
    }
    introduce();
    /* After an attach, another thread may call it at once. */
    if (ghc_runtime.is.hook)
        __atomic_store_n(ghc_runtime.is.hook, after_collection, __ATOMIC_RELEASE);
}

/* The runtime commits and releases in ways that say nothing of any call site, so all is one arena.
 */
static bool takes_mapping(uintptr_t start, uintptr_t end, const void *caller)
{
    (void)caller;
    if (!self.reserved_end && start == GHC_HEAP_START && end - start >= LEAST_RESERVATION &&
        tracker_segment()) {
        recognise(end);
        return true;
    }
    bool commits = start >= GHC_HEAP_START && end <= self.reserved_end;
    if (commits && end > load_relaxed(&ghc_runtime.heap_end))
        store_relaxed(&ghc_runtime.heap_end, end);
    return commits;
}

static void adopt(void)
{
    uint64_t generations[GHC_MAX_GENERATIONS];
    if (!ghc_find_generations(peek, &(struct peeker){0}, generations))
        return;
    /* What has been committed once stays readable. */
    uintptr_t end = GHC_HEAP_START;
    while (ghc_in_heap(end) && is_readable(end))
        end += GHC_MEGABLOCK;
    store_relaxed(&ghc_runtime.heap_end, end);
    if (self.reserved_end)
        introduce();
    else
        recognise(GHC_HEAP_START + GHC_HEAP_BYTES);
}

const struct runtime ghc_row = {.introduce = introduce,
                                .adopt = adopt,
                                .takes_mapping = takes_mapping,
                                .continue_stack = stg_continue};
