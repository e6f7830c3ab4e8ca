/* Divides the stacks of one process into the sets that may each be one cause. */
#pragma once

#include "causes/survey.h"

/* Those whose growth a rule establishes, fastest first. Marks their stacks as claimed. */
candidate_list candidates_growing(const struct places *places, const struct survey *survey);

/* Adds the other stacks by site, or if `inclusive` all stacks under each of their functions. */
void candidates_add_sites(const struct places *places, const struct survey *survey, bool inclusive,
                          candidate_list *candidates);

void candidates_release(candidate_list *candidates);
#define AUTO_CANDIDATES __attribute__((cleanup(candidates_release)))
