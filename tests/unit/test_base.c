/* The tables of the analyzer, against the slow and obvious way. */
#include "unit.h"

#include "base.h"
#include "base/buckets.h"
#include "base/intern.h"

TEST(keys_are_numbered_as_they_first_appear_and_texts_never_move)
{
    enum { KEYS = 3000, LONGEST = 100000 };
    AUTO_INTERN struct intern table = {0};
    AUTO_FREE char *key = xcalloc(LONGEST + 1, 1);
    const char *texts[KEYS] = {0};
    uint32_t numbers[KEYS] = {0}, distinct = 0;
    uint64_t random = 1;
    for (int round = 0; round < 10 * KEYS; round++) {
        uint32_t pick = (uint32_t)(random_next(&random) % KEYS);
        /* One key is empty, and a few are longer than a page of the table's. */
        int width = pick % 1000 == 999 ? LONGEST : (int)pick % 40;
        size_t length = pick ? (size_t)sprintf(key, "%*u", width, pick) : 0;
        key[length] = '\0';
        const char *text = intern_text(&table, key, length);
        if (!texts[pick]) {
            texts[pick] = text;
            numbers[pick] = distinct++;
        }
        assert_ptr_equal(text, texts[pick]);
        assert_string_equal(text, key);
        assert_int_equal(intern_number(&table, key, length), numbers[pick]);
        assert_int_equal(table.count, distinct);
    }
}

static bool is_number(const void *key, uint32_t number)
{
    return *(const uint32_t *)key == number;
}

TEST(items_with_one_hash_stay_apart)
{
    struct index index = {0};
    for (uint32_t round = 0; round < 600; round++)
        assert_int_equal(index_enter(&index, UINT32_MAX, is_number, &(uint32_t){round % 300}),
                         round % 300);
    assert_int_equal(index.count, 300);
    index_free(&index);
}

TEST(buckets_hold_each_keys_items_in_order)
{
    uint64_t random = 2;
    for (uint32_t count = 0; count < 200; count++) {
        uint32_t keys[200], key_count = count % 13, at = 0;
        for (uint32_t i = 0; i < count; i++)
            keys[i] = (uint32_t)(random_next(&random) % 16);
        AUTO_BUCKETS struct buckets buckets = buckets_of(keys, count, key_count);
        for (uint32_t key = 0; key < key_count; key++) {
            assert_int_equal(buckets.starts[key], at);
            for (uint32_t i = 0; i < count; i++)
                if (keys[i] == key)
                    assert_int_equal(buckets.order[at++], i);
        }
        assert_int_equal(buckets.starts[key_count], at);
        assert_int_equal(buckets.count, at);
    }
}

RUN_TESTS(CASE(keys_are_numbered_as_they_first_appear_and_texts_never_move),
          CASE(items_with_one_hash_stay_apart), CASE(buckets_hold_each_keys_items_in_order))
