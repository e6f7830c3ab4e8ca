/* What holds the objects of a leak. */
#pragma once

#include "causes/survey.h"

/* Adds to each group the tables and chunks that hold its objects. */
void groups_add_tables(const struct places *places, const struct survey *survey,
                       candidate_list *groups);
