/* What is known of the collectors whose heaps are seen only as pages. */
#pragma once

#include <math.h>

#include "profile/profile.h"

/*
 * The bytes of such a heap that may be garbage. A collector lets a heap double, and leaves a small
 * one alone: Go's up to 4 MB, and Node's or a JVM's for far longer. A Map of 500 entries, with 40
 * MB alive, took Node's to 126 MB. Each allowance is twice what was seen.
 */
static inline double garbage_at_most(enum language language, double heap_bytes)
{
    return fmax(heap_bytes / 2, language == LANGUAGE_GO ? 8e6 : 256e6);
}
