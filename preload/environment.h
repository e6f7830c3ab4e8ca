/* The run's settings, as they come in through the environment and go out through it at an exec. */
#pragma once

#include <limits.h>

#include "base.h"
#include "heaptrend/channel.h"

/* Copied at start-up, because programs overwrite their environment. */
struct environment {
    char channel[CHANNEL_NAME_CHARS + 1];
    char token[CHANNEL_TOKEN_CHARS];
    uid_t owner;
    bool paused;
    const char *library; /* NULL outside a run */
    char variable[128];  /* the whole of CHANNEL_VARIABLE=... */
};

extern HIDDEN struct environment environment;

/* Returns whether this process is part of a run. */
bool environment_read(void);

/* Takes the tracker's variables out of `environ`, in place. */
void environment_hide(void);

/*
 * Makes a tracker that an exec loads stay idle. It empties the run's variable in place, so it also
 * reaches the copies of `environ` that setenv makes.
 */
void environment_disarm(void);

/* Whether `envp` would load the tracker. */
bool environment_has_tracker(char *const envp[]);

/* The pointers, and the bytes of text, that environment_rewrite needs. */
size_t environment_room(char *const envp[], size_t *text_bytes);

/*
 * Copies `envp` with the tracker added or taken out. A tracker added here removes its variables at
 * start-up, so the program sees just the environment that its parent chose.
 */
void environment_rewrite(char *const envp[], bool tracked, char **copy, char *text);
