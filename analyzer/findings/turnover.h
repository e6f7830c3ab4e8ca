/*
 * Net growth in a process whose tracking began late: at an attach, a fork or a resume. The sites of
 * a full cache then gain what its old blocks lose, and only the outflow shows the loss.
 */
#pragma once

#include "causes/survey.h"

/* Sets `replaces` for each group whose growth is not net. The fastest group comes first. */
void turnover_find(const struct survey *survey, const candidate_list *groups, bool *replaces);
