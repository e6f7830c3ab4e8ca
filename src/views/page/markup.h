/* Writing HTML and SVG from templates. */
#pragma once

#include "views/calltree.h"

/* Writes a template up to a slot that it must have, such as "{{title}}", and returns the rest. */
const char *markup_until(FILE *out, const char *template, const char *slot);

/* Writes safe text, as the content of an element or an attribute. */
void markup_text(FILE *out, const char *text);

/* Whether a reader can mostly pass over it: an allocator, a container, or the runtime. */
bool markup_is_minor(const struct place *place);

/* For each label, the class that colours its boxes in a flame graph. The caller frees the list. */
const char **markup_tones(const struct analysis *analysis, const struct stacks *stacks);

/* Takes down what the terminal report would print. */
struct dictation {
    FILE *out;
    char *text;
    size_t size;
};

FILE *dictation_start(struct dictation *dictation);
/* The caller frees the text. */
char *dictation_end(struct dictation *dictation);

/* What a flame graph is weighted by at first. */
enum ranking page_weight(const struct analysis *analysis, const struct view_options *options);
