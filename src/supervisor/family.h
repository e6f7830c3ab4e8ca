/* The processes of a run: who is in it, and how they share the cost of watching them. */
#pragma once

#include "supervisor/follower.h"
#include "supervisor/relay.h"

struct family {
    struct run_context run;
    int epoll; /* each follower's pidfd is added, with the follower as its data */
    pid_t root;
    const char *root_program;
    bool root_is_blind; /* its file shows that it will not check in */
    bool attached;      /* so it is made of the root, and the children that it forks from now on */
    unsigned filters;   /* of seccomp, which the attach has found to be harmless */
    enum segment_pause pause;
    bool starts_paused; /* each new program does, whatever `pause` has become */
    const struct relay *relay;
    ARRAY(struct follower *) followers;
    pid_t scanner;    /* or 0. It, and the copy that it traces, are no part of the run. */
    bool turned_away; /* check-ins have been, since the last census */
    uint64_t census_after_ms;
};

/* NULL unless that process is in the run, and has not ended. */
struct follower *family_find(const struct family *family, pid_t pid);

/* Also for a process that has not checked in. A pid that is known has called exec, or tried again.
 * False if it has gone. */
bool family_add(struct family *family, struct check_in check_in, uint64_t now_ms);

/* Follows an event on the follower's pidfd. It may free the follower. */
void family_end(struct family *family, struct follower *follower, uint64_t now_ms);

/* For a child that the relay has reaped. */
void family_hear_of(struct family *family, struct relay_news news);

/* Accounts for the profile's latest epoch in every process. */
void family_tick(struct family *family);

/* For every process, present and future. */
void family_set_paused(struct family *family, bool paused);

/* Ends an attach. Each process stops tracking at its next allocation. */
void family_let_go(struct family *family);

/* Call after coarsening. */
void family_forget_tracks(struct family *family);

bool family_has_living(const struct family *family);
void family_release(struct family *family);
