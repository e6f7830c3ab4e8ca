#include "scan/scanned.h"

#include <sys/ioctl.h>
#include <unistd.h>

const struct mapping *scanned_mapping(const struct scanned_process *scanned, uint64_t address)
{
    uint32_t low = 0, high = scanned->mappings.all.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        const struct mapping *mapping = &scanned->mappings.all.items[middle];
        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->end)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

/* A fork does not copy the page tables of a shared mapping, so the copy seems not to use it. */
static const struct scanned_files *files_for(const struct scanned_process *scanned,
                                             uint64_t address)
{
    FOR_EACH(unforked, scanned->unforked)
        if (address >= unforked->start && address < unforked->end)
            return &scanned->live;
    const struct mapping *mapping = scanned_mapping(scanned, address);
    return mapping && mapping->shared ? &scanned->live : &scanned->files;
}

bool scanned_read(const struct scanned_process *scanned, uint64_t address, void *into, size_t size)
{
    return pread(files_for(scanned, address)->memory, into, size, (off_t)address) == (ssize_t)size;
}

uint64_t scanned_word(const struct scanned_process *scanned, uint64_t address)
{
    uint64_t word;
    return scanned_read(scanned, address, &word, sizeof word) ? word : 0;
}

uint64_t scanned_skip_absent(const struct scanned_process *scanned, uint64_t start, uint64_t end)
{
    /* PAGEMAP_SCAN of linux/fs.h, which has it from 6.7. */
    enum { IS_PRESENT = 1 << 3, IS_SWAPPED = 1 << 4 };
    struct {
        uint64_t start, end, categories;
    } first = {0};
    struct pagemap_query {
        uint64_t size, flags, start, end, walk_end, regions, region_count, most_pages;
        uint64_t inverted, all_of, any_of, returned;
    } query = {.size = sizeof query,
               .start = start,
               .end = end,
               .regions = (uintptr_t)&first,
               .region_count = 1,
               .most_pages = 1,
               .any_of = IS_PRESENT | IS_SWAPPED,
               .returned = IS_PRESENT | IS_SWAPPED};
    int found =
        ioctl(files_for(scanned, start)->pagemap, _IOWR('f', 16, struct pagemap_query), &query);
    /* A process that has gone seems to have no pages. To ask about the last one shows that. */
    return found < 0 ? start : found ? first.start : (end - 1) / SCANNED_PAGE * SCANNED_PAGE;
}

bool scanned_written(const struct scanned_process *scanned, uint64_t address, size_t count,
                     bool *written)
{
    enum { GUARD = 58, OF_FILE = 61, SWAPPED = 62, PRESENT = 63 }; /* bits of a pagemap entry */
    const struct mapping *mapping = scanned_mapping(scanned, address);
    if (!mapping)
        return false;
    int pagemap = files_for(scanned, address)->pagemap;
    uint64_t entries[1024];
    for (size_t done = 0; done < count; done += COUNT_OF(entries)) {
        size_t now = count - done < COUNT_OF(entries) ? count - done : COUNT_OF(entries);
        off_t offset = (off_t)((address / SCANNED_PAGE + done) * sizeof *entries);
        if (pread(pagemap, entries, now * sizeof *entries, offset) !=
            (ssize_t)(now * sizeof *entries))
            return false;
        for (size_t i = 0; i < now; i++)
            written[done + i] = (entries[i] >> PRESENT & 1 || entries[i] >> SWAPPED & 1) &&
                                !(entries[i] >> GUARD & 1) &&
                                (mapping->shared || !(entries[i] >> OF_FILE & 1));
    }
    return true;
}
