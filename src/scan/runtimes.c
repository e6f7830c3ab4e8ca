#include "scan/runtimes.h"

#include "heaptrend/segment.h"
#include "scan/python/heap.h"

struct scan_runtime *scan_runtime_of(const struct segment *segment)
{
    return python_heap_open(&segment->python);
}
