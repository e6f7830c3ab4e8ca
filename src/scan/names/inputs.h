/* What naming has read from the process. Only the files of this folder look inside. */
#pragma once

#include "scan/names.h"
#include "supervisor/attach/target.h"
#include "symbols/variables.h"

struct loaded {
    char *path; /* as maps has it */
    uint64_t first_mapping_end;
    uint64_t tls_depth; /* how far below the thread pointer its thread-local variables begin */
    uint8_t build_id[PROFILE_BUILD_ID_BYTES];
    uint32_t build_id_size;
};

struct stack {
    uint64_t thread_pointer;
    ARRAY(struct stack_frame {
        const struct object *object; /* may be NULL */
        uint64_t bottom;
        struct activation activation;
    })
    frames; /* innermost first */
};

/* What may be a vtable: an address in a module, with which some block begins. */
struct vtable {
    uint64_t address;
    char *described; /* its class by its run-time type information, or NULL */
};

enum { NO_VTABLE = UINT32_MAX };

struct hop_input {
    uint64_t entry; /* the offset at which the chain enters the block */
    uint32_t vtable;
};

struct naming_inputs {
    struct target target;
    ARRAY(struct loaded) loaded; /* one for each of the target's objects */
    ARRAY(struct stack) stacks;  /* one for each of the process's threads */
    ARRAY(struct vtable) vtables;
    struct intern vtable_numbers;
    ARRAY(struct hop_input) hops;
    ARRAY(struct fate_input {
        const struct fate *fate;
        uint32_t first_hop; /* a lost block's head follows its hops */
        bool has_moved;     /* the pointer to its block has changed since the copy */
        bool is_in_file;    /* its root; the file's name is data, and is not kept */
    })
    fates; /* the samples', and then the probes' */
};

/* The object whose thread-local variables include the root, and its offset among them; or NULL. */
const struct object *inputs_find_thread_local(const struct naming_inputs *inputs, struct root root,
                                              uint64_t *offset);
