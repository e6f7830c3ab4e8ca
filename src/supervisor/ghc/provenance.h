/* The places in the source that -finfo-table-map has put into a program. Stripping leaves them. */
#pragma once

#include "profile/profile.h"
#include "supervisor/ghc/image.h"

struct provenance;

/* NULL if the program has none that can be read. The image must outlive it. */
struct provenance *provenance_new(struct image *image);
void provenance_free(struct provenance *provenance);

/* Its function is NULL if the code has no name there. Texts are the profile's. It takes NULL. */
struct symbol provenance_of(const struct provenance *provenance, struct profile *profile,
                            uint64_t code);
