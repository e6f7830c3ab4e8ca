/*
 * Which loaded object holds an address. Takes no lock, the loader's included.
 *
 * A module is known by its contents and not by where it is mapped, so a library that is unloaded
 * and another that takes its address never share a slot, and one that is loaded again keeps its.
 */
#pragma once

#include "base.h"
#include "heaptrend/segment.h"

struct module_span {
    uintptr_t start, end;
    uintptr_t bias; /* an address less this is an offset in the file's own terms */
    uint32_t slot;
};

/* Also describes the module in the segment. False for generated code, and if the table is full. */
bool modules_find(struct segment *segment, uintptr_t address, struct module_span *span);
