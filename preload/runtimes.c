#include "runtimes.h"

#include "ghc/runtime.h"
#include "go/runtime.h"
#include "jit/runtime.h"
#include "python/runtime.h"

static const struct runtime *const rows[] = {
    &go_row,
    &jit_row,
    &ghc_row,
    &python_row,
};

void runtimes_introduce(void)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i]->introduce)
            rows[i]->introduce();
}

void runtimes_adopt(void)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i]->adopt)
            rows[i]->adopt();
}

bool runtimes_take_mapping(uintptr_t start, uintptr_t end, const void *caller)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i]->takes_mapping && rows[i]->takes_mapping(start, end, caller))
            return true;
    return false;
}

void runtimes_continue_stack(struct segment *segment, const struct walk_end *end,
                             struct call_stack *stack)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i]->continue_stack)
            rows[i]->continue_stack(segment, end, stack);
}
