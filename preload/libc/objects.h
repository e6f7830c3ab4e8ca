/* Stands in for _dl_find_object, which musl lacks, and glibc before 2.35. */
#pragma once

#include "bound.h"

/*
 * As bound_object_at. In a library it finds only code and constants, and the address must be one
 * that cannot be unloaded meanwhile, such as a caller's.
 */
int objects_find(const void *address, struct bound_object *found);

/*
 * At the start, with the executable's file. gcc -static and musl-gcc leave out the header of its
 * unwind tables, which only its sections then lead to.
 */
void objects_find_tables(const char *program);
