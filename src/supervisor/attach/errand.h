/*
 * What a borrowed thread is to do: a list of calls, which it makes on a stack of its own before it
 * goes back to what it was doing. It needs no tracer for any of that, so a heaptrend that is killed
 * leaves it either untouched or on its way.
 */
#pragma once

#include "base/base.h"
#include "heaptrend/attach.h"

enum { ERRAND_STEPS = 15, ERRAND_WORDS = 7 };

enum errand_value {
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

struct errand_step {
    uint64_t words[ERRAND_WORDS]; /* the function, which is skipped if 0, and its arguments */
    uint64_t result;              /* where to store what it returns */
    uint8_t loaded;               /* a bit for each word that is the address of what is meant */
    uint8_t is_gate;              /* an int other than 0 from this call ends the errand */
    uint8_t relative;             /* for heaptrend alone: the words that count from the errand */
};

/* The thread ends by copying what fits of this to where heaptrend looks, the serial last. */
struct errand_outcome {
    uint64_t serial;
    uint64_t values[VALUE_COUNT];
    char message[168];
};

#define ERRAND_LEAST_OUTCOME offsetof(struct errand_outcome, values[VALUE_UNUSED])

struct errand {
    uint64_t errno_function, outcome_address, outcome_size, step_count;
    uint64_t dlerror_offset; /* from errno to the thread's pending message, or 0 */
    struct errand_step steps[ERRAND_STEPS];
    struct errand_outcome outcome;
    struct attach_request request;
    char path[256], texts[96];
};

struct operand {
    uint64_t word;
    bool loaded, relative;
};

#define NUMBER(number) ((struct operand){(uint64_t)(number), false, false})
#define ADDRESS(member) ((struct operand){offsetof(struct errand, member), false, true})
#define VALUE(name) ((struct operand){offsetof(struct errand, outcome.values[name]), true, true})

/* Appends a call: its function, and then its arguments. */
#define ERRAND_CALL(errand, result, ...)                                                           \
    errand_call(errand, result, (struct operand[ERRAND_WORDS]){__VA_ARGS__})
struct errand_step *errand_call(struct errand *errand, enum errand_value result,
                                const struct operand operands[ERRAND_WORDS]);

/* Keeps a text, which must not be empty, in the errand. */
struct operand errand_text(struct errand *errand, const char *text);

/* Settles its references, for the address at which it will lie. */
void errand_place(struct errand *errand, uint64_t address);
