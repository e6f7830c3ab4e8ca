#include "symbols/symbols.h"

#include <sys/resource.h>

#include "base/buckets.h"
#include "base/progress.h"
#include "symbols/demangle.h"
#include "symbols/haskell.h"
#include "symbols/mapped.h"
#include "symbols/source.h"

/* Modules get this part of the descriptors that the process may have, up to so many. */
enum { DESCRIPTOR_SHARE = 4, MAX_DESCRIPTORS = 1024 };

struct slot {
    struct source source;
    uint32_t holds;
    uint32_t idle;    /* calls of symbols_tidy since it was last held */
    uint64_t used_at; /* in `uses`; 0 while it is not in `open` */
};

struct symbols {
    struct symbols_search search;
    struct folders *folders;
    ARRAY(struct slot *) slots; /* by module; NULL until it is needed */
    ARRAY(struct slot *) open;
    uint64_t uses, most_descriptors;
};

static struct slot *slot_of(struct symbols *symbols, uint32_t module)
{
    EXTEND(symbols->slots, module + 1);
    struct slot **slot = &symbols->slots.items[module];
    return *slot = *slot ?: xcalloc(1, sizeof **slot);
}

static void close_slot(struct symbols *symbols, struct slot **place)
{
    source_close(&(*place)->source);
    (*place)->used_at = 0;
    *place = symbols->open.items[--symbols->open.count];
}

/* A file that has been deleted may be out of reach once it is closed, so the others go first. */
static struct slot **least_needed(struct symbols *symbols, const struct slot *but)
{
    struct slot **least = NULL;
    uint64_t least_need = UINT64_MAX;
    FOR_EACH(slot, symbols->open) {
        uint64_t need = (*slot)->used_at;
        if (*slot == but || need >= least_need)
            continue;
        need += source_is_deleted(&(*slot)->source) ? symbols->uses : 0;
        /* Unloading one is enough to give up most of its descriptors. */
        need += need > symbols->uses && !(*slot)->source.loaded ? symbols->uses : 0;
        if (need < least_need) {
            least = slot;
            least_need = need;
        }
    }
    return least;
}

/* After a slot's source has opened files. */
static void make_room_for(struct symbols *symbols, struct slot *slot)
{
    if (!slot->used_at)
        PUSH(symbols->open, slot);
    slot->used_at = ++symbols->uses;
    uint64_t descriptors = 0;
    FOR_EACH(each, symbols->open)
        descriptors += source_descriptors(&(*each)->source);
    for (struct slot **least;
         descriptors > symbols->most_descriptors && (least = least_needed(symbols, slot));) {
        struct source *source = &(*least)->source;
        descriptors -= source_descriptors(source);
        if (source->loaded && source_is_deleted(source))
            source_unload(source);
        else
            close_slot(symbols, least);
        descriptors += source_descriptors(source);
    }
}

bool symbols_offer(struct symbols *symbols, const struct profile *profile, uint32_t module,
                   const char *path)
{
    struct slot *slot = slot_of(symbols, module);
    const struct module *wanted = &profile->modules.items[module];
    source_refresh(&slot->source, wanted);
    if (!slot->source.file_is_right && path && source_open(&slot->source, wanted, path))
        make_room_for(symbols, slot);
    return slot->source.file_is_right;
}

void symbols_hold(struct symbols *symbols, uint32_t module)
{
    slot_of(symbols, module)->holds++;
    slot_of(symbols, module)->idle = 0;
}

void symbols_let_go(struct symbols *symbols, uint32_t module)
{
    slot_of(symbols, module)->holds--;
}

bool symbols_is_deleted(struct symbols *symbols, uint32_t module)
{
    return source_is_deleted(&slot_of(symbols, module)->source);
}

void symbols_tidy(struct symbols *symbols)
{
    /* A script starts one program again and again, and reading a large one takes seconds. */
    enum { PATIENCE = 16 };
    for (uint32_t i = symbols->open.count; i--;) {
        struct slot *slot = symbols->open.items[i];
        if (!slot->holds && (++slot->idle > PATIENCE || source_is_deleted(&slot->source)))
            close_slot(symbols, &symbols->open.items[i]);
    }
}

static void load(struct symbols *symbols, struct slot *slot, const struct module *module)
{
    if (slot->source.loaded) {
        slot->used_at = ++symbols->uses;
        return;
    }
    /* Unpacking libc's DWARF takes a tenth of a second, for lines that are never a finding's. */
    bool is_libc = matches_any(starts_with, base_name(module->path),
                               (const char *[]){"libc.so", "ld-linux", NULL});
    source_load(&slot->source, module, symbols->folders,
                !is_libc || symbols->search.debuginfod || symbols->search.folder_count);
    make_room_for(symbols, slot);
}

static char *name_haskell(const struct source *source, uint64_t address, const char *linked,
                          const char *described)
{
    if (!functions_has_haskell(source->functions))
        return NULL;
    return haskell_name_code(described, linked ?: functions_after(source->functions, address) ?: "",
                             linked);
}

/* As read_names below. It finds none if the code is not Go's. */
static struct frame read_go_names(const struct source *source, struct profile *profile,
                                  struct frame frame)
{
    struct scope chain[PROFILE_MAX_INLINED];
    frame.symbol_count = (uint32_t)go_tables_at(source->go, frame.offset - 1, chain,
                                                COUNT_OF(chain), &frame.function_offset);
    frame.language = LANGUAGE_GO;
    frame.roles = ROLE_SCRIPT;
    for (const struct scope *scope = chain; scope < chain + frame.symbol_count; scope++)
        PUSH(profile->symbols, (struct symbol){profile_text(profile, scope->name),
                                               profile_text(profile, scope->file), scope->line});
    return frame;
}

/* Appends the frame's symbols to the profile, and returns the frame as it should now read. */
static struct frame read_names(const struct source *source, struct profile *profile,
                               struct frame frame)
{
    /* A return address may lie on the next line, or in the next function. */
    uint64_t address = frame.offset - 1;
    struct scope chain[PROFILE_MAX_INLINED];
    size_t count = scopes_at(source->scopes, address, chain, COUNT_OF(chain));
    const char *linked = functions_at(source->functions, address, &frame.function_offset);
    AUTO_FREE char *haskell =
        name_haskell(source, address, linked, count ? chain[count - 1].name : NULL);
    if (haskell && count)
        chain[count - 1].name = NULL;
    linked = haskell ?: linked;
    if (!count && linked)
        chain[count++] = (struct scope){0};
    /* A symbol has the namespaces that DWARF's plain name lacks. */
    if (linked && (!chain[count - 1].name ||
                   (demangle_applies(linked) && !demangle_applies(chain[count - 1].name))))
        chain[count - 1].name = linked;
    for (size_t i = 0; i < count; i++) {
        /* Cache.coldRows is no clone of Cache. */
        AUTO_FREE char *function =
            chain[i].name && chain[i].name != haskell ? demangle(chain[i].name) : NULL;
        AUTO_FREE char *file =
            chain[i].folder ? xasprintf("%s/%s", chain[i].folder, chain[i].file) : NULL;
        struct symbol symbol = {profile_text(profile, function ?: chain[i].name),
                                profile_text(profile, file ?: chain[i].file), chain[i].line};
        PUSH(profile->symbols, symbol);
    }
    frame.symbol_count = (uint32_t)count;
    return frame;
}

bool symbols_read(struct symbols *symbols, const struct profile *profile, uint32_t number,
                  void (*read)(struct source *source, void *context), void *context)
{
    enum { TRIES = 2 };
    struct slot *slot = slot_of(symbols, number);
    const struct module *module = &profile->modules.items[number];
    source_refresh(&slot->source, module);
    for (int try = 0; try < TRIES; try++) {
        AUTO_MAPPED_GUARD struct mapped_guard guard = mapped_guard_begin();
        load(symbols, slot, module);
        bool has_read = slot->source.functions;
        if (has_read)
            read(&slot->source, context);
        if (!source_refresh(&slot->source, module) && !mapped_guard_has_tripped(&guard))
            return has_read;
        source_unload(&slot->source);
    }
    return false;
}

struct lookup {
    struct profile *profile;
    struct frame frame, named;
};

static void read_frame(struct source *source, void *context)
{
    struct lookup *lookup = context;
    lookup->profile->symbols.count = lookup->frame.first_symbol;
    lookup->named = read_go_names(source, lookup->profile, lookup->frame);
    if (!lookup->named.symbol_count)
        lookup->named = read_names(source, lookup->profile, lookup->frame);
}

static struct frame look_up(struct symbols *symbols, struct profile *profile, struct frame frame)
{
    frame.first_symbol = profile->symbols.count;
    frame.symbol_count = 0;
    struct lookup lookup = {profile, frame};
    if (frame.module && frame.offset &&
        symbols_read(symbols, profile, frame.module, read_frame, &lookup))
        return lookup.named;
    profile->symbols.count = frame.first_symbol;
    return frame;
}

void symbols_name_next(struct symbols *symbols, struct profile *profile)
{
    struct frame *frame = &profile->frames.items[profile->named_frames++];
    /* Whoever added it may have known its name. */
    if (!frame->symbol_count)
        *frame = look_up(symbols, profile, *frame);
}

unsigned symbols_detail(const struct profile *profile, const struct frame *frame)
{
    if (!frame->symbol_count)
        return 0;
    const struct symbol *symbol = &profile->symbols.items[frame->first_symbol];
    return 1 + (symbol->function != NULL) + (symbol->line != 0);
}

static void improve_frame(struct symbols *symbols, struct profile *profile, struct frame *frame)
{
    struct frame better = look_up(symbols, profile, *frame);
    better.function_offset = better.function_offset ?: frame->function_offset;
    if (symbols_detail(profile, &better) >= symbols_detail(profile, frame))
        *frame = better;
}

/* A module at a time, so that each is read once however many there are. */
void symbols_improve(struct symbols *symbols, struct profile *profile)
{
    AUTO_FREE ARRAY(uint32_t) modules = {0};
    FOR_EACH(frame, profile->frames)
        PUSH(modules,
             symbols_detail(profile, frame) < SYMBOLS_FULL_DETAIL ? frame->module : UINT32_MAX);
    AUTO_BUCKETS struct buckets buckets =
        buckets_of(modules.items, modules.count, profile->modules.count);
    progress_step("naming frames", buckets.count);
    for (uint32_t number = 1; number < profile->modules.count; number++) {
        const struct module *module = &profile->modules.items[number];
        uint32_t at = buckets.starts[number], end = buckets.starts[number + 1];
        /* Without a build id nothing shows that a file is the one that ran. */
        if (at < end && module->build_id_size &&
            !symbols_offer(symbols, profile, number, module->path))
            symbols_offer(symbols, profile, number,
                          folders_find(symbols->folders, module->build_id, module->build_id_size,
                                       FILE_STRIPPED));
        for (; at < end; at++) {
            progress_at(at);
            improve_frame(symbols, profile, &profile->frames.items[buckets.order[at]]);
        }
        if (buckets.starts[number] < end)
            source_unload(&slot_of(symbols, number)->source);
    }
    profile->named_frames = profile->frames.count;
}

bool symbols_folders_serve(const struct symbols *symbols, const struct profile *profile)
{
    FOR_EACH(module, profile->modules)
        if (folders_find(symbols->folders, module->build_id, module->build_id_size,
                         FILE_HAS_SYMBOLS))
            return true;
    return false;
}

struct symbols *symbols_new(struct symbols_search search)
{
    elf_version(EV_CURRENT);
    /* libdw would otherwise send build ids over the network, and wait for the answers. */
    if (!search.debuginfod)
        unsetenv("DEBUGINFOD_URLS");
    struct symbols *symbols = xcalloc(1, sizeof *symbols);
    symbols->search = search;
    symbols->folders = folders_new(search.folders, search.folder_count);
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    symbols->most_descriptors =
        (uint64_t)lesser((double)files.rlim_cur / DESCRIPTOR_SHARE, MAX_DESCRIPTORS);
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    FOR_EACH(slot, symbols->slots) {
        if (*slot) {
            source_close(&(*slot)->source);
            free((*slot)->source.path);
        }
        free(*slot);
    }
    free(symbols->slots.items);
    free(symbols->open.items);
    folders_free(symbols->folders);
    free(symbols);
}
