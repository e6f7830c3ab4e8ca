#include "files/origin.h"

#include <errno.h>
#include <unistd.h>

pid_t origin_parse_pid(const char *text)
{
    bool is_number = strspn(text, "0123456789") == strlen(text) && strlen(text) <= 9;
    return is_number ? (pid_t)strtol(text, NULL, 10) : 0;
}

struct origin origin_of(const char *operand)
{
    pid_t pid = access(operand, F_OK) == 0 ? 0 : origin_parse_pid(operand);
    return (struct origin){
        .operand = operand, .name = pid ? "the run" : operand, .remote.pid = pid, .latest = -1};
}

void origin_release(struct origin *origin)
{
    close_at(&origin->latest);
}

bool origin_study(struct origin *origin, struct study *study, struct error *error)
{
    if (!origin->remote.pid)
        return study_open(study, origin->operand, error);
    AUTO_CLOSE int recording = remote_recording(&origin->remote, CHANNEL_SNAPSHOT, error);
    return recording >= 0 && study_read(study, recording, origin->name, error);
}

static int open_anew(struct origin *origin, struct error *error)
{
    if (origin->remote.pid)
        return remote_recording(&origin->remote, CHANNEL_PEEK, error);
    /* The name may be another file's by now: a recording is replaced when it is thinned. */
    return study_open_file(origin->operand, error);
}

bool origin_follow(struct origin *origin, int *recording, struct error *error)
{
    *recording = -1;
    bool is_first = origin->latest < 0;
    if (!is_first && !S_ISREG(origin->seen.st_mode))
        return true;
    struct error trouble;
    int file = origin->ended ? -1 : open_anew(origin, is_first ? error : &trouble);
    if (file < 0 && is_first)
        return false;
    /* What was opened last stays readable, and a run that ends adds its last tick to it. */
    origin->ended = origin->remote.gone;
    if (file >= 0) {
        close_at(&origin->latest);
        origin->latest = file;
    }
    struct stat now, before = origin->seen;
    if (fstat(origin->latest, &now) != 0)
        return fail(error, "cannot read %s: %s", origin->name, strerror(errno));
    origin->seen = now;
    if (is_first || now.st_ino != before.st_ino || now.st_size != before.st_size ||
        memcmp(&now.st_mtim, &before.st_mtim, sizeof now.st_mtim) != 0) {
        lseek(origin->latest, 0, SEEK_SET);
        *recording = origin->latest;
    }
    return true;
}
