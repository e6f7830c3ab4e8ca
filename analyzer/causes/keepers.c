#include "causes/keepers.h"

#include "profile/kept.h"
#include "trend/losses.h"

typedef ARRAY(const struct track *) track_list;

static track_list scanned_tracks(const stack_list *stacks)
{
    track_list tracks = {0};
    FOR_EACH(stack, *stacks)
        if ((*stack)->track->portions.count)
            PUSH(tracks, (*stack)->track);
    return tracks;
}

struct growth stacks_loss(const struct survey *survey, const stack_list *stacks)
{
    /* A scan does not say which thread allocated what. */
    if (!survey->judged || survey->threads)
        return (struct growth){0};
    AUTO_FREE track_list tracks = scanned_tracks(stacks);
    return loss_rule(&survey->timeline, tracks.items, tracks.count);
}

/* The path that most of its blocks have, if no other keeper could have the same; or NULL. */
static const struct holder_path *keeper_of(const struct profile *profile,
                                           const struct candidate *candidate)
{
    AUTO_FREE track_list tracks = scanned_tracks(&candidate->stacks);
    AUTO_KEPT struct kept kept = kept_of_tracks(profile, tracks.items, tracks.count, NULL);
    const holder_list *votes = kept.lost > kept.held ? &kept.losses : &kept.holders;
    const struct holder *first = votes->count ? votes->items : NULL;
    if (!first || first->share <= KEEPER_SHARE || first->path->is_vague)
        return NULL;
    /* A block that is known only by the function that made it may be any caller's. */
    return first->path->steps[0].kind == STEP_SITE ? NULL : first->path;
}

void keepers_join(const struct profile *profile, candidate_list *candidates)
{
    AUTO_FREE ARRAY(const struct holder_path *) keepers = {0};
    FOR_EACH(candidate, *candidates) {
        const struct holder_path *keeper = keeper_of(profile, candidate);
        uint32_t at = keeper ? 0 : keepers.count;
        while (at < keepers.count && keepers.items[at] != keeper)
            at++;
        struct candidate *joined = &candidates->items[at];
        if (at == keepers.count) {
            *joined = *candidate;
            PUSH(keepers, keeper);
            continue;
        }
        growth_add(&joined->growth, &candidate->growth);
        FOR_EACH(stack, candidate->stacks)
            PUSH(joined->stacks, *stack);
        free(candidate->stacks.items);
    }
    candidates->count = keepers.count;
}
