#include "supervisor/python/runtime.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "symbols/python.h"

enum { LONGEST_TEXT_BYTES = 4 * SEGMENT_PYTHON_LONGEST_TEXT };

/* The profile's copy of a text, or NULL. `file` is given the number of its file's. */
static const char *text_of(struct profile *profile, const struct segment_python *shared,
                           uint64_t number, uint32_t *file)
{
    uint64_t offset = number * SEGMENT_PYTHON_TEXT_STEP;
    if (!number || offset >= sizeof shared->texts - sizeof(struct segment_python_text))
        return NULL;
    const struct segment_python_text *text = (const void *)&shared->texts[offset];
    size_t room = sizeof shared->texts - offset - sizeof *text;
    char name[LONGEST_TEXT_BYTES + 1] = {0};
    for (size_t at = 0; at < room && at < LONGEST_TEXT_BYTES && (name[at] = text->name[at]); at++)
        name[at] = (unsigned char)name[at] < ' ' ? '?' : name[at];
    *file = text->file;
    return *name ? profile_text(profile, name) : NULL;
}

/*
 * A file is a module. The numbers of texts differ between processes, so a frame's offset is made
 * of its function's name, its instruction and its line.
 */
static uint32_t name_frame(struct profile *profile, const struct segment *segment, uint64_t offset)
{
    uint32_t file = 0, line = offset % (1 << SEGMENT_PYTHON_LINE_BITS);
    uint64_t place = offset % (UINT64_C(1) << SEGMENT_PYTHON_PLACE_BITS);
    const char *name = text_of(profile, &segment->python, place >> SEGMENT_PYTHON_LINE_BITS, &file);
    struct symbol symbol = {name, text_of(profile, &segment->python, file, &file), line};
    uint8_t roles = ROLE_PLUMBING;
    if (!name) {
        symbol = (struct symbol){profile_text(profile, "(Python code)")};
    } else if (symbol.file) {
        roles = python_roles(symbol);
    } else {
        /* As under an interpreter's loop, the line that is to blame cannot be seen. */
        AUTO_FREE char *label = xasprintf("(%s from a free list)", name);
        symbol = (struct symbol){profile_text(profile, label)};
        roles = ROLE_SYSTEM | ROLE_INTERPRETER;
    }
    uint64_t function =
        XXH3_64bits_withSeed(symbol.function, strlen(symbol.function), name ? offset - place : 0)
        << SEGMENT_PYTHON_LINE_BITS;
    uint32_t frame =
        profile_frame(profile, profile_module(profile, symbol.file ?: "[python]", NULL, 0),
                      SEGMENT_FRAME_OFFSET(function | symbol.line));
    if (runtime_frame_is_unnamed(profile, frame)) {
        profile_name_frame(profile, frame, symbol);
        profile->frames.items[frame].language = LANGUAGE_PYTHON;
        profile->frames.items[frame].roles = roles;
    }
    return frame;
}

static void *start(const struct runtime_host *host)
{
    return &host->segment->python;
}

static enum blind tick(void *shared, struct runtime_tick now, struct gauge *gauge)
{
    (void)now;
    (void)gauge;
    return atomic_load(&((struct segment_python *)shared)->state) == SEGMENT_PYTHON_TRACKED
               ? BLIND_NOT
               : BLIND_PYTHON;
}

static void stop(void *shared)
{
    (void)shared;
}

const struct runtime python_runtime = {
    .unseen = BLIND_PYTHON, .start = start, .tick = tick, .stop = stop, .name_frame = name_frame};
