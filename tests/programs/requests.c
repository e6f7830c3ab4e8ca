/*
 * Parses requests with a library, and never releases what that returns.
 *
 * usage: requests SECONDS
 */
#include <jansson.h>

#include "pace.h"

static NOINLINE size_t parse_request(const char *text)
{
    return json_array_size(json_loads(text, 0, NULL));
}

int main(int argc, char **argv)
{
    size_t items = 0;
    PACED(step, argc > 1 ? strtod(argv[1], NULL) : 8)
        items += parse_request("[{}, {}, {}, {}, {}, {}]");
    printf("parsed %zu items\n", items);
    return 0;
}
