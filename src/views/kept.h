/* Why blocks are still alive, in words. */
#pragma once

#include "causes/places.h"
#include "profile/kept.h"

/* A line for the loss and for each large holder, each after `indent` spaces. With a `site`, it also
 * names another function whose blocks the lost ones hang from. */
void kept_write(FILE *out, int indent, const struct kept *kept, const struct place *site);

/* These two write the rest of a line, with its end. */
void kept_write_loss(FILE *out, const struct kept *kept, const struct place *site);
void kept_write_holder(FILE *out, const struct holder *holder);
