/* Writing HTML and SVG from templates. */
#pragma once

#include "views/stack_set.h"

/* Writes a template up to a slot that it must have, such as "{{title}}", and returns the rest. */
const char *markup_until(FILE *out, const char *template, const char *slot);

/* Writes safe text, as the content of an element or an attribute. */
void markup_text(FILE *out, const char *text);

/* Whether a reader can mostly pass over it: an allocator, a container, or the runtime. */
bool markup_is_minor(const struct place *place);

/* For each label, the class that colours its boxes in a flame graph. The caller frees the list. */
const char **markup_tones(const struct analysis *analysis, const struct stack_set *stacks);

/* As view_weight, but growth for two snapshots that differ mostly by their peaks. */
enum ranking markup_weight(const struct analysis *analysis, const struct view_options *options);

/* The bytes that a finding has piled up within the window, by its rate, and so without its peaks.
 */
double markup_grown(const struct analysis *analysis, const struct site *finding);
