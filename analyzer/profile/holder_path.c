#include "profile/holder_path.h"

bool holder_path_equals(const struct holder_path *one, const struct holder_path *other)
{
    if (one->count != other->count || one->is_cycle != other->is_cycle ||
        one->is_vague != other->is_vague)
        return false;
    for (const struct holder_step *a = one->steps, *b = other->steps; a < one->steps + one->count;
         a++, b++)
        if (a->kind != b->kind || a->line != b->line || a->name != b->name ||
            a->function != b->function || a->file != b->file)
            return false;
    return true;
}

static char *bare_text(const struct holder_step *step)
{
    switch (step->kind) {
    case STEP_THREAD_LOCAL:
        return step->name ? xasprintf("thread-local %s", step->name)
                          : xstrdup("thread-local storage");
    case STEP_STACK:
        if (step->name && step->function)
            return xasprintf("%s in %s", step->name, step->function);
        if (step->name)
            return xstrdup(step->name);
        return xasprintf("the stack of %s", step->function ?: "a thread");
    case STEP_SITE:
        return xasprintf("a block made in %s", step->function ?: "?");
    default:
        return xstrdup(step->name ?: "?");
    }
}

char *holder_step_text(const struct holder_step *step)
{
    AUTO_FREE char *bare = bare_text(step);
    return step->file && step->line
               ? xasprintf("%s (%s:%u)", bare, base_name(step->file), step->line)
               : xstrdup(bare);
}

char *holder_path_text(const struct holder_path *path)
{
    char *text;
    size_t size;
    FILE *stream = memory_open(&text, &size);
    for (uint32_t i = 0; path->count && i < path->count + path->is_cycle; i++) {
        AUTO_FREE char *step = holder_step_text(&path->steps[i % path->count]);
        fprintf(stream, "%s%s", i ? " > " : "", step);
    }
    memory_close(stream);
    return text;
}

const char *holder_step_kind(const struct holder_step *step)
{
    static const char *const kinds[STEP_KIND_COUNT] = {
        [STEP_GLOBAL] = "global", [STEP_THREAD_LOCAL] = "thread-local",
        [STEP_STACK] = "stack",   [STEP_MAPPING] = "mapping",
        [STEP_KERNEL] = "kernel", [STEP_CONTAINER] = "container",
        [STEP_OBJECT] = "object", [STEP_SITE] = "site"};
    return kinds[step->kind];
}
