/* Finds ELF files by build id in folders of any layout. */
#pragma once

#include "base/base.h"

struct folders;

struct folders *folders_new(const char *const *paths, size_t count);
void folders_free(struct folders *folders);

/* A file with this id, by preference one with DWARF; or NULL. The path belongs to `folders`. */
const char *folders_find(const struct folders *folders, const uint8_t *build_id, size_t size,
                         bool needs_dwarf);
