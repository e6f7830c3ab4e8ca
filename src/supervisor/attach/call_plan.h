/*
 * What a borrowed thread is to do: a list of calls, which it makes on a stack of its own before it
 * goes back to what it was doing. It needs no tracer for any of that, so a heaptrend that is killed
 * leaves it either untouched or on its way.
 */
#pragma once

#include "base/base.h"
#include "heaptrend/attach.h"

enum { PLAN_STEPS = 15, PLAN_WORDS = 7 };

enum plan_value {
    VALUE_LOCK_BUSY,
    VALUE_RESULT,
    VALUE_MESSAGE,
    /* heaptrend can do without the rest. */
    VALUE_UNUSED,
    VALUE_FILE,
    VALUE_HANDLE,
    VALUE_FUNCTION,
    VALUE_COUNT,
};

struct plan_step {
    uint64_t words[PLAN_WORDS]; /* the function, which is skipped if 0, and its arguments */
    uint64_t result;            /* where to store what it returns */
    uint8_t loaded;             /* a bit for each word that is the address of what is meant */
    uint8_t is_gate;            /* an int other than 0 from this call ends the plan */
    uint8_t relative;           /* for heaptrend alone: the words that count from the plan */
};

/* The thread ends by copying what fits of this to where heaptrend looks, the serial last. */
struct plan_outcome {
    uint64_t serial;
    uint64_t values[VALUE_COUNT];
    char message[168];
};

#define PLAN_LEAST_OUTCOME offsetof(struct plan_outcome, values[VALUE_UNUSED])

struct call_plan {
    uint64_t errno_function, outcome_address, outcome_size, step_count;
    uint64_t dlerror_offset; /* from errno to the thread's pending message, or 0 */
    struct plan_step steps[PLAN_STEPS];
    struct plan_outcome outcome;
    struct attach_request request;
    char path[256], texts[96];
};

struct operand {
    uint64_t word;
    bool loaded, relative;
};

#define NUMBER(number) ((struct operand){(uint64_t)(number), false, false})
#define ADDRESS(member) ((struct operand){offsetof(struct call_plan, member), false, true})
#define VALUE(name) ((struct operand){offsetof(struct call_plan, outcome.values[name]), true, true})

/* Appends a call: its function, and then its arguments. */
#define PLAN_CALL(plan, result, ...)                                                               \
    plan_add_call(plan, result, (struct operand[PLAN_WORDS]){__VA_ARGS__})
struct plan_step *plan_add_call(struct call_plan *plan, enum plan_value result,
                                const struct operand operands[PLAN_WORDS]);

/* Keeps a text, which must not be empty, in the plan. */
struct operand plan_add_text(struct call_plan *plan, const char *text);

/* Settles its references, for the address at which it will lie. */
void plan_place(struct call_plan *plan, uint64_t address);
