/* Copies names into the segment, each once, since the code that has them may not last. */
#pragma once

#include "identify.h"

/* These take no lock. They return the text's number, or 0 if there is no room for it. */
uint32_t python_share_string(struct segment_python *shared, uintptr_t string, uint32_t file);
uint32_t python_share_ascii(struct segment_python *shared, const char *text);
