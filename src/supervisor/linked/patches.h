/* Writes the stubs, the trampolines and the patches of a plan, in x86-64's instructions. */
#pragma once

#include "heaptrend/linked.h"
#include "supervisor/linked/survey.h"

/* The plan is all zero but for its code_address. The error is a clause. */
bool patches_plan(const struct linked_survey *survey, struct linked_plan *plan, struct error *error)
    MUST_CHECK;
