/* Tells from the names of a module, a file and a function what sort of code they are. */
#pragma once

#include "profile/profile.h"

/* Many frames share a module, a file or a function, so each text is judged once. Start at zero. */
struct role_cache {
    struct intern texts;
    ARRAY(uint16_t) roles;
};

/* A set of enum role. The texts must be a profile's, which are told apart by their addresses. */
uint16_t roles_by_names(struct role_cache *cache, const struct module *module,
                        struct symbol symbol);
void role_cache_release(struct role_cache *cache);

/* Whether it is one of the functions of Rust's library into which a user's closure is inlined. */
bool roles_name_hides_closure(const char *function);
