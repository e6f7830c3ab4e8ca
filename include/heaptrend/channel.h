/*
 * How a process reaches a supervisor: one message on a local SOCK_SEQPACKET socket.
 *
 * Anybody can see and bind its names, so each end checks the other. A tracker proves that it
 * belongs to the run with the token from its environment, and hands its segment only to the user
 * who started the run. A segment's memfd bears the socket's name, which is how a command finds the
 * supervisor of a pid.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Holds "NAME:TOKEN:UID", and then CHANNEL_PAUSED if processes are to start paused. */
#define CHANNEL_VARIABLE "HEAPTREND_RUN"
#define CHANNEL_PAUSED ":paused"
#define CHANNEL_PREFIX "heaptrend."
#define CHANNEL_FOLDER "/tmp"

enum {
    CHANNEL_NAME_CHARS = sizeof CHANNEL_PREFIX - 1 + 16,
    CHANNEL_TOKEN_CHARS = 32,
    CHANNEL_TEXT_CHARS = 200,
};

enum channel_request {
    CHANNEL_CHECK_IN = 1, /* carries the segment's descriptor, or `blind`; no reply */
    CHANNEL_SNAPSHOT,     /* the reply carries the recording's descriptor */
    CHANNEL_PEEK,         /* the same, as of the latest tick */
    CHANNEL_PAUSE,
    CHANNEL_RESUME,
    CHANNEL_MARK, /* carries the text */
    CHANNEL_SCAN, /* the text is a pid; the reply carries the recording, or says why not */
    CHANNEL_PLAN, /* from a tracker; carries its executable, and the reply is a linked_plan */
};

struct channel_message {
    uint32_t request;
    char token[CHANNEL_TOKEN_CHARS];
    char text[CHANNEL_TEXT_CHARS + 1];
    uint32_t blind; /* in a check-in without a segment: the segment_blind flags that say why */
};

union channel_rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

/* An abstract name reaches into a chroot, and a path into another network namespace. */
enum channel_way { CHANNEL_ABSTRACT, CHANNEL_PATH, CHANNEL_WAYS };

/* `name` has CHANNEL_NAME_CHARS characters. Returns the address's length. */
static inline socklen_t channel_address(struct sockaddr_un *address, const char *name,
                                        enum channel_way way)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *end = way == CHANNEL_PATH ? stpcpy(address->sun_path, CHANNEL_FOLDER "/.")
                                    : address->sun_path + 1;
    return (socklen_t)((char *)mempcpy(end, name, CHANNEL_NAME_CHARS) - (char *)address);
}

/* Returns the connected socket and who listens on it, or -1. */
static inline int channel_connect(const char *name, int flags, struct ucred *peer)
{
    int channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
    for (enum channel_way way = 0; channel >= 0 && way < CHANNEL_WAYS; way++) {
        struct sockaddr_un address;
        socklen_t length = channel_address(&address, name, way), peer_size = sizeof *peer;
        if (connect(channel, (struct sockaddr *)&address, length) == 0 &&
            getsockopt(channel, SOL_SOCKET, SO_PEERCRED, peer, &peer_size) == 0)
            return channel;
        /* A full queue is no reason to fill the other one too. */
        if (errno != ECONNREFUSED)
            break;
    }
    if (channel >= 0)
        close(channel);
    return -1;
}

/* Never blocks and never raises SIGPIPE. `descriptor` may be -1. */
static inline bool channel_send(int channel, struct channel_message message, int descriptor)
{
    struct iovec body = {&message, sizeof message};
    struct msghdr envelope = {.msg_iov = &body, .msg_iovlen = 1};
    union channel_rights rights = {.space = {0}};
    if (descriptor >= 0) {
        rights.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.header), &descriptor, sizeof descriptor);
        envelope.msg_control = &rights;
        envelope.msg_controllen = sizeof rights;
    }
    return sendmsg(channel, &envelope, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof message;
}

/* Returns as recvmsg does. The caller owns *descriptor, which is -1 if none came. */
static inline ssize_t channel_receive(int channel, struct channel_message *message, int *descriptor)
{
    struct iovec body = {message, sizeof *message};
    union channel_rights rights = {.space = {0}};
    /* Room for exactly one descriptor: the kernel discards any others. */
    struct msghdr envelope = {.msg_iov = &body,
                              .msg_iovlen = 1,
                              .msg_control = &rights,
                              .msg_controllen = CMSG_LEN(sizeof *descriptor)};
    ssize_t size = recvmsg(channel, &envelope, MSG_CMSG_CLOEXEC);
    *descriptor = -1;
    if (size >= 0 && rights.header.cmsg_type == SCM_RIGHTS &&
        rights.header.cmsg_len == CMSG_LEN(sizeof *descriptor))
        memcpy(descriptor, CMSG_DATA(&rights.header), sizeof *descriptor);
    return size;
}
