#include "supervisor/segments.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

static _Atomic uint64_t mapped_bytes;

/* Under a limit on address space, half of it is kept for the supervisor's own work. */
static bool has_room(void)
{
    struct rlimit space = {RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &space);
    return mapped_bytes + sizeof(struct segment) <= space.rlim_cur / 2;
}

struct segment *segment_map(int file, enum blind *blind)
{
    /* Without the seal the process could shrink the file, and a read here would raise SIGBUS. */
    struct stat status;
    int seals = fcntl(file, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file, &status) != 0 ||
        status.st_size != sizeof(struct segment)) {
        *blind = BLIND_UNKNOWN;
        return NULL;
    }
    void *segment =
        has_room() ? mmap(NULL, sizeof(struct segment), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                   : MAP_FAILED;
    if (segment == MAP_FAILED) {
        *blind = BLIND_NO_ROOM;
        return NULL;
    }
    mapped_bytes += sizeof(struct segment);
    return segment;
}

void segment_unmap(struct segment *segment)
{
    if (segment && munmap(segment, sizeof *segment) == 0)
        mapped_bytes -= sizeof *segment;
}

enum blind segment_blindness(uint32_t flags)
{
    static const struct {
        enum segment_blind flag;
        enum blind blind;
    } reasons[] = {
        {SEGMENT_BLIND_KERNEL, BLIND_KERNEL},
        {SEGMENT_BLIND_NO_SEGMENT, BLIND_NO_SEGMENT},
        {SEGMENT_BLIND_REDIRECTED, BLIND_REDIRECTED},
        {SEGMENT_BLIND_OWN_ALLOCATOR, BLIND_OWN_ALLOCATOR},
        {SEGMENT_BLIND_STRIPPED, BLIND_STRIPPED_ALLOCATOR},
        {SEGMENT_BLIND_INLINED, BLIND_INLINED_ALLOCATOR},
        {SEGMENT_BLIND_UNPATCHED, BLIND_UNPATCHED_ALLOCATOR},
        {SEGMENT_BLIND_SIDE_DOORS, BLIND_SIDE_DOORS},
        {SEGMENT_BLIND_UNKNOWN_ENTRY, BLIND_UNKNOWN_ENTRY},
        {SEGMENT_BLIND_FULL, BLIND_FULL},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (flags & reasons[i].flag)
            return reasons[i].blind;
    return BLIND_NOT;
}
