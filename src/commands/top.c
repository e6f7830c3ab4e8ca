#include "top/top.h"
#include "commands/commands.h"
#include "top/terminal.h"

int command_top(const struct settings *settings, struct error *error)
{
    if (!settings->operand_count)
        return refuse(error, "top needs a pid or a recording; see heaptrend top --help");
    if (equals(settings->operands[0], "-"))
        return refuse(error, "top reads its keys from standard input; name a file");
    return terminal_run(top_run, settings, error);
}
