/*
 * Serves every reader of another profiler's format: the seeds decide which. An input is read as one
 * file, or as several if it has a separator, and some of what reads is then analysed and shown.
 */
#include "formats/import.h"

#include <sys/mman.h>
#include <unistd.h>

#include "views/view.h"

#define SEPARATOR "\n=next file=\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void use(const struct imported *imported, size_t size)
{
    static FILE *out;
    out = out ?: fopen("/dev/null", "we");
    if (!imported->profile || size % 4)
        return;
    AUTO_ANALYSIS struct analysis analysis;
    analysis_run(&analysis, imported->profile, &(struct selection){0});
    views->write(out, &analysis, &(struct view_options){.lists_sites = true, .limit = 20});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct importer *importer = importer_new((struct import_options){
        .one_process = size % 3 == 0, .unsaved = size % 5 == 0, .unnamed = true});
    bool read = true;
    const uint8_t *end = data + size;
    for (unsigned number = 0; read && data; number++) {
        const uint8_t *next = memmem(data, (size_t)(end - data), SEPARATOR, strlen(SEPARATOR));
        AUTO_CLOSE int file = memfd_create("input", MFD_CLOEXEC);
        AUTO_FREE char *name = size % 5 ? xasprintf("in.%04u.heap", number)
                                        : xasprintf("in.%u.%u.f.heap", number % 2, number);
        AUTO_IMPORTED struct imported imported = {0};
        read = pwrite(file, data, (size_t)((next ?: end) - data), 0) >= 0 &&
               importer_add(importer, file, name, &imported, &error);
        use(&imported, size);
        data = next ? next + strlen(SEPARATOR) : NULL;
    }
    while (read) {
        AUTO_IMPORTED struct imported imported = {0};
        read = importer_finish(importer, &imported, &error) && imported.profile;
        use(&imported, size);
    }
    importer_free(importer);
    return 0;
}
