#include "formats/frames.h"

#include <ctype.h>

#include "symbols/demangle.h"

uint32_t frames_module(struct profile *profile, const char *path)
{
    return profile_module(profile, path && *path ? path : FRAMES_NO_MODULE, (const uint8_t *)"", 0);
}

static bool has_symbols(const struct profile *profile, const struct frame *frame,
                        const struct symbol *symbols, uint32_t count)
{
    for (uint32_t i = 0; i < count && frame->symbol_count == count; i++) {
        const struct symbol *own = &profile->symbols.items[frame->first_symbol + i];
        if (own->function != symbols[i].function || own->file != symbols[i].file ||
            own->line != symbols[i].line)
            return false;
    }
    return frame->symbol_count == count;
}

/* From the text, so that a frame gets the same number in every run. JSON holds it exactly. */
static uint64_t number_for(uint64_t offset, const struct symbol *symbols, uint32_t count)
{
    uint64_t hash = offset;
    for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        for (const char *at = symbol->function ?: ""; *at; at++)
            hash = hash * 131 + (uint8_t)*at;
        for (const char *at = symbol->file ?: ""; *at; at++)
            hash = hash * 131 + (uint8_t)*at;
        hash = (hash + symbol->line) * 0x9e3779b97f4a7c15;
    }
    return hash >> 16;
}

uint32_t frames_named(struct profile *profile, uint32_t module, uint64_t offset,
                      const struct symbol *symbols, uint32_t count)
{
    count = count < PROFILE_MAX_INLINED ? count : PROFILE_MAX_INLINED;
    offset = offset ?: number_for(0, symbols, count);
    for (;; offset = number_for(offset, symbols, count) + 1) {
        uint32_t known = profile->frames.count, number = profile_frame(profile, module, offset);
        struct frame *frame = &profile->frames.items[number];
        if (number == known) {
            frame->first_symbol = profile->symbols.count;
            frame->symbol_count = count;
            for (uint32_t i = 0; i < count; i++)
                PUSH(profile->symbols, symbols[i]);
        }
        if (!count || has_symbols(profile, frame, symbols, count))
            return number;
    }
}

uint32_t frames_label(struct profile *profile, const char *name)
{
    struct symbol symbol = {.function = profile_text(profile, name)};
    return frames_named(profile, frames_module(profile, NULL), 0, &symbol, 1);
}

/* Where the parameters open, or the length if there are none. */
static size_t parameters_of(const char *name)
{
    const char *close = strrchr(name, ')');
    if (!close || (close[1] && close[1] != ' '))
        return strlen(name);
    int depth = 0;
    for (const char *at = close; at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth)
            continue;
        /* In "operator()" they are a part of the name. */
        bool is_name = at - name >= 8 && starts_with(at - 8, "operator()");
        return is_name || at[-1] == ' ' || at[-1] == '.' ? strlen(name) : (size_t)(at - name);
    }
    return strlen(name);
}

/* Only a template's instance is written with its result. */
static size_t result_length(const char *name, size_t length)
{
    size_t result = 0;
    int depth = 0;
    for (size_t i = 0; i < length && name[length - 1] == '>'; i++) {
        if (!depth && (!i || name[i - 1] == ' ' || name[i - 1] == ':') &&
            starts_with(name + i, "operator") && !isalnum((unsigned char)name[i + 8]))
            break;
        depth += (strchr("<({[", name[i]) != NULL) - (strchr(">)}]", name[i]) != NULL);
        if (!depth && name[i] == ' ' && !starts_with(name + i, " const::"))
            result = i + 1;
    }
    return result;
}

const char *frames_function(struct profile *profile, const char *name)
{
    if (!*name)
        return NULL;
    if (demangle_applies(name) || !strchr(name, '(')) {
        /* A Go or Java name may contain what looks like the suffix of a compiler's clone. */
        AUTO_FREE char *plain = demangle_applies(name) ? demangle(name) : NULL;
        return profile_text(profile, plain ?: name);
    }
    size_t length = parameters_of(name), start = name[length] ? result_length(name, length) : 0;
    return intern_text(&profile->texts, name + start, length - start);
}

static bool is_allocators(const struct profile *profile, const struct frame *frame)
{
    static const char *const libraries[] = {"libjemalloc", "libtcmalloc", NULL};
    static const char *const beginnings[] = {"je_",        "_rjem_",           "tc_",
                                             "tcmalloc::", "MallocHook::",     "prof_backtrace",
                                             "imalloc",    "prof_tctx_create", NULL};
    static const char *const names[] = {
        "malloc_default", "mallocx",         "rallocx", "do_rallocx",
        "aligned_alloc",  "prof_alloc_prep", NULL};
    const char *function =
        frame->symbol_count
            ? profile->symbols.items[frame->first_symbol + frame->symbol_count - 1].function
            : NULL;
    return matches_any(starts_with, base_name(profile->modules.items[frame->module].path),
                       libraries) ||
           matches_any(starts_with, function, beginnings) || matches_any(equals, function, names);
}

uint32_t frames_in_allocator(const struct profile *profile, const uint32_t *frames, uint32_t depth)
{
    uint32_t count = 0;
    while (count + 1 < depth && is_allocators(profile, &profile->frames.items[frames[count]]))
        count++;
    return count;
}
