/* What people type, and what they are shown. */
#include "unit.h"

#include "base/units.h"
#include "findings/suppressions.h"
#include "symbols/demangle.h"
#include "views/names.h"

struct example {
    const char *text;
    double value; /* below 0 if it is refused */
};

static void assert_examples(bool (*parse)(const char *, double *, struct error *),
                            const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        struct error error = {""};
        double value;
        bool parsed = parse(example->text, &value, &error);
        assert_near(parsed ? value : -1, example->value, 1e-6);
        assert_true(parsed || contains(error.message, example->text));
    }
}

TEST(durations_read_as_typed)
{
    static const struct example examples[] = {
        {"90s", 90e3},    {"90", 90e3},   {"1h30m", 5400e3},    {" 1 H 30 Min ", 5400e3},
        {"1.5h", 5400e3}, {"250ms", 250}, {"2 days", 172800e3}, {"1:30:00", 5400e3},
        {".5s", 500},     {"", -1},       {"1h30", -1},         {"1:30", -1},
        {"-5s", -1},      {"1,5h", -1},   {"inf", -1},          {"5 parsecs", -1},
        {"1.2.3s", -1}};
    assert_examples(parse_duration_ms, examples, COUNT_OF(examples));
}

TEST(rates_read_as_typed)
{
    static const struct example examples[] = {{"5MB/min", 5e6},
                                              {"5 mb / MIN", 5e6},
                                              {"1KiB/s", 61440},
                                              {"60kB/h", 1e3},
                                              {"1.44GB per day", 1e6},
                                              {"1MB/10min", 1e5},
                                              {"100/min", 100},
                                              {"0", 0},
                                              {"5MB", -1},
                                              {"5", -1},
                                              {"MB/min", -1},
                                              {"5XB/min", -1},
                                              {"5MB/0s", -1},
                                              {"1,000kB/min", -1}};
    assert_examples(parse_rate, examples, COUNT_OF(examples));
}

TEST(figures_are_rounded_for_reading)
{
    assert_string_equal(say_bytes(999.4).text, "999 B");
    assert_string_equal(say_bytes(999600).text, "1.0 MB");
    assert_string_equal(say_bytes(-0.2).text, "0 B");
    assert_string_equal(say_rate(250e3).text, "250 kB/min");
    assert_string_equal(say_range(238e3, 250e3, 1262e3).text, "238-1262");
    assert_string_equal(say_count(1234567).text, "1,234,567");
    assert_string_equal(say_duration(1200e3).text, "20 min");
    assert_string_equal(say_duration(6500).text, "6.5 s");
}

TEST(users_text_cannot_act_on_a_terminal)
{
    AUTO_FREE char *shown = safe_text("caf\xc3\xa9 \x1b[2J\n\xff\xc2\x9b\xe2\x80", false);
    assert_string_equal(shown, "caf\xc3\xa9 \\x1b[2J\\x0a\\xff\\xc2\\x9b\\xe2\\x80");
    AUTO_FREE char *kept = safe_text("a\n\xed\xa0\x80", true);
    assert_string_equal(kept, "a\n\\xed\\xa0\\x80");
}

static void assert_shortened(const char *name, const char *expected)
{
    struct place place = {&(struct module){.path = "/x"}, 0, {name, NULL, 0}};
    AUTO_FREE char *brief = name_function(&place, false), *full = name_function(&place, true);
    assert_string_equal(brief, expected);
    assert_string_equal(full, name);
}

TEST(long_templates_are_shortened)
{
    assert_shortened("Map<int, std::vector<long> >::put", "Map<...>::put");
    assert_shortened("Box<int>::operator<<", "Box<int>::operator<<");
    assert_shortened("<store::Index as core::fmt::Debug>::fmt",
                     "<store::Index as core::fmt::Debug>::fmt");
    assert_shortened("call<fn(u8) -> Option<u8>>::run", "call<...>::run");
}

TEST(names_are_demangled)
{
    static const char *const pairs[][2] = {
        {"_ZN4shop4Cart3addEi", "shop::Cart::add"},
        {"_ZN4shop4Cart3addEi.cold", "shop::Cart::add"},
        {"_ZN4shop4cart3add17h0123456789abcdefE", "shop::cart::add"},
        {"_RNvNtCs1234_4shop4cart3add", "shop::cart::add"},
        {"_RNvMCs1234_4shopNtB2_4Cart3add", "shop::Cart::add"},
        {"_RNvMCs1234_4shopINtB2_4CartFEhE3add", "shop::Cart<fn() -> u8>::add"},
        {"_RNvXCs1234_4shopNtB2_4CartNtB2_4Bill3add", "<shop::Cart as shop::Bill>::add"},
        {"_RNvMCs1234_4shope3add", "<str>::add"},
        {"parse.constprop.0", "parse"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"_Zbroken", "_Zbroken"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_FREE char *plain = demangle(pairs[i][0]);
        assert_string_equal(plain, pairs[i][1]);
    }
}

static int suppresses(const char *text)
{
    __attribute__((cleanup(suppressions_release))) struct suppressions suppressions = {0};
    struct error error;
    struct place place = {&(struct module){.path = "/usr/lib/libshop.so"},
                          0,
                          {"Cart::operator[]", "/src/cart.cc", 3}};
    if (!suppressions_parse(&suppressions, text, strlen(text), "file", &error))
        return -1;
    return suppressions_match(&suppressions, &place);
}

TEST(suppressions_follow_leaksanitizer)
{
    assert_int_equal(suppresses("leak:Cart::"), 1);
    assert_int_equal(suppresses("\xef\xbb\xbf# known\r\n\r\n  LEAK: libshop.so \r\n"), 1);
    assert_int_equal(suppresses("race:x\rleak:^/src/*.cc$"), 1);
    assert_int_equal(suppresses("leak:operator[]$"), 1);
    assert_int_equal(suppresses("leak:Cart::operator[](int) const"), 1);
    assert_int_equal(suppresses("leak:^operator"), 0);
    assert_int_equal(suppresses("leak:Cart$\nleak:C?rt\nrace:Cart"), 0);
    assert_int_equal(suppresses("Cart"), -1);
    assert_int_equal(suppresses("leek:Cart"), -1);
    assert_int_equal(suppresses("leak:"), -1);
}

RUN_TESTS(CASE(durations_read_as_typed), CASE(rates_read_as_typed),
          CASE(figures_are_rounded_for_reading), CASE(users_text_cannot_act_on_a_terminal),
          CASE(long_templates_are_shortened), CASE(names_are_demangled),
          CASE(suppressions_follow_leaksanitizer))
