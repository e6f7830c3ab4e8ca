/*
 * A runtime maps its next arena from whichever stack has filled the last one, so those stacks say
 * nothing of a leak. Its arenas are judged in one sum for each function that maps them.
 */
#include "findings/survey.h"

void groups_add_arenas(const struct places *places, const struct subject *subject,
                       group_list *groups)
{
    AUTO_INTERN struct intern numbers = {0};
    AUTO_FREE group_list sums = {0};
    for (uint32_t i = 0; i < subject->member_count && subject->judged; i++) {
        struct member *member = &subject->members[i];
        if (!member_is_arena(places, member))
            continue;
        uint32_t number =
            intern_number(&numbers, &places->all.items[member->site].function, sizeof(uint32_t));
        while (number >= sums.count)
            PUSH(sums, (struct group){.place = member->site});
        member_set_trend(member, NULL);
        PUSH(sums.items[number].members, member);
    }
    __attribute__((cleanup(history_release))) struct history history;
    history_init(&history, &subject->timeline);
    FOR_EACH(sum, sums) {
        members_sum(&history, subject, &sum->members);
        sum->trend = trend_find(&history, false);
        if (verdict_is_finding(sum->trend.verdict))
            PUSH(*groups, *sum);
        else
            free(sum->members.items);
    }
}
