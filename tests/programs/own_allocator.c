/* A program whose malloc comes before any library's. */
#include "pace.h"

static _Alignas(16) char arena[64 << 20];
static size_t used;

void *malloc(size_t size)
{
    used += (size + 15) & ~(size_t)15;
    return used <= sizeof arena ? arena + sizeof arena - used : NULL;
}

void free(void *ptr)
{
    (void)ptr;
}

int main(void)
{
    PACED(step, 9)
        filled(malloc(20000), 20000);
    return 0;
}
