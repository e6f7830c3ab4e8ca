#include "supervisor/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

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

static int listen_on(const char *name, enum channel_way way)
{
    /* It must not take the number of a standard stream that is closed. */
    AUTO_CLOSE int low = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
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
    *listener = (struct listener){.sockets = {-1, -1}, .name = CHANNEL_PREFIX};
    size_t prefix = strlen(CHANNEL_PREFIX);
    if (random_hex(listener->name + prefix, CHANNEL_NAME_CHARS - prefix) &&
        random_hex(listener->token, CHANNEL_TOKEN_CHARS))
        listener->sockets[CHANNEL_ABSTRACT] = listen_on(listener->name, CHANNEL_ABSTRACT);
    if (listener->sockets[CHANNEL_ABSTRACT] < 0)
        return fail(error, "cannot open a socket for the tracker: %s", strerror(errno));
    /* With /tmp missing or read-only, only processes in another network namespace go unseen. */
    listener->sockets[CHANNEL_PATH] = listen_on(listener->name, CHANNEL_PATH);
    /* Puts the name among this process's mappings, even while it holds no segment. */
    AUTO_CLOSE int sign = memfd_create(listener->name, MFD_CLOEXEC);
    (void)mmap(NULL, 1, PROT_NONE, MAP_SHARED, sign, 0);
    return true;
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
    for (enum channel_way way = 0; way < CHANNEL_WAYS; way++)
        close_at(&listener->sockets[way]);
}

char *listener_variable(const struct listener *listener)
{
    return xasprintf("%s:%s:%u", listener->name, listener->token, geteuid());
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
    bool valid = size == sizeof message &&
                 getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0;
    /* A worker that has dropped its privileges has the token, but may not look at the others. */
    if (valid && message.request != CHANNEL_CHECK_IN && (peer.uid == geteuid() || peer.uid == 0)) {
        epoll_ctl(epoll, EPOLL_CTL_DEL, connection, NULL);
        *visit = (struct visit){message.request, peer.pid, connection};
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
        for (enum channel_way way = 0; way < CHANNEL_WAYS && connection < 0; way++)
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
