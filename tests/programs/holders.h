/* holders FUNCTION...: calls those again and again. Each adds to one holder, or loses blocks. */
#pragma once

#include <unistd.h>

#include "pace.h"

enum { COUNT = 300, ROUNDS = 300 };

#define CALL(function, ...)                                                                        \
    if (is_wanted(#function))                                                                      \
    function(__VA_ARGS__)

static char **arguments;

static inline bool is_wanted(const char *function)
{
    for (char **argument = arguments; *argument; argument++)
        if (strcmp(*argument, function) == 0)
            return true;
    return false;
}

static inline void end_round(int round)
{
    if (round == 10)
        dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    nap(round < 10 ? 0 : round < ROUNDS - 1 ? 0.02 : 300);
}
