/* The page's long lists travel as columns, each compressed, in base64. base.js unpacks them. */
#pragma once

#include <jansson.h>

#include "views/names.h"

typedef ARRAY(uint32_t) count_column;
typedef ARRAY(double) number_column;
typedef ARRAY(char) text_column;

/* `line` must be safe text. */
void column_add_line(text_column *column, const char *line);

/* Frees the bytes. */
json_t *pack(void *bytes, size_t size);
#define PACK(column) pack((column).items, (column).count *ITEM_SIZE(column))

/* name_place's two parts. Unless `full`, a name of unreadable length is cut. */
struct label {
    char *name, *position;
};

struct label label_of(const struct place *place, bool full);
void label_release(struct label *label);
#define AUTO_LABEL __attribute__((cleanup(label_release)))
