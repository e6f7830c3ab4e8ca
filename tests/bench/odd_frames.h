/* Functions that call `inner` from a frame that no ordinary C would give. */
#pragma once

#include <stdint.h>

typedef void action(void);

/* The CFA is counted from a register that is neither the stack pointer nor the frame pointer. */
void through_other_register(action *inner);
/* Saves that register, and puts something else in it. */
void through_saved_register(action *inner);
/* The CFA is read from the stack, by an expression, as in OpenSSL's assembly. */
void through_expression(action *inner);
/* Runs it on another stack, as the crate psm does. */
void through_other_stack(action *inner, void *top);

/* Has a frame pointer and no tables. It runs wherever its bytes, up to the end, are copied to. */
void through_frame_pointer(action *inner);
extern const char through_frame_pointer_end[];

/* These two set the frame pointer to `fp`. The first has no tables, and the second's use it. */
void through_lost_pointer(action *inner, uintptr_t fp);
void through_damaged_pointer(action *inner, uintptr_t fp);

/* Traps at its very first instruction, which is TRAP_BYTES long, and then returns. */
void trap(void);
enum { TRAP_BYTES = 4 };
