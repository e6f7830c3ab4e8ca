/* The readers of what people type, and the writers of what they are shown. */
#include "base/units.h"
#include "findings/suppressions.h"
#include "views/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    struct error error;
    double value;
    if (parse_duration_ms(text, &value, &error))
        say_duration(value);
    if (parse_rate(text, &value, &error))
        say_rate(value);
    struct place place = {&(struct module){.path = text}, 0, {text, text, 1}, 0, 0};
    AUTO_FREE char *shown = name_place(&place, false);
    if (strpbrk(shown, "\x1b\r\n\x7f"))
        abort();
    struct suppressions suppressions = {0};
    if (suppressions_parse(&suppressions, (const char *)data, size, "input", &error))
        suppressions_match(&suppressions, &place);
    suppressions_release(&suppressions);
    return 0;
}
