#include "supervisor/ghc/names.h"

#include <inttypes.h>

#include "symbols/haskell.h"
#include "symbols/source.h"
#include "symbols/symbols.h"

static void name_frame(struct profile *profile, uint32_t frame, const char *name)
{
    profile_name_frame(profile, frame, (struct symbol){.function = profile_text(profile, name)});
    profile->frames.items[frame].language = LANGUAGE_HASKELL;
}

uint32_t names_made_up(const struct names *names, const char *module, uint64_t number,
                       const char *text)
{
    struct profile *profile = names->host.profile;
    uint32_t frame = profile_frame(profile, profile_module(profile, module, NULL, 0), number);
    if (runtime_frame_is_unnamed(profile, frame))
        name_frame(profile, frame, text);
    return frame;
}

uint32_t names_label(const struct names *names, enum sort label)
{
    return names_made_up(names, SORT_LABELS, label, heap_words.sorts[label]);
}

/* A frame stands for a return address, so it lies one past the start of the code. */
uint32_t names_code(const struct names *names, uint64_t code)
{
    const struct segment_span *span = image_span(names->image, code);
    uint64_t offset = span ? SEGMENT_FRAME_OFFSET(code + 1 - span->bias) : 0;
    return collector_frame(names->host.collector,
                           SEGMENT_FRAME(span ? span->module : SEGMENT_NO_MODULE, offset));
}

/* A constructor's name is in its info table, where stripping leaves it. */
uint32_t names_constructor(const struct names *names, uint64_t code)
{
    struct profile *profile = names->host.profile;
    uint32_t frame = names_code(names, code);
    bool wanted = profile->frames.items[frame].module && runtime_frame_is_unnamed(profile, frame);
    AUTO_FREE char *stored = wanted ? image_constructor_name(names->image, code) : NULL;
    if (stored) {
        AUTO_FREE char *name = haskell_name_constructor(stored);
        name_frame(profile, frame, name);
    }
    return frame;
}

struct symbol names_symbol(const struct names *names, uint32_t number)
{
    struct profile *profile = names->host.profile;
    while (profile->named_frames <= number)
        symbols_name_next(names->host.symbols, profile);
    const struct frame *frame = &profile->frames.items[number];
    struct symbol symbol =
        frame->symbol_count ? profile->symbols.items[frame->first_symbol + frame->symbol_count - 1]
                            : (struct symbol){0};
    if (!symbol.function) {
        AUTO_FREE char *place = xasprintf(
            "%s+0x%" PRIx64, base_name(profile->modules.items[frame->module].path), frame->offset);
        symbol.function = profile_text(profile, place);
    }
    return symbol;
}

struct question {
    uint64_t offset;
    bool is_own;
};

/* A symbol nearby is in the same module, which is all that matters here. */
static void ask(struct source *source, void *context)
{
    struct question *question = context;
    uint64_t start;
    const char *own = functions_at(source->functions, question->offset, &start);
    AUTO_FREE char *name = haskell_name_code(
        NULL, own ?: functions_after(source->functions, question->offset) ?: "", own);
    question->is_own = name && !haskell_is_library(name);
}

bool names_is_own(void *context, uint64_t code)
{
    const struct names *names = context;
    const struct segment_span *span = image_span(names->image, code);
    if (!span)
        return false;
    struct question question = {code - span->bias};
    /* One frame for each module is enough to learn the module's number. */
    uint32_t frame = names_code(names, span->start);
    uint32_t module = names->host.profile->frames.items[frame].module;
    return module &&
           symbols_read(names->host.symbols, names->host.profile, module, ask, &question) &&
           question.is_own;
}
