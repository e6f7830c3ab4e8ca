/*
 * Net growth in a process whose tracking began late: at an attach, a fork or a resume. The sites of
 * a full cache then gain what its old blocks lose, and only the outflow shows the loss.
 */
#pragma once

#include "findings/survey.h"

/* Marks the groups whose growth is not net. The fastest group comes first. */
void turnover_offset(const struct subject *subject, group_list *groups);

/* Bytes a minute of old blocks that were freed steadily through the window. */
double turnover_rate(const struct subject *subject);
