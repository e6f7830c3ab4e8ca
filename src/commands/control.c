/* pause, resume and mark: one message each to the supervisor of a run or an attach. */
#include "commands/commands.h"
#include "files/origin.h"
#include "views/ticker.h"

static int send_to(const char *operand, struct channel_message *message, struct error *error)
{
    struct remote remote = {.pid = origin_parse_pid(operand)};
    if (!remote.pid)
        return refuse(error, "\"%s\" is not a pid", operand);
    bool done = remote_command(&remote, message, error);
    ticker_stop();
    return done ? STATUS_OK : STATUS_ERROR;
}

int command_pause(const struct settings *settings, struct error *error)
{
    if (settings->operand_count != 1)
        return refuse(error, "pause needs one pid; see heaptrend pause --help");
    return send_to(settings->operands[0], &(struct channel_message){.request = CHANNEL_PAUSE},
                   error);
}

int command_resume(const struct settings *settings, struct error *error)
{
    if (settings->operand_count != 1)
        return refuse(error, "resume needs one pid; see heaptrend resume --help");
    return send_to(settings->operands[0], &(struct channel_message){.request = CHANNEL_RESUME},
                   error);
}

int command_mark(const struct settings *settings, struct error *error)
{
    if (!settings->operand_count)
        return refuse(error, "mark needs a pid; see heaptrend mark --help");
    struct channel_message message = {.request = CHANNEL_MARK};
    char *end = message.text;
    for (char **word = settings->operands + 1; *word; word++) {
        const char *space = end > message.text ? " " : "";
        if ((size_t)(end - message.text) + strlen(space) + strlen(*word) > CHANNEL_TEXT_CHARS)
            return refuse(error, "a mark's text may have at most %d bytes", CHANNEL_TEXT_CHARS);
        end = stpcpy(stpcpy(end, space), *word);
    }
    int status = send_to(settings->operands[0], &message, error);
    /* The supervisor has made up a text, which the user needs to know. */
    if (status == STATUS_OK && end == message.text)
        printf("%.*s\n", CHANNEL_TEXT_CHARS, message.text);
    return status;
}
