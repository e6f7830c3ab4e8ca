/*
 * Each chain is first named alone, as far as DWARF goes. What is left has no types, and a name that
 * depended on the chain would differ from block to block. So all chains settle it together:
 *
 * - A container has several words, and an array many. Roots through which one site's blocks are
 *   held count as one, with the offset of the first; or with none, if they lie far apart.
 * - One chain may pass a block that has a vtable, or whose site shows its container, while the
 *   next does not. What the chains from one root agree on is given to all of them.
 *
 * A path is vague if many holders may share its root: a frame, a mapping or a large variable.
 */
#include "scan/names.h"

#include <inttypes.h>

#include "scan/names/chains.h"

/* The largest of the standard containers, a deque, has 80 bytes. */
enum { CONTAINER_BYTES = 80, FEWEST_SLOTS = 3 };

/* A larger variable is an array, or has one, and an offset in it would be an index. */
enum { LARGEST_STRUCT_BYTES = 16 << 10 };

/* A smaller block is a sample only by luck, so a name from its site would come and go. */
enum { LARGE_ARRAY_BYTES = 256 << 10 };

static const struct track *site_at(const struct namer *namer, uint32_t sample)
{
    return sample == MARKING_NO_SAMPLE || !namer->site_of ? NULL
                                                          : namer->site_of(namer->context, sample);
}

static void add_step(struct holder_path *path, struct holder_step step)
{
    if ((step.name || step.function) && path->count < HOLDER_MAX_STEPS)
        path->steps[path->count++] = step;
}

static struct site_label site_of_hop(const struct chain_namer *chains, const struct hop *hop)
{
    return label_site(chains->namer->profile, chains->roles, site_at(chains->namer, hop->sample));
}

static struct holder_step step_of_site(const struct chain_namer *chains, const struct hop *hop)
{
    const struct namer *namer = chains->namer;
    const char *function = site_of_hop(chains, hop).function;
    return (struct holder_step){
        STEP_SITE,
        .function = function ? profile_text(namer->profile, label_from(function).text) : NULL};
}

/* A cycle has no start, and may be of any length. So each class is given once, from the least. */
static struct holder_path name_lost(const struct chain_namer *chains,
                                    const struct fate_input *input)
{
    const struct fate *fate = input->fate;
    struct holder_path path = {.is_cycle = fate->hop_count};
    uint32_t count = fate->hop_count ?: 1, least = 0;
    AUTO_FREE const char **labels = xcalloc(count, sizeof *labels);
    for (uint32_t i = 0; i < count; i++) {
        labels[i] = chains_class(chains, input->first_hop + i).label;
        if (labels[i] && (!labels[least] || strcmp(labels[i], labels[least]) < 0))
            least = i;
    }
    for (uint32_t i = 0; i < count; i++) {
        const char *label = labels[(least + i) % count];
        for (uint32_t j = 0; j < path.count; j++)
            label = path.steps[j].name == label ? NULL : label;
        add_step(&path, (struct holder_step){STEP_OBJECT, .name = label});
    }
    for (uint32_t i = 0; !path.count && i < count; i++)
        add_step(&path, step_of_site(chains, fate->hop_count ? &fate->hops[i] : &fate->head));
    return path;
}

struct slot {
    uintptr_t site, name;
    uint64_t address;
};

static int by_site(const void *one, const void *other)
{
    const struct slot *a = one, *b = other;
    return ORDER(a->site, b->site) ?: ORDER(a->name, b->name) ?: ORDER(a->address, b->address);
}

static void merge_overlaps(ranges *spans)
{
    ranges_sort(spans);
    uint32_t kept = 0;
    FOR_EACH(span, *spans) {
        struct range *last = kept ? &spans->items[kept - 1] : NULL;
        if (!last || span->start >= last->end)
            spans->items[kept++] = *span;
        else if (span->end > last->end)
            last->end = span->end;
    }
    spans->count = kept;
}

/* The stretches of roots that are one holder's. */
static ranges find_spans(const struct chain_namer *chains, const struct partial_path *partials,
                         uint32_t samples)
{
    AUTO_FREE ARRAY(struct slot) slots = {0};
    for (uint32_t i = 0; i < samples; i++)
        if (partials[i].needs_offset && site_at(chains->namer, i))
            PUSH(slots,
                 (struct slot){(uintptr_t)site_at(chains->namer, i),
                               (uintptr_t)partials[i].path.steps[0].name, partials[i].place});
    SORT(slots, by_site);
    ranges spans = {0};
    for (uint32_t first = 0, next; first < slots.count; first = next) {
        const struct slot *all = slots.items;
        uint32_t distinct = 1;
        for (next = first + 1; next < slots.count && all[next].site == all[first].site &&
                               all[next].name == all[first].name;
             next++)
            distinct += all[next].address != all[next - 1].address;
        struct range span = {all[first].address, all[next - 1].address + 1};
        /* Two roots that lie far apart are two holders. */
        if (span.end - span.start <= CONTAINER_BYTES || distinct >= FEWEST_SLOTS)
            PUSH(spans, span);
    }
    merge_overlaps(&spans);
    return spans;
}

/* Returns the address that stands for the root. */
static uint64_t add_offset(struct profile *profile, struct partial_path *partial,
                           const ranges *spans)
{
    uint64_t address = partial->place;
    const struct range *span = ranges_find(spans, address);
    uint64_t first = span ? span->start : address, offset = partial->offset - (address - first);
    bool is_spread = partial->symbol_size > LARGEST_STRUCT_BYTES ||
                     (span && span->end - span->start > CONTAINER_BYTES);
    partial->path.is_vague = is_spread;
    const char **name = &partial->path.steps[0].name;
    AUTO_FREE char *text = NULL;
    if (partial->is_module)
        text =
            is_spread ? xasprintf("data of %s", *name) : xasprintf("%s+0x%" PRIx64, *name, offset);
    else
        text = is_spread || !offset ? xstrdup(*name) : xasprintf("%s+%" PRIu64, *name, offset);
    *name = profile_text(profile, label_from(text).text);
    return first;
}

/* Finds a majority in one pass, by Boyer and Moore's method. */
struct ballot {
    const char *name;
    uint32_t lead, votes;
};

static void vote(struct ballot *ballot, const char *name)
{
    if (!name)
        return;
    ballot->name = ballot->lead ? ballot->name : name;
    ballot->lead += ballot->name == name ? 1 : -1U;
    ballot->votes++;
}

/* It must have nine votes in ten. The rest are blocks that were reused after the copy. */
static const char *winner_of(const struct ballot *ballot)
{
    return ballot->name && *ballot->name &&
                   5 * (uint64_t)ballot->lead >= 4 * (uint64_t)ballot->votes
               ? ballot->name
               : NULL;
}

/* The chains that have one root, and the same names as far as types go. */
struct group {
    struct ballot container, class;
};

struct groups {
    struct intern keys;
    struct intern ways; /* a group, and the size of a block that leads to one with a vtable */
    ARRAY(struct group) all;
};

static uint32_t way_number(struct groups *groups, uint64_t group, const struct hop *hop)
{
    uint64_t key[] = {group, hop->size};
    return intern_number(&groups->ways, key, sizeof key);
}

static void join_group(const struct chain_namer *chains, const struct fate_input *input,
                       struct partial_path *partial, const ranges *spans, struct groups *groups)
{
    const struct namer *namer = chains->namer;
    const struct fate *fate = input->fate;
    uint64_t root = fate->root.address ?: fate->hops[0].address;
    if (partial->needs_offset)
        root = add_offset(namer->profile, partial, spans);
    uint64_t key[] = {root, (uintptr_t)partial->path.steps[partial->path.count - 1].name};
    partial->group = intern_number(&groups->keys, key, sizeof key);
    EXTEND(groups->all, partial->group + 1);
    struct group *group = &groups->all.items[partial->group];
    const struct hop *first = fate->hops + partial->followed;
    if (partial->followed < fate->hop_count && first->size >= LARGE_ARRAY_BYTES) {
        struct site_label site = site_of_hop(chains, first);
        vote(&group->container, profile_text(namer->profile, site.container));
    }
    uint32_t at = partial->followed;
    while (at < fate->hop_count && !chains_class(chains, input->first_hop + at).label)
        at++;
    if (!(partial->has_class = at < fate->hop_count))
        return;
    vote(&group->class, chains_class(chains, input->first_hop + at).label);
    while (at--)
        way_number(groups, partial->group, &fate->hops[at]);
}

static void finish_partials(const struct chain_namer *chains, struct partial_path *partials,
                            uint32_t samples)
{
    const struct fate_input *inputs = chains->inputs->fates.items;
    uint32_t count = chains->inputs->fates.count;
    AUTO_FREE ranges spans = find_spans(chains, partials, samples);
    struct groups groups = {0};
    for (uint32_t i = 0; i < count; i++)
        if (partials[i].is_unfinished)
            join_group(chains, &inputs[i], &partials[i], &spans, &groups);
    /* A block that has no class, and is not on the way to one, may be something else's. */
    for (uint32_t i = 0, ways = groups.ways.count; i < count; i++)
        if (partials[i].is_unfinished && !partials[i].has_class && !inputs[i].has_moved &&
            way_number(&groups, partials[i].group,
                       &inputs[i].fate->hops[inputs[i].fate->hop_count - 1]) >= ways)
            vote(&groups.all.items[partials[i].group].class, "");
    for (struct partial_path *partial = partials; partial < partials + count; partial++) {
        if (!partial->is_unfinished)
            continue;
        const struct group *group = &groups.all.items[partial->group];
        add_step(&partial->path,
                 (struct holder_step){STEP_CONTAINER, .name = winner_of(&group->container)});
        add_step(&partial->path,
                 (struct holder_step){STEP_OBJECT, .name = winner_of(&group->class)});
    }
    intern_free(&groups.keys);
    intern_free(&groups.ways);
    free(groups.all.items);
}

struct holder_path *names_of_samples(const struct namer *namer, const struct naming_inputs *inputs,
                                     const struct marking *marking)
{
    struct chain_namer chains;
    chains_init(&chains, namer, inputs);
    AUTO_FREE struct partial_path *partials = xcalloc(inputs->fates.count + 1, sizeof *partials);
    for (uint32_t i = 0; i < inputs->fates.count; i++) {
        const struct fate_input *input = &inputs->fates.items[i];
        if (input->fate->kind == FATE_HELD)
            partials[i] = chains_name(&chains, input);
        else if (input->fate->kind == FATE_LOST)
            partials[i].path = name_lost(&chains, input);
    }
    finish_partials(&chains, partials, marking->fates.count);
    struct holder_path *paths = xcalloc(inputs->fates.count + 1, sizeof *paths);
    for (uint32_t i = 0; i < inputs->fates.count; i++)
        paths[i] = partials[i].path;
    chains_release(&chains);
    return paths;
}
