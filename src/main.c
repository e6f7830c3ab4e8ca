#include <errno.h>

#include "commands/commands.h"
#include "supervisor/stand_in.h"
#include "views/notices.h"
#include "views/ticker.h"

#define TIME_HELP "TIME is a time since the run began (90s, 1h30m), or the text of a mark.\n"

#define FILE_HELP                                                                                  \
    "FILE is a recording, or from jemalloc, gperftools, pprof, massif, heaptrack or GHC.\n"

static const struct command {
    const char *name;
    unsigned id;
    int (*run)(const struct settings *settings, struct error *error);
    const char *usage, *summary, *details, *example;
} commands[] = {
    {"run", FOR_RUN, command_run, "[OPTION...] [--] COMMAND...",
     "run a program, and name what leaks in it",
     "Says on stderr when memory keeps growing, and reports there when COMMAND and all that it\n"
     "started have ended. Exits with COMMAND's status.\n",
     "run -o soak.ht ./daemon --port 8080"},
    {"attach", FOR_ATTACH, command_attach, "[OPTION...] PID",
     "name what leaks in a program that is running",
     "Tracks PID, and the children that it forks, until Ctrl-C or --duration. Then it reports on\n"
     "stderr, and the program runs on.\n",
     "attach --duration 10m 4121"},
    {"report", FOR_REPORT, command_report, "[OPTION...] FILE...",
     "show the findings in a recording, or in a fleet's",
     FILE_HELP "It may still be being written. Dumps of one run are a series, and other files are "
               "summed.\n" TIME_HELP,
     "report --last 1h --sort peak soak.ht"},
    {"top", FOR_TOP, command_top, "[OPTION...] PID|FILE",
     "watch a run or a recording in the terminal",
     "PID is a tracked process or its supervisor. FILE may still be being written. Press ? for\n"
     "the keys.\n",
     "top 4121"},
    {"why", FOR_WHY, command_why, "PID|FILE", "say what is lost, and what holds the rest",
     "PID is a tracked process or its supervisor. It is scanned now, with a pause of about 20 ms "
     "a\n"
     "gigabyte. Of FILE it shows the latest scans. Exits with 3 if nothing was examined.\n",
     "why 4121"},
    {"snapshot", FOR_SNAPSHOT, command_snapshot, "[--at TIME] -o SNAP PID|FILE",
     "save a run as it stands now, or stood earlier",
     "PID is a tracked process or its supervisor. " TIME_HELP, "snapshot -o before.ht 4121"},
    {"diff", FOR_DIFF, command_diff, "[OPTION...] SNAP1 SNAP2",
     "rank what grew between two snapshots, or compare two runs",
     "Of one run, it judges the blocks born between the snapshots, so a peak does not fool it.\n"
     "Of two runs or builds, it matches their findings by name.\n",
     "diff before.ht after.ht"},
    {"check", FOR_CHECK, command_check, "[OPTION...] FILE...", "pass or fail a soak test",
     "Exits with 0 within the limit, 1 over it, 2 on an error, and 3 if it is too early to say.\n"
     "Without --max-rate any finding is over the limit.\n" FILE_HELP TIME_HELP,
     "check --max-rate 100kB/min --from 5m soak.ht"},
    {"pause", FOR_CONTROL, command_pause, "PID", "stop collecting new blocks for a while",
     "PID is a tracked process or its supervisor. The whole run is paused. Frees are still seen.\n",
     "pause 4121"},
    {"resume", FOR_CONTROL, command_resume, "PID", "collect again, after pause or run --paused",
     "PID is a tracked process or its supervisor. Paused time is left out of rates.\n",
     "resume 4121"},
    {"mark", FOR_CONTROL, command_mark, "PID [TEXT...]", "name this moment of a run",
     "The text then serves as a TIME for --from, --to and --at. Without one, it prints the text\n"
     "that it chose.\n",
     "mark 4121 deploy"},
};

static void write_overview(FILE *out)
{
    fputs("Usage: heaptrend COMMAND [OPTION...] ARGUMENT...\n\n"
          "Finds slow memory leaks in running programs, beneath their peaks and caches.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nEach command has --help.\n\nExample:\n  heaptrend run ./daemon\n", out);
}

static void write_help(const struct command *command)
{
    printf("Usage: heaptrend %s %s\n\nTo %s.\n%s\n", command->name, command->usage,
           command->summary, command->details);
    settings_write_help(stdout, command->id);
    printf("\nExample:\n  heaptrend %s\n", command->example);
}

static int dispatch(int argc, char **argv, struct error *error)
{
    bool wants_help =
        argc > 1 && matches_any(equals, argv[1], (const char *[]){"help", "--help", "-h", NULL});
    if (argc < 2 + wants_help) {
        write_overview(wants_help ? stdout : stderr);
        return wants_help ? STATUS_OK : STATUS_ERROR;
    }
    if (equals(argv[1], "--version")) {
        puts("heaptrend " HEAPTREND_VERSION);
        return STATUS_OK;
    }
    const char *name = argv[1 + wants_help];
    for (const struct command *command = commands; command < commands + COUNT_OF(commands);
         command++) {
        if (!equals(command->name, name))
            continue;
        __attribute__((cleanup(settings_release))) struct settings settings = {0};
        if (!wants_help && !settings_parse(&settings, command->id, argc - 1, argv + 1, error))
            return STATUS_ERROR;
        if (!wants_help && !settings.help) {
            if (command->id & (FOR_REPORT | FOR_DIFF | FOR_CHECK | FOR_SNAPSHOT))
                prefer_huge_pages();
            /* The others share the terminal with a program, or draw on it. */
            if (!(command->id & (FOR_RUN | FOR_TOP)))
                ticker_start();
            int status = command->run(&settings, error);
            ticker_stop();
            return status;
        }
        write_help(command);
        return STATUS_OK;
    }
    error_set(error, "there is no command \"%s\"; see heaptrend --help", name);
    return STATUS_ERROR;
}

int main(int argc, char **argv)
{
    if (argc == 2 && equals(argv[1], WITNESS_OPTION))
        witness_main();
    if (argc == 3 && equals(argv[1], STAND_IN_OPTION))
        stand_in_main(argv[2]);
    struct error error = {""};
    int status = dispatch(argc, argv, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !*error.message) {
        error_set(&error, "cannot write the output: %s", strerror(errno));
        status = STATUS_ERROR;
    }
    if (*error.message)
        notice("%s", error.message);
    notices_flush();
    return status;
}
