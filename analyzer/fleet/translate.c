#include "fleet/translate.h"

#include "symbols/symbols.h"

static uint32_t translate_module(struct translation *translation, uint32_t number)
{
    const struct module *module = &translation->from->modules.items[number];
    struct profile *to = translation->to;
    uint32_t *known = &translation->modules[number];
    for (uint32_t i = 0; !*known && module->build_id_size && i < to->modules.count; i++)
        if (to->modules.items[i].build_id_size == module->build_id_size &&
            !memcmp(to->modules.items[i].build_id, module->build_id, module->build_id_size))
            *known = i + 1;
    *known =
        *known ?: profile_module(to, module->path, module->build_id, module->build_id_size) + 1;
    return *known - 1;
}

uint32_t translate_frame(struct translation *translation, const struct module *module,
                         uint64_t offset)
{
    uint32_t number = (uint32_t)(module - translation->from->modules.items);
    return profile_frame(translation->to, translate_module(translation, number), offset);
}

/* One host with the debug files names the frame for all. */
static uint32_t translate_named(struct translation *translation, uint32_t number)
{
    const struct profile *from = translation->from;
    const struct frame *frame = &from->frames.items[number];
    struct profile *to = translation->to;
    uint32_t new_number =
        translate_frame(translation, &from->modules.items[frame->module], frame->offset);
    struct frame *copy = &to->frames.items[new_number];
    copy->function_offset = copy->function_offset ?: frame->function_offset;
    copy->language = copy->language ?: frame->language;
    copy->roles |= frame->roles;
    if (symbols_detail(from, frame) <= symbols_detail(to, copy))
        return new_number;
    copy->first_symbol = to->symbols.count;
    copy->symbol_count = frame->symbol_count;
    for (uint32_t i = 0; i < frame->symbol_count; i++) {
        const struct symbol *symbol = &from->symbols.items[frame->first_symbol + i];
        PUSH(to->symbols, (struct symbol){profile_text(to, symbol->function),
                                          profile_text(to, symbol->file), symbol->line});
    }
    return new_number;
}

struct track *translate_track(struct translation *translation, struct process *into,
                              const struct track *track)
{
    uint32_t frames[PROFILE_MAX_DEPTH];
    for (uint32_t i = 0; i < track->depth; i++) {
        uint32_t *known = &translation->frames[track->frames[i]];
        *known = *known ?: translate_named(translation, track->frames[i]) + 1;
        frames[i] = *known - 1;
    }
    struct track *copy = profile_track(translation->to, into, track->kind, frames, track->depth);
    copy->ageless = track->ageless;
    if (track->holder)
        copy->holder =
            translate_path(translation, &translation->from->paths.items[track->holder - 1]);
    return copy;
}

uint32_t translate_path(struct translation *translation, const struct holder_path *path)
{
    struct profile *to = translation->to;
    struct holder_path copy = *path;
    for (struct holder_step *step = copy.steps; step < copy.steps + copy.count; step++) {
        step->name = profile_text(to, step->name);
        step->function = profile_text(to, step->function);
        step->file = profile_text(to, step->file);
    }
    FOR_EACH(known, to->paths) {
        struct holder_path moved = copy;
        for (uint32_t i = 0; i < moved.count; i++)
            moved.steps[i].line = known->steps[i].line;
        if (holder_path_equals(known, &moved))
            return (uint32_t)(known - to->paths.items) + 1;
    }
    return profile_path(to, &copy);
}

void translation_init(struct translation *translation, struct profile *to,
                      const struct profile *from)
{
    *translation = (struct translation){to, from, xcalloc(from->modules.count, sizeof(uint32_t)),
                                        xcalloc(from->frames.count, sizeof(uint32_t))};
}

void translation_release(struct translation *translation)
{
    free(translation->modules);
    free(translation->frames);
}
