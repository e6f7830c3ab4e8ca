#include "exporter/textfile.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "exporter/metrics.h"

/* The collector reads only names that end in .prom. */
static char *draft_name(const char *path)
{
    return xasprintf("%s.%d.tmp", path, getpid());
}

/* The folder is often shared, so whatever is at the name already is not written through. */
static FILE *open_draft(const char *draft)
{
    unlink(draft);
    return fopen(draft, "wxe");
}

bool textfile_check(const char *path, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) == 0) {
        if (!S_ISREG(status.st_mode))
            return fail(error, "--textfile needs a regular file, which %s is not", path);
        char start[sizeof METRICS_START] = "";
        AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
        if (status.st_size &&
            (read(file, start, sizeof start - 1) < 0 || !equals(start, METRICS_START)))
            return fail(error, "%s does not hold heaptrend's metrics, and they would destroy it",
                        path);
    }
    AUTO_FREE char *draft = draft_name(path);
    FILE *out = open_draft(draft);
    if (!out)
        return fail(error, "cannot write %s: %s", path, strerror(errno));
    fclose(out);
    unlink(draft);
    return true;
}

bool textfile_write(const char *path, const char *metrics, struct error *error)
{
    AUTO_FREE char *draft = draft_name(path);
    FILE *out = open_draft(draft);
    bool written = out && fputs(metrics, out) >= 0;
    if (out && fclose(out) == 0 && written && rename(draft, path) == 0)
        return true;
    error_set(error, "cannot write %s: %s", path, strerror(errno));
    unlink(draft);
    return false;
}
