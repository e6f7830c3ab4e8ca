/* An x86-64 executable's functions, and the instructions in them. Nothing in it is trusted. */
#pragma once

#include "base/base.h"

enum flow {
    FLOW_ONWARD,
    FLOW_JUMP,
    FLOW_BRANCH, /* a jump with a condition */
    FLOW_CALL,
    FLOW_LEAVE, /* a return, or a jump through a pointer */
    FLOW_BOUND, /* it works only where it is, as a call through a pointer or jrcxz does */
};

struct instruction {
    uint64_t address;
    uint64_t target; /* where it goes, or else an address that it mentions; or 0 */
    enum flow flow;
    uint8_t length;
    uint8_t distance_at, distance_bytes; /* the field that counts from its end; 0 bytes if none */
    uint8_t condition;                   /* of a branch, as in the low bits of its opcode */
    bool goes_to_target;
    bool is_padding, is_landing; /* a nop or an int3; endbr64 */
};

struct code_symbol {
    const char *name;
    uint64_t start, size;
    bool is_private; /* to one source file */
};

struct function {
    uint64_t start, end;
    const struct code_symbol *symbols; /* its names */
    uint32_t symbol_count;
    bool is_decoded, is_garbled;
    ARRAY(struct instruction) references; /* those that have a target */
};

struct code {
    uint64_t start; /* of `bytes` */
    const uint8_t *bytes;
    size_t size;
    ARRAY(struct code_symbol) symbols;
    bool has_all_names;               /* and not just those that it exports */
    bool is_static;                   /* libc is in it */
    ARRAY(struct function) functions; /* in order, and apart */
};

/* Call it once the members above `functions` are set. The bytes and names stay the caller's. */
void code_index(struct code *code);
void code_release(struct code *code);

/* The function that holds the address, or NULL. */
struct function *code_function_at(const struct code *code, uint64_t address);

/* False if there is no valid instruction there. */
bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction);

/* Fills in its references, or finds it garbled, and returns it. */
struct function *code_read(const struct code *code, struct function *function);
