/* The input is a perf map, which is read in two halves as Node's and as a JVM's. */
#include "symbols/perf_map.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_as(enum language language, const uint8_t *data, size_t size)
{
    static const uint64_t addresses[] = {0, 0x1000, 0x2008, 0x3010, 0x4000, 0x5000, UINT64_MAX};
    AUTO_PROFILE struct profile *profile = profile_new();
    AUTO_CLOSE int file = memfd_create("map", MFD_CLOEXEC);
    struct perf_map map = {.language = language};
    for (size_t part = size / 2; part <= size; part += size - size / 2 ?: 1) {
        if (pwrite(file, data, part, 0) < 0 || !perf_map_read(&map, file) || map.bytes_read > part)
            abort();
        struct perf_code codes[COUNT_OF(addresses)];
        perf_map_find(&map, file, profile, addresses, codes, COUNT_OF(addresses));
        for (size_t i = 0; i < COUNT_OF(addresses); i++)
            if (strchr(codes[i].symbol.function ?: "", '\n') ||
                strpbrk(codes[i].symbol.file ?: "", "?#\n"))
                abort();
    }
    perf_map_release(&map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as(LANGUAGE_NATIVE, data, size);
    read_as(LANGUAGE_JAVA, data, size);
    return 0;
}
