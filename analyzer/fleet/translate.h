/* Carries one host's code and stacks over into the fleet's profile. */
#pragma once

#include "profile/profile.h"

struct translation {
    struct profile *to;
    const struct profile *from;
    uint32_t *modules, *frames; /* one more than the new number; 0 until it is needed */
};

void translation_init(struct translation *translation, struct profile *to,
                      const struct profile *from);
void translation_release(struct translation *translation);

/* Modules with one build id are one module, wherever each host keeps it. */
uint32_t translate_frame(struct translation *translation, const struct module *module,
                         uint64_t offset);
struct track *translate_track(struct translation *translation, struct process *into,
                              const struct track *track);

/* As a portion refers to it. Paths that differ only in their lines, as builds do, are one. */
uint32_t translate_path(struct translation *translation, const struct holder_path *path);
