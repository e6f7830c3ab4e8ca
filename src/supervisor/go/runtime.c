#include "supervisor/go/runtime.h"

#include "heaptrend/go.h"
#include "supervisor/attach/machine.h"

/* From the top of a thread's stack: its thread-local variables, and the scheduler's few frames. */
enum { SCHEDULER_BYTES = 64 << 10 };

static uint32_t name_frame(struct profile *profile, const struct segment *segment, uint64_t offset)
{
    (void)segment, (void)offset;
    return runtime_heap_frame(profile, LANGUAGE_GO, "(Go's heap)");
}

/*
 * The scheduler waits on the stack that libc made for the thread. Goroutines and Go's signal
 * handler have stacks in Go's heap, so neither is taken for it.
 */
static bool is_idle(const struct target *target, const struct stop *stop)
{
    const struct object *object = target_object_at(target, stop->registers[MACHINE_DWARF_PC]);
    return stop->interrupted && (stop->call == CALL_WAIT || stop->call == CALL_PLAIN) &&
           stop->thread_pointer - stop->registers[MACHINE_DWARF_SP] < SCHEDULER_BYTES && object &&
           target_symbol(target, object, GO_CGO_SYMBOL).st_value;
}

const struct runtime go_runtime = {.name_frame = name_frame, .is_idle = is_idle};
