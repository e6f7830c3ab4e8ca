/*
 * Allocates from as many different stacks as it is told to, and keeps one block of each.
 *
 * usage: stacks STACKS ROUNDS
 */
#include "../pace.h"

static void branch(long path, bool keep);

static NOINLINE void left(long path, bool keep)
{
    branch(path, keep);
    KEEP(1);
}

static NOINLINE void right(long path, bool keep)
{
    branch(path, keep);
    KEEP(2);
}

static NOINLINE void branch(long path, bool keep)
{
    if (path > 1)
        (path % 2 ? left : right)(path / 2, keep);
    else if (keep)
        filled(malloc(LEAK_BYTES), LEAK_BYTES);
    else
        free(filled(malloc(64), 64));
    KEEP(path);
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage: stacks STACKS ROUNDS");
    long stacks = strtol(argv[1], NULL, 10), rounds = strtol(argv[2], NULL, 10);
    for (long round = 0; round < rounds; round++)
        for (long path = 1; path <= stacks; path++)
            branch(path, path % rounds == round);
    return 0;
}
