#include "supervisor/attach/call_plan.h"

#include <assert.h>

struct plan_step *plan_add_call(struct call_plan *plan, enum plan_value result,
                                const struct operand operands[PLAN_WORDS])
{
    assert(plan->step_count < PLAN_STEPS);
    struct plan_step *step = &plan->steps[plan->step_count++];
    step->result = offsetof(struct call_plan, outcome.values) + result * sizeof(uint64_t);
    for (unsigned i = 0; i < PLAN_WORDS; i++) {
        step->words[i] = operands[i].word;
        step->loaded |= operands[i].loaded << i;
        step->relative |= operands[i].relative << i;
    }
    return step;
}

struct operand plan_add_text(struct call_plan *plan, const char *text)
{
    size_t at = 0;
    while (plan->texts[at])
        at += strlen(plan->texts + at) + 1;
    assert(at + strlen(text) + 1 < sizeof plan->texts);
    memcpy(plan->texts + at, text, strlen(text) + 1);
    return (struct operand){offsetof(struct call_plan, texts) + at, false, true};
}

void plan_place(struct call_plan *plan, uint64_t address)
{
    for (struct plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        step->result += address;
        for (unsigned i = 0; i < PLAN_WORDS; i++)
            step->words[i] += step->relative >> i & 1 ? address : 0;
    }
}
