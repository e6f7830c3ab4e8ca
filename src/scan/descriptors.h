/* What a scan needs to know of a process's open files. */
#pragma once

#include "scan/scanned.h"

struct descriptors {
    pid_t pid;
    ARRAY(int) epolls;
    bool locks_a_mapped_file; /* with a lock that lasts for as long as any mapping does */
};

/* It takes some microseconds for each descriptor, so it is not for a pause. */
struct descriptors descriptors_survey(pid_t pid, const struct mappings *mappings);

/* Replaces the process's kernel words with the data that its epoll instances keep. */
void descriptors_read_words(const struct descriptors *descriptors, struct scanned_process *scanned);
