/* The input is an .eh_frame_hdr and what follows it, after the two bytes of an address near by. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cfi.h"

enum { ROOM = 64 << 10 };

/* Its offsets cannot reach further than this, so that a wild read meets nothing else. */
#define REACH ((size_t)64 << 30)

static bool read_anything(void *context, uintptr_t address, uintptr_t *word)
{
    (void)context;
    *word = hash_mix(address, 1);
    return address % 8 == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t *room;
    if (!room) {
        room =
            (uint8_t *)mmap(NULL, 2 * REACH, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + REACH;
        if (mprotect(room, ROOM, PROT_READ | PROT_WRITE) != 0)
            abort();
    }
    int16_t offset;
    if (size < sizeof offset || size > ROOM)
        return 0;
    memcpy(&offset, data, sizeof offset);
    size -= sizeof offset;
    uint8_t *header = memcpy(room + ROOM - size, data + sizeof offset, size);
    struct cfi_row row;
    if (cfi_find(header, (uintptr_t)header + (uintptr_t)offset, &row))
        cfi_step(header, &row, (struct cfi_reader){read_anything}, &(struct all_registers){0});
    memset(header, 0, size);
    return 0;
}
