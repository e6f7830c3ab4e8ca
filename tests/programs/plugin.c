/* Built twice, with another NAME and another size of FRAME. */
#include "pace.h"

#ifndef NAME
#define NAME plugin
#define FRAME 8
#endif

void *enter(void);

static NOINLINE void *NAME(void)
{
    char local[FRAME];
    KEEP(local);
    return filled(malloc(LEAK_BYTES), LEAK_BYTES);
}

void *enter(void)
{
    void *block = NAME();
    KEEP(block);
    return block;
}
