#include "scan/web.h"

#include "scan/roots.h"

struct weaver {
    struct web *web;
    uint32_t header_bytes;
    const struct zone *zone;
    size_t disowned; /* the first such stretch that does not end below the word at hand */
    uint32_t block;  /* the one that the last edge lay in */
    struct stretch bounds;
};

static uint32_t edge_count(const struct web *web)
{
    return STORED(web->targets, uint32_t);
}

static bool add_edge(struct web *web, uint32_t target, enum edge_kind kind)
{
    uint32_t edge = edge_count(web);
    if (edge == UINT32_MAX)
        return effort_fail(&web->effort, "it has over four billion pointers");
    if ((edge % 4 == 0 && !store_add(&web->effort, &web->kinds, 1)) ||
        !store_add(&web->effort, &web->targets, sizeof target))
        return false;
    *web_target(web, edge) = target;
    web_set_kind(web, edge, kind);
    return true;
}

void web_add_root(struct web *web, uint32_t target, enum edge_kind kind, enum root_kind root,
                  uint32_t thread)
{
    uint32_t edge = edge_count(web);
    if (!add_edge(web, target, kind))
        return;
    size_t runs = STORED(web->roots, struct root_run);
    struct root_run *last = runs ? (struct root_run *)web->roots.items + runs - 1 : NULL;
    if (last && last->edges.end == edge && last->kind == root && last->thread == thread)
        last->edges.end++;
    else
        STORE_PUSH(&web->effort, web->roots, struct root_run,
                   (struct root_run){{edge, edge + 1}, root, thread});
}

/*
 * Where blocks touch, the end of a full vector or of a deque's buffer is the start of a stranger.
 * Such a pointer comes with two others, and all three lie within the block before or at its end.
 */
static bool is_past_the_end(const struct atlas *atlas, const uint64_t *words, size_t at,
                            size_t count)
{
    uint64_t end = words[at];
    if (at + 1 < count && words[at + 1] == end)
        at++;
    if (at < 2 || words[at - 1] > end || words[at - 2] > end)
        return false;
    uint64_t lowest = words[at - 1] < words[at - 2] ? words[at - 1] : words[at - 2];
    uint32_t before = lowest && lowest < end ? atlas_find(atlas, end - 8) : 0;
    return before && atlas_address(atlas, before) <= lowest;
}

static bool is_weak(const struct weaver *weaver, uint32_t target, const uint64_t *words, size_t at,
                    size_t count)
{
    const struct atlas *atlas = &weaver->web->atlas;
    uint64_t value = web_untagged(words[at]);
    if (value == atlas_address(atlas, target))
        return !weaver->header_bytes && is_past_the_end(atlas, words, at, count);
    /* A header begins in the last word of the block before it. */
    return weaver->header_bytes && value % 16 == 0 && !atlas_find(atlas, value + 8);
}

static bool is_disowned(struct weaver *weaver, uint64_t address)
{
    const struct store *store = &weaver->web->atlas.disowned;
    const struct stretch *all = store->items;
    size_t count = STORED(*store, struct stretch);
    while (weaver->disowned < count && all[weaver->disowned].end <= address)
        weaver->disowned++;
    return weaver->disowned < count && all[weaver->disowned].start <= address;
}

static bool may_dangle(const struct weaver *weaver, uint64_t source, uint64_t word)
{
    const struct web *web = weaver->web;
    /* Beyond their share of the memory, only holders' names are at stake. */
    if (web->effort.subject->frozen || word % 8 ||
        web->dangling.used >= web->effort.most_bytes / 16)
        return false;
    const struct mapping *mapping = subject_mapping(web->effort.subject, word);
    return (!mapping || mapping->path[0] != '/') &&
           (weaver->zone->kind != ROOT_MAPPING || atlas_find(&web->atlas, source));
}

static void note_piece(struct web *web, uint32_t target, uint64_t value)
{
    struct watch *watch =
        value == atlas_address(&web->atlas, target) ? NULL : web_watch(web, target);
    if (watch)
        watch->pieces |= UINT64_C(1) << (value * UINT64_C(0x9e3779b97f4a7c15) >> 58);
}

static void take_word(struct weaver *weaver, uint64_t source, const uint64_t *words, size_t at,
                      size_t count)
{
    struct web *web = weaver->web;
    struct atlas *atlas = &web->atlas;
    uint32_t target = atlas_find(atlas, web_untagged(words[at]));
    if (!target && !may_dangle(weaver, source, words[at]))
        return;
    if (source >= weaver->bounds.end) {
        weaver->block = atlas_find(atlas, source);
        if (weaver->block)
            weaver->bounds = atlas_bounds(atlas, weaver->block);
        else if (weaver->zone->dead || is_disowned(weaver, source))
            return;
    }
    enum edge_kind kind = EDGE_PLAIN;
    if (target)
        note_piece(web, target, web_untagged(words[at]));
    if (!target) {
        STORE_PUSH(&web->effort, web->dangling, struct dangling,
                   (struct dangling){words[at], edge_count(web)});
    } else if (target == weaver->block) {
        /* Short strings and empty lists point into their own blocks, and own nothing by it. */
        if (words[at] != weaver->bounds.start || source < weaver->bounds.start + 16)
            return;
        kind = EDGE_SELF;
    } else if (is_weak(weaver, target, words, at, count)) {
        kind = EDGE_WEAK;
    } else if (weaver->block &&
               atlas_has_size(atlas, target, weaver->bounds.end - weaver->bounds.start)) {
        kind = EDGE_LINK;
    }
    uint32_t place = atlas_place(atlas, source);
    if (!place)
        return;
    atlas_line(atlas, place)->pointers |= atlas_bit(place);
    if (weaver->block && kind == EDGE_PLAIN)
        atlas_line(atlas, target)->owned |= atlas_bit(target);
    if (weaver->block)
        add_edge(web, target, kind);
    else
        web_add_root(web, target, kind, weaver->zone->kind, weaver->zone->thread);
}

static void take_words(void *context, uint64_t address, const uint64_t *words, size_t count)
{
    enum { ROUND = 128 };
    struct weaver *weaver = context;
    const struct atlas *atlas = &weaver->web->atlas;
    bool frozen = atlas->effort->subject->frozen;
    /* The lines that a round's words lead to are all fetched at once. */
    for (size_t first = 0; first < count && !weaver->web->effort.failure; first += ROUND) {
        uint32_t likely[ROUND], found = 0;
        for (size_t at = first; at < count && at < first + ROUND; at++) {
            const struct atlas_slot *slot = atlas_slot(atlas, web_untagged(words[at]));
            if (!slot || (frozen && !(slot->sheet | slot->carried)))
                continue;
            atlas_prefetch(atlas, atlas_place_in(slot, words[at]));
            likely[found++] = at;
        }
        for (uint32_t i = 0; i < found; i++)
            take_word(weaver, address + 8 * likely[i], words, likely[i], count);
    }
}

static void take_loose(struct web *web, uint64_t word, enum edge_kind kind, enum root_kind root,
                       uint32_t thread)
{
    uint32_t target = atlas_find(&web->atlas, web_untagged(word));
    if (target)
        web_add_root(web, target, kind, root, thread);
}

/* In the middle of realloc, a thread may know a block that is full of pointers only by its header.
 */
static void take_header(struct web *web, uint64_t word, uint32_t header_bytes, uint32_t thread)
{
    if (header_bytes && atlas_size_at(&web->atlas, word + header_bytes))
        take_loose(web, word + header_bytes, EDGE_WEAK, ROOT_REGISTER, thread);
}

static void take_registers(struct web *web, uint32_t number, uint32_t header_bytes)
{
    enum { ALLOCATOR_FRAMES_BYTES = 512 };
    const struct subject_thread *thread = &web->effort.subject->threads.items[number];
    for (size_t i = 0; i < COUNT_OF(thread->registers); i++) {
        take_loose(web, thread->registers[i], EDGE_PLAIN, ROOT_REGISTER, number);
        take_header(web, thread->registers[i], header_bytes, number);
    }
    for (size_t i = 0; i < COUNT_OF(thread->vectors); i++)
        take_loose(web, thread->vectors[i], EDGE_WEAK, ROOT_REGISTER, number);
    for (uint64_t offset = 0; offset < ALLOCATOR_FRAMES_BYTES; offset += 8)
        take_header(web, effort_word(&web->effort, thread->stack_pointer + offset), header_bytes,
                    number);
}

void web_weave(struct web *web, uint32_t header_bytes)
{
    struct effort *effort = &web->effort;
    struct store zones = {0}, *disowned = &web->atlas.disowned;
    stretch_sort(disowned);
    roots_list(effort, &zones);
    struct weaver weaver = {web, header_bytes};
    FOR_EACH_STORED(struct zone, zone, zones) {
        weaver.zone = zone;
        effort_sweep(effort, zone->stretch, take_words, &weaver);
    }
    store_release(effort, &zones);
    store_release(effort, disowned);
    atlas_number(&web->atlas);
    web_mark(web, 0);
    /* These have no address, and so come last. */
    for (uint32_t i = 0; i < effort->subject->threads.count; i++)
        take_registers(web, i, header_bytes);
    FOR_EACH(word, effort->subject->kernel_words)
        take_loose(web, *word, EDGE_PLAIN, ROOT_KERNEL, 0);
}

static uint32_t filter_hash(uint32_t block)
{
    return block * 0x9e3779b1U >> (32 - WEB_FILTER_BITS);
}

static int by_block(const void *one, const void *other)
{
    return ORDER(((const struct watch *)one)->block, ((const struct watch *)other)->block);
}

void web_index_watches(struct web *web)
{
    struct watch *all = web->watches.items;
    size_t count = STORED(web->watches, struct watch), kept = 0;
    uint8_t *filter = store_add(&web->effort, &web->filter, (1 << WEB_FILTER_BITS) / 8);
    if (!filter || !count)
        return;
    qsort(all, count, sizeof *all, by_block);
    for (size_t i = 0; i < count; i++) {
        if (!kept || all[kept - 1].block != all[i].block)
            all[kept++] = all[i];
        else if (all[i].sample < all[kept - 1].sample)
            all[kept - 1] = all[i];
        filter[filter_hash(all[i].block) / 8] |= 1 << filter_hash(all[i].block) % 8;
    }
    web->watches.used = kept * sizeof *all;
}

struct watch *web_watch(const struct web *web, uint32_t block)
{
    uint32_t hash = filter_hash(block);
    if (!(((uint8_t *)web->filter.items)[hash / 8] >> hash % 8 & 1))
        return NULL;
    return bsearch(&(struct watch){block}, web->watches.items, STORED(web->watches, struct watch),
                   sizeof(struct watch), by_block);
}

struct hop web_hop(const struct web *web, uint32_t block, uint64_t source)
{
    struct stretch bounds = atlas_bounds(&web->atlas, block);
    const struct watch *watch = web_watch(web, block);
    if (watch && (!source || source >= watch->address))
        bounds.start = watch->address;
    return (struct hop){bounds.start, bounds.end - bounds.start, source ? source - bounds.start : 0,
                        watch ? watch->sample : GRAPH_NO_SAMPLE};
}

void web_free(struct web *web)
{
    if (!web)
        return;
    struct store *stores[] = {&web->targets, &web->kinds,  &web->roots, &web->dangling,
                              &web->watches, &web->filter, &web->asked};
    for (size_t i = 0; i < COUNT_OF(stores); i++)
        store_release(&web->effort, stores[i]);
    atlas_close(&web->atlas);
    free(web);
}
