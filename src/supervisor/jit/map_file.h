/* The file /tmp/perf-PID.map of one process, as it sees /tmp and its pid. */
#pragma once

#include <sys/stat.h>

#include "base/base.h"

struct map_file {
    int folder; /* stays open, since a JVM writes its map as it exits */
    char name[32];
    uid_t owner;
    time_t since; /* the process's start: an older file is that of another with its pid */
    int descriptor;
    struct stat status;
};

/* For a process that is alive. The file need not be there yet. */
void map_file_init(struct map_file *file, pid_t pid);
void map_file_release(struct map_file *file);

enum map_news { MAP_UNCHANGED, MAP_GROWN, MAP_REPLACED };

/* Opens the file if it is the process's own, and says what has happened since the last look. */
enum map_news map_file_look(struct map_file *file);
