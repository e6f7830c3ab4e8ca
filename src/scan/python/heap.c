/*
 * Objects are marked as conservatively as any other block, so no type needs to be known. But every
 * container is on one list of the cycle collector's, and a weak reference points to its object as a
 * strong one would. Those edges are weak, or they would be the shortest way to nearly everything.
 * So are those from beyond an object's fields, where an earlier object's pointers are left.
 */
#include "scan/python/heap.h"

#include "scan/allocators/layout.h"
#include "scan/python/paths.h"

enum {
    LARGEST_POOL_BYTES = 16 << 10,
    MOST_INTERPRETERS = 256,
    MOST_THREADS = 4096,
    MOST_FRAMES = 1024,
    MOST_LOCALS = 1024,
    MOST_VARIABLES = 1 << 20,
};

struct pool_search {
    struct block_map *map;
    uint32_t pool_bytes;
};

/* Sets a flag for each free block's place. False unless the list agrees with the pool's count. */
static bool find_free(const uint64_t *words, uint64_t address, uint32_t size, bool *is_free)
{
    const struct python_pool *pool = (const struct python_pool *)words;
    uint32_t in_use = (uint32_t)(pool->untouched - sizeof *pool) / size;
    for (uint64_t link = pool->first_free; link; link = words[(link - address) / 8], in_use--) {
        uint64_t offset = link - address;
        if (offset < sizeof *pool || offset >= pool->untouched || (offset - sizeof *pool) % size ||
            is_free[offset / PYTHON_GRAIN])
            return false;
        is_free[offset / PYTHON_GRAIN] = true;
    }
    return in_use == pool->used;
}

static uint64_t list_pool(void *context, uint64_t address)
{
    const struct pool_search *search = context;
    struct block_map *map = search->map;
    union {
        struct python_pool pool;
        uint64_t words[LARGEST_POOL_BYTES / 8];
    } copy;
    /* The rest of a pool may never have been touched, and reading it would cost memory. */
    if (block_map_find(map, address) ||
        !scanned_read(map->scan->scanned, address, &copy.pool, sizeof copy.pool))
        return 0;
    uint32_t size = python_block_bytes(&copy.pool, search->pool_bytes), end = copy.pool.untouched;
    if (!size || !scanned_read(map->scan->scanned, address, &copy, end))
        return 0;
    /* A pool that was caught in the middle of a change is left to be a root, as other memory is. */
    bool is_free[LARGEST_POOL_BYTES / PYTHON_GRAIN] = {0};
    if (python_block_bytes(&copy.pool, search->pool_bytes) != size || copy.pool.untouched != end ||
        !find_free(copy.words, address, size, is_free))
        return search->pool_bytes;
    block_map_add_internal(map, address, end);
    /* A running process may use more of it before its pointers are read. */
    if (map->scan->scanned->frozen)
        block_map_add_internal(map, address + end, search->pool_bytes - end);
    for (uint32_t offset = sizeof copy.pool; offset < end; offset += size)
        if (!is_free[offset / PYTHON_GRAIN])
            block_map_add(map, address + offset, size);
    return search->pool_bytes;
}

static void list(struct scan_runtime *runtime, struct block_map *map)
{
    struct python_heap *heap = (struct python_heap *)runtime;
    struct pool_search search = {map, python_pool_bytes(&heap->reader.layout)};
    layout_seek(map->scan, search.pool_bytes, list_pool, &search);
}

static bool keeps_edge(struct scan_runtime *runtime, struct scan_state *scan, struct stretch block,
                       uint64_t source, enum edge_kind *kind)
{
    struct python_heap *heap = (struct python_heap *)runtime;
    const struct python_object *object = &heap->object;
    heap->reader.scan = scan;
    if (heap->block != block.start) {
        heap->block = block.start;
        heap->object = python_object_in(&heap->reader, block);
        heap->is_dead = !object->address && python_holds_dead(&heap->reader, block);
        heap->pointers_end = python_pointers_end(&heap->reader, object);
    }
    if (heap->is_dead || source + sizeof source > heap->pointers_end)
        *kind = EDGE_WEAK;
    if (!object->address)
        return true;
    /* Objects come in so few sizes that two of one size are seldom the nodes of a list. */
    *kind = *kind == EDGE_LINK ? EDGE_PLAIN : *kind;
    if ((object->type.has_links && source == object->address - PYTHON_LINKS_BYTES) ||
        (object->type.sort == SORT_WEAK_REFERENCE &&
         source == object->address + WEAK_REFERENCE_TARGET))
        *kind = EDGE_WEAK;
    /* The links forward reach all of the list, so the one back would only cost room. */
    return !object->type.has_links || source != object->address - 8;
}

static void add_variable(struct python_heap *heap, struct graph *graph, enum root_kind kind,
                         struct python_variable variable, uint64_t value)
{
    uint32_t block = block_map_find(&graph->map, value);
    if (!block || heap->variables.count == MOST_VARIABLES ||
        !scan_charge(&graph->scan, 2 * sizeof variable))
        return;
    graph_add_root(graph, block, EDGE_PLAIN, kind, heap->variables.count);
    PUSH(heap->variables, variable);
}

static struct python_entries entries_of_dict(struct python_reader *reader, uint64_t dict)
{
    return python_object_at(reader, dict).type.sort == SORT_DICT
               ? python_entries_of(reader, python_read(reader, dict + DICT_KEYS))
               : (struct python_entries){0};
}

/* As "service" for "/srv/service.py", or else `name`. */
static struct label name_by_file(struct python_reader *reader, struct python_entries globals,
                                 struct label name)
{
    for (uint64_t i = 0, key = globals.first_key; i < globals.count; i++, key += globals.step) {
        if (!equals(python_text(reader, python_read(reader, key)).text, "__file__"))
            continue;
        struct label file = python_text(reader, python_read(reader, key + 8));
        if (ends_with(file.text, ".py"))
            file.text[strlen(file.text) - strlen(".py")] = '\0';
        return *file.text ? label_from(base_name(file.text)) : name;
    }
    return name;
}

static void add_globals(struct python_heap *heap, struct graph *graph, struct label name,
                        uint64_t module, bool is_main)
{
    struct python_reader *reader = &heap->reader;
    if (python_object_at(reader, module).type.sort != SORT_MODULE ||
        !scan_charge(&graph->scan, 2 * sizeof name))
        return;
    struct python_entries globals =
        entries_of_dict(reader, python_read(reader, module + MODULE_DICT));
    for (uint64_t i = 0, key = globals.first_key; i < globals.count; i++, key += globals.step)
        add_variable(heap, graph, ROOT_SCRIPT_GLOBAL,
                     (struct python_variable){heap->modules.count, python_read(reader, key)},
                     python_read(reader, key + 8));
    PUSH(heap->modules, is_main ? name_by_file(reader, globals, name) : name);
}

/*
 * The first variable that has an object names it. A module is listed ahead of those that import
 * from it, except for the main one.
 */
static void add_modules(struct python_heap *heap, struct graph *graph, uint64_t interpreter)
{
    struct python_reader *reader = &heap->reader;
    struct python_entries modules = entries_of_dict(
        reader, python_read(reader, interpreter + reader->layout.interpreter_modules));
    for (int wants_main = 0; wants_main <= 1; wants_main++) {
        for (uint64_t i = 0, key = modules.first_key; i < modules.count; i++, key += modules.step) {
            struct label name = python_text(reader, python_read(reader, key));
            /* multiprocessing lists the main module under a second name. */
            if ((equals(name.text, "__main__") || equals(name.text, "__mp_main__")) == wants_main)
                add_globals(heap, graph, name, python_read(reader, key + 8), wants_main);
        }
    }
}

struct python_variable python_local_at(struct python_reader *reader, uint64_t frame, uint64_t slot)
{
    const struct python_layout *layout = &reader->layout;
    uint64_t code = python_read(reader, frame + layout->frame_code) & ~PYTHON_REFERENCE_FLAGS;
    uint64_t index = (slot - frame - layout->frame_locals) / 8;
    if (index >= MOST_LOCALS || python_object_at(reader, code).type.sort != SORT_CODE)
        return (struct python_variable){0};
    uint64_t names = python_read(reader, code + layout->code_local_names);
    return (struct python_variable){
        code, index < python_read(reader, names + PYTHON_OBJECT_SIZE)
                  ? python_read(reader, names + layout->tuple_items + 8 * index)
                  : 0};
}

/* Outer frames own what inner ones borrow, so they come first. */
static void add_locals(struct python_heap *heap, struct graph *graph, uint64_t thread)
{
    struct python_reader *reader = &heap->reader;
    const struct python_layout *layout = &reader->layout;
    uint64_t frames[MOST_FRAMES], frame = python_read(reader, thread + layout->thread_frame);
    if (python_has_c_frames(layout))
        frame = python_read(reader, frame + layout->c_frame_frame);
    size_t count = 0;
    for (; frame && count < MOST_FRAMES;
         frame = python_read(reader, frame + layout->frame_previous))
        frames[count++] = frame;
    while (count--) {
        struct python_variable local;
        for (uint64_t slot = frames[count] + layout->frame_locals;
             (local = python_local_at(reader, frames[count], slot)).name; slot += 8)
            add_variable(heap, graph, ROOT_SCRIPT_LOCAL, local, python_read(reader, slot));
    }
}

static void add_roots(struct scan_runtime *runtime, struct graph *graph)
{
    struct python_heap *heap = (struct python_heap *)runtime;
    struct python_reader *reader = &heap->reader;
    const struct python_layout *layout = &reader->layout;
    reader->scan = &graph->scan;
    uint64_t interpreter =
        python_read(reader, heap->runtime_address + layout->runtime_interpreters);
    for (int i = 0, threads = 0; interpreter && i < MOST_INTERPRETERS && !graph->scan.failure;
         i++) {
        add_modules(heap, graph, interpreter);
        for (uint64_t thread = python_read(reader, interpreter + layout->interpreter_threads);
             thread && threads < MOST_THREADS;
             threads++, thread = python_read(reader, thread + layout->thread_next))
            add_locals(heap, graph, thread);
        interpreter = python_read(reader, interpreter + layout->interpreter_next);
    }
}

struct scan_runtime *python_heap_open(const struct segment_python *shared)
{
    if (atomic_load(&shared->state) != SEGMENT_PYTHON_TRACKED)
        return NULL;
    struct python_heap *heap = xcalloc(1, sizeof *heap);
    heap->runtime = (struct scan_runtime){list, keeps_edge, add_roots, python_name_paths};
    heap->reader.layout = shared->layout;
    heap->reader.type_type = shared->type_type;
    heap->runtime_address = shared->runtime;
    return &heap->runtime;
}
