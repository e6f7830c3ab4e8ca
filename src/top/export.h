/* Writes the sites, as they are filtered and sorted, in the format that a file's name gives. */
#pragma once

struct top;

void export_start(struct top *top, const char *path);
