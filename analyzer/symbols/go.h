/*
 * Names Go's code from the tables that its runtime uses for tracebacks (pclntab), which stripping
 * leaves in place. They are those of Go 1.18 and later, on a 64-bit machine.
 */
#pragma once

#include <libelf.h>

#include "symbols/scopes.h"

struct go_tables;

/* NULL if the file has none. They refer to its bytes, which are not trusted. */
struct go_tables *go_tables_new(Elf *elf);
void go_tables_free(struct go_tables *tables);

/* As scopes_at, and so 0 for code that is not Go's. Otherwise *start is where its function begins.
 */
size_t go_tables_at(const struct go_tables *tables, uint64_t address, struct scope *chain,
                    size_t room, uint64_t *start);
