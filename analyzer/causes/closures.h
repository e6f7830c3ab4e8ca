/* The tracks of a collected heap, gathered by what holds them. */
#pragma once

#include "causes/survey.h"

/* Adds a candidate for each holder under which some grow, and one for those that have no holder. */
void groups_add_closures(const struct places *places, const struct survey *survey,
                         candidate_list *groups);

/* Of the label in the path of such a track. */
uint32_t sort_position(const struct places *places, const struct path *path);
