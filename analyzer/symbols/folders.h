/* Finds ELF files by build id in folders of any layout. */
#pragma once

#include "base/base.h"

struct folders;

struct folders *folders_new(const char *const *paths, size_t count);
void folders_free(struct folders *folders);

enum file_detail { FILE_STRIPPED, FILE_HAS_SYMBOLS, FILE_HAS_DWARF };

/* The most detailed file with this id, if it has at least so much; or NULL. The path is `folders`'.
 */
const char *folders_find(const struct folders *folders, const uint8_t *build_id, size_t size,
                         enum file_detail least);
