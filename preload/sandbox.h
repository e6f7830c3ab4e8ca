/* What the tracker does about the limits that a process is under. */
#pragma once

#include "heaptrend/segment.h"

/* Lets the scanner that has asked in the segment trace this process, if one has. */
void sandbox_admit_scanner(struct segment *segment);
