/* Divides the stacks of one process into the sets that may each be one cause. */
#pragma once

#include "causes/survey.h"

/* Those whose growth a rule establishes, fastest first. Marks their stacks as claimed. */
candidate_list candidates_growing(const struct places *places, const struct survey *survey);

/* Adds the other stacks by site, or if `inclusive` all stacks under each of their functions. */
void candidates_add_sites(const struct places *places, const struct survey *survey, bool inclusive,
                          candidate_list *candidates);

/* The first step of candidates_growing gathers stacks by cause. It leaves arenas and closures. */
candidate_list groups_find(const struct places *places, const struct survey *survey);

/* Adds to each group the tables and chunks that hold its objects. */
void candidates_add_tables(const struct places *places, const struct survey *survey,
                           candidate_list *groups);

/* Adds one for each holder in a collected heap that grows, and one for what grows without. */
void candidates_add_closures(const struct places *places, const struct survey *survey,
                             candidate_list *groups);

/* Adds the stack to the candidate of this key and kind. `numbers` counts from `first`. */
void candidates_enter(candidate_list *candidates, uint32_t first, struct intern *numbers,
                      uint64_t key, uint32_t place, struct alloc_stack *stack);

/* If there is growth, takes the stacks over as a new candidate, and marks them as claimed. */
void candidates_keep(candidate_list *growing, stack_list *stacks, uint32_t place,
                     struct growth growth);

void candidates_release(candidate_list *candidates);
#define AUTO_CANDIDATES __attribute__((cleanup(candidates_release)))
