/* Writes the list of sites, as it is filtered and sorted, in the format that a file's name gives.
 */
#pragma once

struct top;

void export_start(struct top *top, const char *path);
