/* Folded stacks, for flamegraph.pl, inferno and speedscope: "main;serve;remember 4096". */
#include <inttypes.h>

#include "views/formats/formats.h"
#include "views/stack_set.h"

/* There are no escapes. A semicolon would split a frame, and a last number read as a weight. */
static char *frame_name(const struct place *place, bool full)
{
    char *name = name_function(place, full), *space = strrchr(name, ' ');
    for (char *at = name; (at = strchr(at, ';'));)
        *at = ':';
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    return name;
}

void folded_write(FILE *out, const struct analysis *analysis, const struct view_options *options)
{
    AUTO_STACK_SET struct stack_set stacks;
    stack_set_init(&stacks, analysis, options, (struct stack_options){0});
    enum ranking ranking = format_ranking(options);
    AUTO_FREE char **names = xcalloc(stacks.labels.count, sizeof *names);
    FOR_EACH(stack, stacks.all) {
        int64_t now = format_weight(analysis, ranking, stack->weights.now[ranking]);
        int64_t before = format_weight(analysis, ranking, stack->weights.before[ranking]);
        if (!now && !before)
            continue;
        for (uint32_t at = stack->depth; at--;) {
            uint32_t label = stack_labels(&stacks, stack)[at];
            if (!names[label])
                names[label] = frame_name(stacks.labels.items[label], options->full_names);
            fputs_unlocked(names[label], out);
            putc_unlocked(at ? ';' : ' ', out);
        }
        /* Two weights make a differential flame graph. */
        if (stacks.compares)
            fprintf(out, "%" PRId64 " ", before);
        fprintf(out, "%" PRId64 "\n", now);
    }
    for (uint32_t i = 0; i < stacks.labels.count; i++)
        free(names[i]);
}
