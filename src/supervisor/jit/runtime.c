/*
 * Node adds to its map as it compiles, so a frame can be named when it is first seen. A JVM writes
 * its whole map only on request or at its exit, so its frames wait under a name that says nothing.
 */
#include "supervisor/jit/runtime.h"

#include "heaptrend/jit.h"
#include "supervisor/jit/map_file.h"
#include "supervisor/procfs.h"
#include "symbols/perf_map.h"

/* Of perf_map_read in one tick, so that no file holds the supervisor up for long. */
enum { MOST_READS = 1024 };

#define MAP_AT_EXIT "-XX:+DumpPerfMapAtExit"
#define INTERPRETER_PER_FUNCTION "--interpreted-frames-native-stack"

struct jit {
    struct profile *profile;
    struct collector *collector;
    struct map_file file;
    struct perf_map map;
    bool has_read_all;
    bool lists_all_functions; /* so code that its map lacks is no script's, but the runtime's */
    uint32_t module;          /* of the frames that have addresses; 0 until those are asked for */
    uint32_t frames_seen;
    ARRAY(uint64_t) nameless; /* addresses within the calls of frames that the map has not had */
};

static uint32_t name_frame(struct profile *profile, const struct segment *segment, uint64_t offset)
{
    (void)segment;
    if (offset == JIT_NODE_HEAP)
        return runtime_heap_frame(profile, LANGUAGE_JAVASCRIPT, "(Node's JavaScript heap)");
    if (offset == JIT_JVM_HEAP)
        return runtime_heap_frame(profile, LANGUAGE_JAVA, "(the JVM's own memory)");
    uint32_t frame = profile_frame(profile, 0, LANGUAGE_JAVASCRIPT);
    profile->frames.items[frame].language = LANGUAGE_JAVASCRIPT;
    return frame;
}

static void ask_for_addresses(struct jit *jit)
{
    AUTO_FREE char *path = xasprintf("[%s]", jit->file.name);
    jit->module = profile_module(jit->profile, path, NULL, 0);
    jit->frames_seen = jit->profile->frames.count;
    collector_keep_addresses(jit->collector, jit->module);
}

static bool has_text(pid_t pid, const char *name, const char *text)
{
    enum { MOST_BYTES = 16 << 20 };
    size_t size = 0;
    AUTO_CLOSE int file = procfs_open(pid, name);
    AUTO_FREE char *all = file < 0 ? NULL : read_descriptor(file, MOST_BYTES, &size);
    return all && memmem(all, size, text, strlen(text));
}

static bool has_option(pid_t pid, const char *option)
{
    return has_text(pid, "cmdline", option) || has_text(pid, "environ", option);
}

static void *start(const struct runtime_host *host)
{
    struct jit *jit = xcalloc(1, sizeof *jit);
    jit->profile = host->profile;
    jit->collector = host->collector;
    pid_t pid = host->process->pid;
    map_file_init(&jit->file, pid);
    if (has_text(pid, "maps", "/libjvm.so"))
        jit->map.language = LANGUAGE_JAVA;
    jit->lists_all_functions = !jit->map.language && has_option(pid, INTERPRETER_PER_FUNCTION);
    if (has_option(pid, MAP_AT_EXIT))
        ask_for_addresses(jit);
    return jit;
}

static void give_name(struct jit *jit, uint32_t number, struct perf_code code)
{
    struct profile *profile = jit->profile;
    profile->renamed |= number < profile->named_frames;
    profile_name_frame(profile, number, code.symbol);
    profile->frames.items[number].language = code.language;
    profile->frames.items[number].roles = code.roles;
}

static void take_new_frames(struct jit *jit)
{
    struct profile *profile = jit->profile;
    uint16_t roles = ROLE_SYSTEM | (jit->lists_all_functions ? ROLE_PLUMBING : ROLE_INTERPRETER);
    for (; jit->frames_seen < profile->frames.count; jit->frames_seen++) {
        const struct frame *frame = &profile->frames.items[jit->frames_seen];
        if (frame->module != jit->module)
            continue;
        PUSH(jit->nameless, frame->offset - 1);
        give_name(jit, jit->frames_seen,
                  (struct perf_code){{profile_text(profile, "(generated code)")},
                                     (uint8_t)jit->map.language,
                                     roles});
    }
}

static int lowest_first(const void *one, const void *other)
{
    return ORDER(*(const uint64_t *)one, *(const uint64_t *)other);
}

/* Looks for those that are nameless from this one on, and takes the ones found off the list. */
static void find_names(struct jit *jit, uint32_t first)
{
    size_t count = jit->nameless.count - first;
    if (!count || !jit->map.entries.count)
        return;
    uint64_t *addresses = jit->nameless.items + first;
    AUTO_FREE struct perf_code *codes = xcalloc(count, sizeof *codes);
    qsort(addresses, count, sizeof *addresses, lowest_first);
    perf_map_find(&jit->map, jit->file.descriptor, jit->profile, addresses, codes, count);
    jit->nameless.count = first;
    for (size_t i = 0; i < count; i++) {
        if (codes[i].symbol.function)
            give_name(jit, profile_frame(jit->profile, jit->module, addresses[i] + 1), codes[i]);
        else
            jit->nameless.items[jit->nameless.count++] = addresses[i];
    }
}

static enum blind tick(void *state, struct runtime_tick now, struct gauge *gauge)
{
    (void)now, (void)gauge;
    struct jit *jit = state;
    enum map_news news = map_file_look(&jit->file);
    bool is_new = news == MAP_REPLACED || (news && jit->map.language == LANGUAGE_JAVA);
    if (is_new)
        perf_map_release(&jit->map);
    if (news && !jit->module)
        ask_for_addresses(jit);
    if (!jit->module)
        return BLIND_NOT;
    bool was_behind = !jit->has_read_all;
    jit->has_read_all = !news && (jit->has_read_all || jit->file.descriptor < 0);
    for (int i = 0; i < MOST_READS && !jit->has_read_all; i++)
        jit->has_read_all = perf_map_read(&jit->map, jit->file.descriptor);
    uint32_t older = jit->nameless.count;
    take_new_frames(jit);
    find_names(jit, is_new || was_behind ? 0 : older);
    return BLIND_NOT;
}

static void stop(void *state)
{
    struct jit *jit = state;
    map_file_release(&jit->file);
    perf_map_release(&jit->map);
    free(jit->nameless.items);
    free(jit);
}

const struct runtime jit_runtime = {
    .start = start, .tick = tick, .stop = stop, .name_frame = name_frame};
