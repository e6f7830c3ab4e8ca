#include "supervisor/remote.h"

#include "base/progress.h"
#include "supervisor/procfs.h"

enum { REPLY_SECONDS = 60 };

static bool find_channel(struct remote *remote, struct error *error)
{
    pid_t pid = remote->pid;
    AUTO_MAPPINGS struct mappings mappings = procfs_mappings(pid, "maps");
    if (!mappings.text)
        return errno == ENOENT ? fail(error, "there is no process %d", pid)
                               : fail(error, "cannot look at process %d: %s", pid, strerror(errno));
    FOR_EACH(mapping, mappings.all) {
        if (starts_with(mapping->path, "/memfd:" CHANNEL_PREFIX) &&
            strlen(mapping->path) == strlen("/memfd:") + CHANNEL_NAME_CHARS) {
            memcpy(remote->name, mapping->path + strlen("/memfd:"), CHANNEL_NAME_CHARS);
            return true;
        }
    }
    return fail(error, "process %d is not tracked by a heaptrend run or attach", pid);
}

/* The caller owns *attached, which is -1 if no descriptor came with the reply. */
static bool ask(struct remote *remote, struct channel_message *message, int *attached,
                struct error *error)
{
    pid_t pid = remote->pid;
    *attached = -1;
    if (!*remote->name && !find_channel(remote, error))
        return false;
    progress_step("waiting for the supervisor", 0);
    struct ucred peer;
    AUTO_CLOSE int connection = channel_connect(remote->name, 0, &peer);
    remote->gone = connection < 0;
    if (remote->gone)
        return fail(error, "the supervisor of process %d has gone%s", pid,
                    message->request == CHANNEL_SNAPSHOT ? "; take the snapshot from its recording"
                                                         : "");
    if (peer.uid != geteuid() && geteuid() != 0)
        return fail(error, "the run of process %d belongs to user %u", pid, peer.uid);
    /* The supervisor limits a scan by the size of the heap. */
    struct timeval patience = {.tv_sec = message->request == CHANNEL_SCAN ? 0 : REPLY_SECONDS};
    return (setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
            channel_send(connection, *message, -1) &&
            channel_receive(connection, message, attached) > 0) ||
           fail(error, "the supervisor of process %d (pid %d) did not answer", pid, peer.pid);
}

int remote_recording(struct remote *remote, enum channel_request request, struct error *error)
{
    int recording;
    if (ask(remote, &(struct channel_message){.request = request}, &recording, error) &&
        recording < 0)
        error_set(error, "the supervisor of process %d could not pass its recording", remote->pid);
    return recording;
}

int remote_scan(struct remote *remote, struct error *error)
{
    struct channel_message message = {.request = CHANNEL_SCAN};
    snprintf(message.text, sizeof message.text, "%d", remote->pid);
    int recording;
    if (ask(remote, &message, &recording, error) && recording < 0)
        error_set(error, "process %d was not scanned: %.*s", remote->pid, CHANNEL_TEXT_CHARS,
                  *message.text ? message.text : "its supervisor could not pass the recording");
    return recording;
}

bool remote_command(struct remote *remote, struct channel_message *message, struct error *error)
{
    AUTO_CLOSE int attached = -1;
    return ask(remote, message, &attached, error);
}

pid_t remote_supervisor(pid_t pid)
{
    struct remote remote = {.pid = pid};
    struct error ignored;
    struct ucred peer;
    AUTO_CLOSE int connection =
        find_channel(&remote, &ignored) ? channel_connect(remote.name, SOCK_NONBLOCK, &peer) : -1;
    return connection < 0 ? 0 : peer.pid;
}
