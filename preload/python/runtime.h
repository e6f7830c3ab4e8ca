/* Meets CPython, whether it is the program, a library of the program's, or loaded later. */
#pragma once

#include "../runtimes.h"

extern HIDDEN const struct runtime python_row;

/* Tells the supervisor that the interpreter is not laid out as its release should be. */
void python_give_up(void);
