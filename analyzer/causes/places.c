#include "causes/places.h"

#include <inttypes.h>

#include "symbols/roles.h"

void places_init(struct places *places, const struct profile *profile)
{
    AUTO_INTERN struct intern functions = {0}, lines = {0};
    struct role_cache cache = {0};
    *places = (struct places){.routes = xcalloc(profile->frames.count, sizeof(struct route))};
    for (uint32_t number = 0; number < profile->frames.count; number++) {
        const struct frame *frame = &profile->frames.items[number];
        uint32_t count = frame->symbol_count ?: 1;
        places->routes[number] = (struct route){places->steps.count, count};
        for (uint32_t i = 0; i < count; i++) {
            struct place place = {&profile->modules.items[frame->module], frame->offset,
                                  .language = frame->language};
            if (frame->symbol_count)
                place.symbol = profile->symbols.items[frame->first_symbol + i];
            /* Texts are interned, so their addresses identify them. */
            uint64_t function_key[] = {
                frame->module, (uintptr_t)place.symbol.function,
                place.symbol.function ? 0 : frame->function_offset ?: frame->offset};
            place.function = intern_number(&functions, function_key, sizeof function_key);
            /* A runtime may compile one function many times, so its offsets tell nothing apart. */
            uint64_t call = frame->roles ? 0 : frame->offset;
            uint64_t line_key[] = {place.function, (uintptr_t)place.symbol.file,
                                   place.symbol.line ?: call};
            uint32_t line = intern_number(&lines, line_key, sizeof line_key);
            if (line == places->all.count) {
                place.roles = frame->roles | roles_by_names(&cache, place.module, place.symbol);
                places->any_own |= !(place.roles & (ROLE_PLUMBING | ROLE_SYSTEM));
                PUSH(places->all, place);
            }
            places->all.items[line].several_calls |=
                places->all.items[line].offset != frame->offset;
            PUSH(places->steps, line);
        }
    }

    places->function_count = functions.count;
    role_cache_release(&cache);
}

void places_release(struct places *places)
{
    free(places->all.items);
    free(places->steps.items);
    free(places->routes);
}

char *place_key(const struct place *place)
{
    if (place->symbol.function)
        return xstrdup(place->symbol.function);
    return xasprintf("%s+0x%" PRIx64, base_name(place->module->path), place->offset);
}
