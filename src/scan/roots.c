/*
 * All that the process has written is a root unless it is known not to be: read-only, inaccessible
 * and shared mappings too, and with them the heaps of runtimes and of other allocators. Only three
 * things are passed over: devices, the tracker's own memory, and stacks beyond their pointers. A
 * mistake in a zone's kind costs a name, but one in a stack's bounds would make a false loss, so a
 * stack is cut only where the kernel or the thread's descriptor says that it is one.
 */
#include "scan/roots.h"

enum {
    RED_ZONE = 128,
    DESCRIPTOR_BYTES = 2304, /* glibc's struct pthread; some releases have a few words more */
    DESCRIPTOR_ALIGNMENT = 64,
    MOST_TLS_BYTES = 16 << 20,
    MOST_MODULES = 4096,
};

/* A descriptor's first and third words point to itself. */
static void seek_descriptor(void *found, uint64_t address, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i + 2 < count && !*(uint64_t *)found; i++, address += 8)
        if (words[i] == address && words[i + 2] == address && address % DESCRIPTOR_ALIGNMENT == 0 &&
            words[i + 1] != address)
            *(uint64_t *)found = address;
}

static uint64_t pointer_of(struct scan_state *scan, const struct scanned_thread *thread)
{
    enum { DEEPEST_BYTES = 1 << 20 };
    uint64_t found = thread->thread_pointer, start = thread->stack_pointer;
    const struct mapping *stack = scanned_mapping(scan->scanned, start);
    /* Only a stopped thread tells it, but the descriptor tops any stack that glibc has made. */
    if (!found && stack && !stack->shared && !equals(stack->path, "[stack]"))
        scan_sweep(scan,
                   (struct stretch){start, stack->end - start < DEEPEST_BYTES
                                               ? stack->end
                                               : start + DEEPEST_BYTES},
                   seek_descriptor, &found);
    return found;
}

struct stretch roots_tls(struct scan_state *scan, const struct scanned_thread *thread)
{
    uint64_t pointer = pointer_of(scan, thread), start = pointer;
    const struct mapping *mapping = scanned_mapping(scan->scanned, pointer);
    if (!mapping || scan_word(scan, pointer) != pointer)
        return (struct stretch){0};
    /* The descriptor's second word leads to each module's TLS, in entries of two words. */
    uint64_t vector = scan_word(scan, pointer + 8), modules = scan_word(scan, vector - 16);
    for (uint64_t i = 1; i <= modules && i <= MOST_MODULES; i++) {
        uint64_t block = scan_word(scan, vector + 16 * i);
        bool allocated = scan_word(scan, vector + 16 * i + 8);
        if (!allocated && block < start && block >= mapping->start &&
            pointer - block < MOST_TLS_BYTES)
            start = block;
    }
    return (struct stretch){start & ~7UL, pointer + DESCRIPTOR_BYTES};
}

static struct stretch stack_of(struct scan_state *scan, const struct scanned_thread *thread,
                               struct stretch tls)
{
    const struct mapping *mapping = scanned_mapping(scan->scanned, thread->stack_pointer);
    if (mapping && equals(mapping->path, "[stack]"))
        return (struct stretch){mapping->start, mapping->end};
    /* The descriptor lies at the top of a stack, whose start and size it has side by side. */
    for (uint64_t at = tls.end - DESCRIPTOR_BYTES; tls.end && at + 16 <= tls.end; at += 8) {
        uint64_t start = scan_word(scan, at), size = scan_word(scan, at + 8);
        if (start && start < tls.start && size < start && start + size - tls.end < SCANNED_PAGE)
            return (struct stretch){start & ~7UL, tls.start};
    }
    return (struct stretch){0};
}

static bool is_file(const struct mapping *mapping)
{
    return !mapping->shared && mapping->path[0] == '/' && !starts_with(mapping->path, "/dev/") &&
           !starts_with(mapping->path, "/anon_hugepage");
}

static bool is_global(const struct scanned_process *scanned, const struct mapping *mapping)
{
    const struct mapping *before = scanned_mapping(scanned, mapping->start - 1);
    return is_file(mapping) || (!mapping->path[0] && mapping->writable && before &&
                                is_file(before) && before->writable);
}

void roots_sweep_globals(struct scan_state *scan, words_visitor *visit, void *context)
{
    FOR_EACH(mapping, scan->scanned->mappings.all)
        if (mapping->writable && is_global(scan->scanned, mapping))
            scan_sweep(scan, (struct stretch){mapping->start, mapping->end}, visit, context);
}

static bool may_hold_pointers(const struct mapping *mapping)
{
    static const char *const memory[] = {"/dev/zero", "/dev/shm/", "/dev/hugepages/", NULL};
    static const char *const others[] = {"/dev/",      "/sys/", "anon_inode:", "socket:", "/dmabuf",
                                         "/secretmem", "[v",    "[uprobes]",   NULL};
    /* An io_uring entry has a word for the program, often the only pointer to a request. */
    if (contains(mapping->path, "[io_uring]") || matches_any(starts_with, mapping->path, memory))
        return true;
    return !matches_any(starts_with, mapping->path, others);
}

static int by_start(const void *one, const void *other)
{
    return ORDER(((const struct zone *)one)->stretch.start,
                 ((const struct zone *)other)->stretch.start);
}

typedef ARRAY(struct zone) zone_list;

static void add_thread(struct scan_state *scan, uint32_t number, zone_list *zones)
{
    const struct scanned_thread *thread = &scan->scanned->threads.items[number];
    struct stretch tls = roots_tls(scan, thread), stack = stack_of(scan, thread, tls);
    uint64_t live = thread->stack_pointer & ~7UL;
    /* On a signal's or a coroutine's stack, it may return to any part of its own. */
    if (live > stack.start + RED_ZONE && live < stack.end) {
        PUSH(*zones, (struct zone){{stack.start, live - RED_ZONE}, ROOT_STACK, number, true});
        /* It is in use only in a leaf function, and is mostly stale. */
        PUSH(*zones, (struct zone){{live - RED_ZONE, live}, ROOT_REGISTER, number});
        stack.start = live;
    }
    PUSH(*zones, (struct zone){stack, ROOT_STACK, number});
    PUSH(*zones, (struct zone){tls, ROOT_TLS, number});
}

/* Adds the zone, less what is left out. */
static void add_zone(struct scan_state *scan, struct store *zones, struct zone zone)
{
    while (zone.stretch.start < zone.stretch.end) {
        struct stretch gap = {zone.stretch.end, zone.stretch.end};
        FOR_EACH(out, scan->scanned->left_out)
            if (out->start < gap.start && out->end > zone.stretch.start && out->start < out->end)
                gap = *out;
        struct zone part = zone;
        part.stretch.end = gap.start;
        if (part.stretch.start < part.stretch.end)
            STORE_PUSH(scan, *zones, struct zone, part);
        zone.stretch.start = gap.end;
    }
}

void roots_list(struct scan_state *scan, struct store *zones)
{
    const struct scanned_process *scanned = scan->scanned;
    AUTO_FREE zone_list special = {0};
    for (uint32_t i = 0; i < scanned->threads.count; i++)
        add_thread(scan, i, &special);
    SORT(special, by_start);
    uint32_t next = 0;
    uint64_t at = 0;
    FOR_EACH(mapping, scanned->mappings.all) {
        if (!may_hold_pointers(mapping))
            continue;
        enum root_kind kind = is_global(scanned, mapping) ? ROOT_GLOBAL : ROOT_MAPPING;
        for (at = at > mapping->start ? at : mapping->start; at < mapping->end;) {
            while (next < special.count && special.items[next].stretch.end <= at)
                next++;
            struct zone zone = {{at, mapping->end}, kind};
            if (next < special.count && special.items[next].stretch.start <= at)
                zone = special.items[next];
            else if (next < special.count)
                zone.stretch.end = special.items[next].stretch.start;
            zone.stretch = (struct stretch){at, zone.stretch.end < mapping->end ? zone.stretch.end
                                                                                : mapping->end};
            add_zone(scan, zones, zone);
            at = zone.stretch.end;
        }
    }
}
