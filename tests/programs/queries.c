/* The C library of Queries.hs. Each call waits, as for a server, before it allocates its answer. */
#include <stdlib.h>
#include <unistd.h>

char *query_user(int size);
char *query_order(int size);

static inline __attribute__((always_inline)) char *answer(int size, char kind)
{
    usleep(4000);
    char *row = malloc((size_t)size);
    if (row)
        row[0] = kind;
    return row;
}

char *query_user(int size)
{
    return answer(size, 'u');
}

char *query_order(int size)
{
    return answer(size, 'o');
}
