#include "top/topic.h"

struct topic topic_copy(const struct topic *topic)
{
    struct topic copy = *topic;
    copy.subject = topic->subject ? xstrdup(topic->subject) : NULL;
    memset(&copy.folds, 0, sizeof copy.folds);
    FOR_EACH(fold, topic->folds)
        PUSH(copy.folds, *fold);
    return copy;
}

void topic_release(struct topic *topic)
{
    free(topic->subject);
    free(topic->folds.items);
}

void cursor_settle(struct cursor *cursor, uint32_t count, int height)
{
    uint32_t rows = height > 1 ? (uint32_t)height : 1;
    if (cursor->at >= count)
        cursor->at = count ? count - 1 : 0;
    if (cursor->first + rows > count)
        cursor->first = count > rows ? count - rows : 0;
    if (cursor->first > cursor->at)
        cursor->first = cursor->at;
    if (cursor->first + rows <= cursor->at)
        cursor->first = cursor->at - rows + 1;
}
