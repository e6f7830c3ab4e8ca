#include "supervisor/attach/errand.h"

#include <assert.h>

struct errand_step *errand_call(struct errand *errand, enum errand_value result,
                                const struct operand operands[ERRAND_WORDS])
{
    assert(errand->step_count < ERRAND_STEPS);
    struct errand_step *step = &errand->steps[errand->step_count++];
    step->result = offsetof(struct errand, outcome.values) + result * sizeof(uint64_t);
    for (unsigned i = 0; i < ERRAND_WORDS; i++) {
        step->words[i] = operands[i].word;
        step->loaded |= operands[i].loaded << i;
        step->relative |= operands[i].relative << i;
    }
    return step;
}

struct operand errand_text(struct errand *errand, const char *text)
{
    size_t at = 0;
    while (errand->texts[at])
        at += strlen(errand->texts + at) + 1;
    assert(at + strlen(text) + 1 < sizeof errand->texts);
    memcpy(errand->texts + at, text, strlen(text) + 1);
    return (struct operand){offsetof(struct errand, texts) + at, false, true};
}

void errand_place(struct errand *errand, uint64_t address)
{
    for (struct errand_step *step = errand->steps; step < errand->steps + errand->step_count;
         step++) {
        step->result += address;
        for (unsigned i = 0; i < ERRAND_WORDS; i++)
            step->words[i] += step->relative >> i & 1 ? address : 0;
    }
}
