#include "supervisor/inbox.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "supervisor/lapses.h"
#include "supervisor/thread.h"

enum {
    /* Most children of a storm have ended after this long, and then cost no mapping. */
    BATCH_MS = 2,
    /* Beyond this the kernel's queue fills, and trackers try again later. */
    MAX_VISITS = 1 << 15,
};

struct inbox {
    const struct listener *listener;
    pid_t root;
    int epoll; /* of the sockets, the silent connections and `stop` */
    int ready, stop;
    _Atomic bool stopping, overflowed;
    bool has_thread;
    pthread_t thread;
    pthread_mutex_t lock; /* guards what follows */
    ARRAY(int) silent;    /* connections that have not spoken yet, oldest first */
    ARRAY(struct visit) visits;
    uint32_t taken; /* of the visits */
};

static bool knows_token(const struct listener *listener, const struct channel_message *message)
{
    unsigned difference = 0;
    for (size_t i = 0; i < CHANNEL_TOKEN_CHARS; i++)
        difference |= (uint8_t)(listener->token[i] ^ message->token[i]);
    return !difference;
}

/* A tracker that gives no reason did send a segment, and the kernel had no descriptor for it. */
static struct check_in take_check_in(const struct inbox *inbox, pid_t pid, int file, uint32_t flags)
{
    struct check_in check_in = {pid};
    if (file < 0)
        check_in.blind = segment_blindness(flags) ?: BLIND_NO_ROOM;
    else if (pid == inbox->root || kill(pid, 0) == 0 || errno != ESRCH)
        check_in.segment = segment_map(file, &check_in.blind);
    return check_in;
}

/* False while the connection is silent. Otherwise it is closed, or has passed to a visit. */
static bool hear(struct inbox *inbox, int connection)
{
    struct channel_message message = {0};
    struct ucred peer = {0};
    socklen_t peer_size = sizeof peer;
    AUTO_CLOSE int attached = -1;
    ssize_t size = channel_receive(connection, &message, &attached);
    if (size < 0 && errno == EAGAIN)
        return false;
    /* A command of the first release sends no text. */
    bool valid = size >= (ssize_t)offsetof(struct channel_message, text);
    if ((size < 0 && errno != ECONNRESET) ||
        (valid && getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0)) {
        lapses_note("hear a process that was starting");
        valid = false;
    }
    struct visit visit = {message.request, .connection = -1, .file = -1};
    bool is_from_tracker = message.request == CHANNEL_CHECK_IN || message.request == CHANNEL_PLAN;
    /* A worker that has dropped its privileges has the token, but may not look at the others. */
    valid &= is_from_tracker ? knows_token(inbox->listener, &message)
                             : peer.uid == geteuid() || peer.uid == 0;
    if (valid && message.request != CHANNEL_CHECK_IN) {
        epoll_ctl(inbox->epoll, EPOLL_CTL_DEL, connection, NULL);
        visit.connection = connection;
        visit.file = take_descriptor(&attached);
        memcpy(visit.text, message.text, CHANNEL_TEXT_CHARS);
        PUSH(inbox->visits, visit);
        return true;
    }
    close(connection);
    if (valid) {
        visit.check_in = take_check_in(inbox, peer.pid, attached, message.blind);
        PUSH(inbox->visits, visit);
    }
    return true;
}

static void watch(const struct inbox *inbox, int descriptor)
{
    epoll_ctl(inbox->epoll, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){EPOLLIN});
}

static void hear_the_silent(struct inbox *inbox)
{
    uint32_t kept = 0, spare = inbox->listener->backlog / 2 + 1;
    FOR_EACH(connection, inbox->silent) {
        if (hear(inbox, *connection))
            continue;
        if (&LAST(inbox->silent) - connection < spare)
            inbox->silent.items[kept++] = *connection;
        else
            close(*connection);
    }
    inbox->silent.count = kept;
}

static int accept_any(const struct listener *listener)
{
    int connection = -1;
    for (size_t way = 0; way < LISTENER_SOCKETS && connection < 0; way++) {
        if (listener->sockets[way] < 0)
            continue;
        connection = accept4(listener->sockets[way], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (connection < 0 && errno != EAGAIN && errno != ECONNABORTED)
            lapses_note("hear a process that was starting");
    }
    return connection;
}

/* Under the lock. The order matters: a process checks in after its fork, and again after its exec.
 */
static void drain(struct inbox *inbox)
{
    for (uint32_t accepted = 0; inbox->visits.count - inbox->taken < MAX_VISITS; accepted++) {
        if (accepted > inbox->listener->backlog) {
            inbox->overflowed = true;
            break;
        }
        int connection = accept_any(inbox->listener);
        hear_the_silent(inbox);
        if (connection < 0)
            break;
        if (!hear(inbox, connection)) {
            watch(inbox, connection);
            PUSH(inbox->silent, connection);
        }
    }
}

static void *serve(void *context)
{
    struct inbox *inbox = context;
    struct pollfd awaited[] = {{inbox->epoll, POLLIN}, {inbox->stop, POLLIN}};
    while (poll(awaited, COUNT_OF(awaited), -1), !inbox->stopping) {
        pthread_mutex_lock(&inbox->lock);
        drain(inbox);
        if (inbox->visits.count)
            eventfd_write(inbox->ready, 1);
        pthread_mutex_unlock(&inbox->lock);
        poll(&(struct pollfd){inbox->stop, POLLIN}, 1, BATCH_MS);
    }
    return NULL;
}

struct inbox *inbox_open(const struct listener *listener, pid_t root)
{
    struct inbox *inbox = xcalloc(1, sizeof *inbox);
    *inbox = (struct inbox){.listener = listener,
                            .root = root,
                            .epoll = epoll_create1(EPOLL_CLOEXEC),
                            .ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                            .stop = eventfd(0, EFD_CLOEXEC),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t way = 0; way < LISTENER_SOCKETS; way++)
        watch(inbox, listener->sockets[way]);
    /* Without the thread, visits wait for the next tick. */
    inbox->has_thread =
        inbox->epoll >= 0 && inbox->stop >= 0 && thread_start(&inbox->thread, serve, inbox);
    return inbox;
}

void inbox_close(struct inbox *inbox)
{
    inbox->stopping = true;
    if (inbox->has_thread && eventfd_write(inbox->stop, 1) != 0)
        return;
    if (inbox->has_thread)
        pthread_join(inbox->thread, NULL);
    for (uint32_t i = inbox->taken; i < inbox->visits.count; i++) {
        segment_unmap(inbox->visits.items[i].check_in.segment);
        close_at(&inbox->visits.items[i].connection);
        close_at(&inbox->visits.items[i].file);
    }
    FOR_EACH(connection, inbox->silent)
        close(*connection);
    close_at(&inbox->epoll);
    close_at(&inbox->ready);
    close_at(&inbox->stop);
    free(inbox->silent.items);
    free(inbox->visits.items);
    free(inbox);
}

int inbox_descriptor(const struct inbox *inbox)
{
    return inbox->ready;
}

bool inbox_next(struct inbox *inbox, struct visit *visit)
{
    pthread_mutex_lock(&inbox->lock);
    if (inbox->taken == inbox->visits.count) {
        inbox->taken = inbox->visits.count = 0;
        drain(inbox);
    }
    bool any = inbox->taken < inbox->visits.count;
    if (any)
        *visit = inbox->visits.items[inbox->taken++];
    else
        eventfd_read(inbox->ready, &(eventfd_t){0});
    pthread_mutex_unlock(&inbox->lock);
    return any;
}

bool inbox_overflowed(struct inbox *inbox)
{
    return atomic_exchange(&inbox->overflowed, false);
}
