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
        AUTO_FREE char *name = haskell_name_stored(stored);
        name_frame(profile, frame, name);
    }
    return frame;
}

/* One frame for each module is enough to learn the module's number. */
static uint32_t module_of(const struct names *names, const struct segment_span *span)
{
    uint32_t frame = names_code(names, span->start);
    return names->host.profile->frames.items[frame].module;
}

struct question {
    uint64_t offset;
    bool is_own, has_symbol;
};

/* A symbol nearby is in the same module, which is all that matters here. */
static void ask(struct source *source, void *context)
{
    struct question *question = context;
    uint64_t start;
    const char *own = functions_at(source->functions, question->offset, &start);
    AUTO_FREE char *name = haskell_name_code(
        NULL, own ?: functions_after(source->functions, question->offset) ?: "", own);
    question->has_symbol = own || name;
    question->is_own = name && !haskell_is_library(name);
}

static struct question question_of(const struct names *names, uint32_t module, uint64_t offset)
{
    struct question question = {offset};
    return module && symbols_read(names->host.symbols, names->host.profile, module, ask, &question)
               ? question
               : (struct question){0};
}

void names_add_provenance(const struct names *names)
{
    struct profile *profile = names->host.profile;
    for (uint32_t i = 0; names->provenance && i < names->image->spans.count; i++) {
        struct segment_span span = names->image->spans.items[i];
        uint32_t module = module_of(names, &span);
        for (uint32_t number = profile->named_frames; number < profile->frames.count; number++) {
            struct frame *frame = &profile->frames.items[number];
            if (frame->module != module || frame->symbol_count)
                continue;
            struct symbol symbol =
                provenance_of(names->provenance, profile, frame->offset - 1 + span.bias);
            if (symbol.function) {
                profile_name_frame(profile, number, symbol);
                frame->language = LANGUAGE_HASKELL;
            } else if (!question_of(names, module, frame->offset - 1).has_symbol) {
                /* What has no name beside code that has is a library's, and so heads no finding. */
                frame->roles |= ROLE_SYSTEM;
            }
        }
    }
}

struct search {
    const char *text;
    bool found;
};

static void search_constants(struct source *source, void *context)
{
    struct search *search = context;
    Dwarf_Addr bias;
    Elf *elf = dwfl_module_getelf(source->reported, &bias);
    GElf_Shdr header;
    search->found = false;
    for (Elf_Scn *section = NULL;
         elf && (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        Elf_Data *data =
            header.sh_type == SHT_PROGBITS &&
                    (header.sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == SHF_ALLOC
                ? elf_rawdata(section, NULL)
                : NULL;
        search->found |=
            data && memmem(data->d_buf, data->d_size, search->text, strlen(search->text) + 1);
    }
}

bool names_is_literal(const struct names *names, const char *text)
{
    /* The executable comes first. */
    struct search search = {text};
    uint32_t module = names->image->spans.count ? module_of(names, names->image->spans.items) : 0;
    return module &&
           symbols_read(names->host.symbols, names->host.profile, module, search_constants,
                        &search) &&
           search.found;
}

struct symbol names_symbol(const struct names *names, uint32_t number)
{
    struct profile *profile = names->host.profile;
    names_add_provenance(names);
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

bool names_is_own(void *context, uint64_t code)
{
    const struct names *names = context;
    const struct segment_span *span = image_span(names->image, code);
    if (!span)
        return false;
    struct symbol exact = provenance_of(names->provenance, names->host.profile, code);
    if (exact.function)
        return !haskell_is_library(exact.function);
    return question_of(names, module_of(names, span), code - span->bias).is_own;
}
