#include "supervisor/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "supervisor/procfs.h"

enum {
    /*
     * Descriptors in flight count against their sender's limit on open files, often 1,024. While
     * the supervisor is stopped, the queue must leave the program room to pass its own.
     */
    BACKLOG = 512,
    MAX_WAITING = 256,
};

static bool random_hex(char *text, size_t digits)
{
    uint8_t bytes[CHANNEL_TOKEN_CHARS];
    if (getrandom(bytes, digits, 0) != (ssize_t)digits)
        return false;
    for (size_t i = 0; i < digits; i++)
        text[i] = "0123456789abcdef"[bytes[i] % 16];
    return true;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Takes the socket, which may be -1. */
static int listen_on(int fresh, const char *name, enum channel_way way)
{
    /* It must not take the number of a standard stream that is closed. */
    AUTO_CLOSE int low = fresh;
    AUTO_CLOSE int listening = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct sockaddr_un address;
    socklen_t length = channel_address(&address, name, way);
    /* Workers may run as any user. The token and the peer's credentials are the guard. */
    mode_t mask = umask(0);
    bool bound = listening >= 0 && bind(listening, (struct sockaddr *)&address, length) == 0;
    umask(mask);
    return bound && listen(listening, BACKLOG) == 0 ? take_descriptor(&listening) : -1;
}

bool listener_open(struct listener *listener, struct error *error)
{
    *listener = (struct listener){.sockets = {-1, -1, -1}, .name = CHANNEL_PREFIX};
    size_t prefix = strlen(CHANNEL_PREFIX);
    if (random_hex(listener->name + prefix, CHANNEL_NAME_CHARS - prefix) &&
        random_hex(listener->token, CHANNEL_TOKEN_CHARS))
        listener->sockets[CHANNEL_ABSTRACT] =
            listen_on(new_socket(), listener->name, CHANNEL_ABSTRACT);
    if (listener->sockets[CHANNEL_ABSTRACT] < 0)
        return fail(error, "cannot open a socket for the tracker: %s", strerror(errno));
    /* With /tmp missing or read-only, only processes in another network namespace go unseen. */
    listener->sockets[CHANNEL_PATH] = listen_on(new_socket(), listener->name, CHANNEL_PATH);
    /* Puts the name among this process's mappings, even while it holds no segment. */
    AUTO_CLOSE int sign = memfd_create(listener->name, MFD_CLOEXEC);
    (void)mmap(NULL, 1, PROT_NONE, MAP_SHARED, sign, 0);
    return true;
}

static bool enter_namespace(pid_t pid, const char *kind)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/%s", pid, kind);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    return setns(file, 0) == 0;
}

void listener_reach(struct listener *listener, pid_t pid)
{
    if (procfs_shares_namespace(pid, "net"))
        return;
    /* There is no way back from a user namespace, so a child that shares our descriptors goes. */
    AUTO_CLOSE int slot = new_socket();
    pid_t child = slot < 0 ? -1 : (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        bool entered = enter_namespace(pid, "net") ||
                       (enter_namespace(pid, "user") && enter_namespace(pid, "net"));
        int fresh = entered ? new_socket() : -1;
        _exit(fresh < 0 || dup3(fresh, slot, O_CLOEXEC) < 0 || close(fresh) != 0);
    }
    int status;
    if (child > 0 && waitpid(child, &status, 0) == child && !status)
        listener->sockets[LISTENER_ABROAD] =
            listen_on(take_descriptor(&slot), listener->name, CHANNEL_ABSTRACT);
}

void listener_close(struct listener *listener)
{
    FOR_EACH(connection, listener->waiting)
        close(*connection);
    free(listener->waiting.items);
    struct sockaddr_un address;
    channel_address(&address, listener->name, CHANNEL_PATH);
    if (listener->sockets[CHANNEL_PATH] >= 0)
        unlink(address.sun_path);
    for (size_t way = 0; way < LISTENER_SOCKETS; way++)
        close_at(&listener->sockets[way]);
}

char *listener_variable(const struct listener *listener, bool paused)
{
    return xasprintf("%s:%s:%u%s", listener->name, listener->token, geteuid(),
                     paused ? CHANNEL_PAUSED : "");
}

static bool knows_token(const struct listener *listener, const struct channel_message *message)
{
    unsigned difference = 0;
    for (size_t i = 0; i < CHANNEL_TOKEN_CHARS; i++)
        difference |= (uint8_t)(listener->token[i] ^ message->token[i]);
    return !difference;
}

enum hearing { SILENT, REFUSED, HEARD };

/* Unless the connection is silent, it is closed or has passed to the visit. */
static enum hearing hear(const struct listener *listener, int epoll, int connection,
                         struct visit *visit)
{
    struct channel_message message = {0};
    struct ucred peer = {0};
    socklen_t peer_size = sizeof peer;
    AUTO_CLOSE int attached = -1;
    ssize_t size = channel_receive(connection, &message, &attached);
    if (size < 0 && errno == EAGAIN)
        return SILENT;
    /* A command of the first release sends no text. */
    bool valid = size >= (ssize_t)offsetof(struct channel_message, text) &&
                 getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0;
    /* A worker that has dropped its privileges has the token, but may not look at the others. */
    if (valid && message.request != CHANNEL_CHECK_IN && (peer.uid == geteuid() || peer.uid == 0)) {
        epoll_ctl(epoll, EPOLL_CTL_DEL, connection, NULL);
        *visit = (struct visit){message.request, peer.pid, connection};
        memcpy(visit->text, message.text, CHANNEL_TEXT_CHARS);
        return HEARD;
    }
    close(connection);
    if (!valid || message.request != CHANNEL_CHECK_IN || attached < 0 ||
        !knows_token(listener, &message))
        return REFUSED;
    *visit = (struct visit){CHANNEL_CHECK_IN, peer.pid, take_descriptor(&attached)};
    return HEARD;
}

static void stop_waiting(struct listener *listener, uint32_t index)
{
    int *at = &listener->waiting.items[index];
    memmove(at, at + 1, (--listener->waiting.count - index) * sizeof *at);
}

bool listener_next(struct listener *listener, int epoll, struct visit *visit)
{
    /* The order matters: a process checks in once after its fork, and again after its exec. */
    for (int accepted = 0; accepted < BACKLOG; accepted++) {
        int connection = -1;
        for (size_t way = 0; way < LISTENER_SOCKETS && connection < 0; way++)
            connection = accept4(listener->sockets[way], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (connection >= 0) {
            struct epoll_event event = {EPOLLIN, {.ptr = listener}};
            epoll_ctl(epoll, EPOLL_CTL_ADD, connection, &event);
            PUSH(listener->waiting, connection);
        }
        for (uint32_t i = 0; i < listener->waiting.count;) {
            enum hearing hearing = hear(listener, epoll, listener->waiting.items[i], visit);
            if (hearing == SILENT) {
                i++;
                continue;
            }
            stop_waiting(listener, i);
            if (hearing == HEARD)
                return true;
        }
        if (listener->waiting.count > MAX_WAITING) {
            close(listener->waiting.items[0]);
            stop_waiting(listener, 0);
        }
        if (connection < 0)
            break;
    }
    return false;
}
