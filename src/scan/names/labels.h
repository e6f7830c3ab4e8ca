/* Short names for types and variables, and what the standard libraries' names mean. */
#pragma once

#include "profile/holder_path.h"
#include "symbols/roles.h"

struct label {
    char text[HOLDER_MAX_NAME];
};

/* Appends as much as fits, without templates' arguments or control characters. */
void label_add(struct label *label, const char *text);
struct label label_from(const char *text);

/* The profile's copy of a name from a symbol or DWARF, demangled and shortened. NULL stays NULL. */
const char *label_keep(struct profile *profile, const char *name);

struct class_name {
    const char *label; /* of the object itself, if the class is a shared_ptr's control block */
    const char *type;  /* as DWARF would name it; NULL for a control block */
};

/* From a demangled symbol. All NULL unless it is a vtable's, or the name in a type_info. */
struct class_name label_class(struct profile *profile, const char *symbol);

/* These take the label of a type from a standard library. */
bool label_is_container(const char *label);
bool label_is_map(const char *label);
bool label_is_buffer(const char *label); /* a container whose elements lie in one block */
bool label_is_smart_pointer(const char *label);
bool label_is_wrapper(const char *label); /* it stands for its first parameter */

/* What is not known is NULL. */
struct site_label {
    const char *function;  /* the innermost that is no allocator's, container's or runtime's */
    const char *container; /* whose code made the allocation on that function's behalf */
};

struct site_label label_site(const struct profile *profile, struct role_cache *roles,
                             const struct track *site);
