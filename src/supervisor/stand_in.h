/*
 * What is left of a supervisor that crashes or runs out of memory. Whoever started heaptrend still
 * takes it for the program, so it starts its own executable anew, which frees all that it held, and
 * goes on as nothing but the relay.
 */
#pragma once

#include "supervisor/relay.h"

/* From now on a fault, an abort or a lack of memory leads to the stand-in. */
void stand_in_prepare(struct relay *relay);

/* Gives up the recording. `cause` completes "the supervisor has failed: ". */
_Noreturn void stand_in_take_over(const char *cause);

/* The whole of the new program, which reads the relay from its standard input. */
_Noreturn void stand_in_main(const char *cause);
#define STAND_IN_OPTION "--stand-in"
