/* What scans add to the causes: sites whose blocks are lost, and candidates that have one keeper.
 */
#pragma once

#include "causes/survey.h"

/* loss_rule for these stacks. */
struct growth stacks_loss(const struct survey *survey, const stack_list *stacks);

/* Joins the candidates that one holder keeps, or that hang from one lost object. */
void keepers_join(const struct profile *profile, candidate_list *candidates);
