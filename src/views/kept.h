/* Why blocks are still alive, in words. */
#pragma once

#include "causes/places.h"
#include "profile/kept.h"

/* What is said of a share of the blocks: some words, and then perhaps a path. */
struct kept_line {
    double share;
    char words[96];
    const struct holder_path *path;
    bool is_lost;
};

typedef ARRAY(struct kept_line) kept_line_list;

/* With a `site`, it also names another function whose blocks the lost ones hang from. */
struct kept_line kept_loss_line(const struct kept *kept, const struct place *site);
struct kept_line kept_holder_line(const struct holder *holder);

/* A line for the loss and for each large holder. Their words start with a share that is not all. */
kept_line_list kept_lines(const struct kept *kept, const struct place *site);

/* Writes the rest of a line, with its end. */
void kept_write_line(FILE *out, struct kept_line line);

/* All of kept_lines, each after `indent` spaces. */
void kept_write(FILE *out, int indent, const struct kept *kept, const struct place *site);
