/* The command line: which commands there are, what each takes, and what it needs opened. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "worker/listener.h"

#define TAKES(option) (1U << OPTION_##option)

enum { NAGIOS_UNKNOWN = 3, MANY = 1 << 20 };

enum needs { NEEDS_NOTHING, NEEDS_CONFIG, NEEDS_ANY_STORE, NEEDS_FILES };

struct command {
    const char *name;
    const char *usage;
    const char *summary;
    command_function *run;
    enum needs needs;
    unsigned options;
    size_t fewest;
    size_t most;
};

static const struct command commands[] = {
    {"check", "", "check the config, and say what it means", command_check, NEEDS_CONFIG, 0, 0, 0},
    {"serve", "--listen ADDR", "run a FastCGI worker in the foreground", command_serve,
     NEEDS_NOTHING, TAKES(LISTEN), 0, 0},
    {"replay", "[--each] [--json] LOG...", "try the config on access logs", command_replay,
     NEEDS_CONFIG, TAKES(EACH) | TAKES(JSON), 1, MANY},
    {"explain", "METHOD URL [--ip A] [-H 'Name: v'] [--json]", "say what a request would get now",
     command_explain, NEEDS_FILES, TAKES(IP) | TAKES(HEADER) | TAKES(JSON), 1, 2},
    {"status", "[--json] [--check]", "show the totals for each limit", command_status,
     NEEDS_ANY_STORE, TAKES(JSON) | TAKES(CHECK), 0, 0},
    {"top", "[--json]", "show the heaviest and the most refused clients", command_top, NEEDS_FILES,
     TAKES(JSON), 0, 0},
    {"metrics", "", "print metrics for Prometheus", command_metrics, NEEDS_ANY_STORE, 0, 0, 0},
    {"show", "CLIENT [--json]", "show what a client has used", command_show, NEEDS_FILES,
     TAKES(JSON), 1, 1},
    {"reset", "CLIENT [--limit NAME] [--json]", "clear a client's usage and automatic bans",
     command_reset, NEEDS_FILES, TAKES(LIMIT) | TAKES(JSON), 1, 1},
    {"ban", "ADDR_OR_CIDR [--for 1h]", "refuse all requests from there", command_ban, NEEDS_FILES,
     TAKES(FOR), 1, 1},
    {"unban", "ADDR_OR_CIDR", "lift a ban", command_unban, NEEDS_FILES, 0, 1, 1},
    {"bans", "[--json]", "list the bans", command_bans, NEEDS_FILES, TAKES(JSON), 0, 0},
    {"key add", "NAME --plan PLAN [--stdin]", "make or register an API key", command_key_add,
     NEEDS_FILES, TAKES(PLAN) | TAKES(STDIN), 1, 1},
    {"key list", "[--json]", "list the keys", command_key_list, NEEDS_FILES, TAKES(JSON), 0, 0},
    {"key plan", "NAME PLAN", "move a key to another plan", command_key_plan, NEEDS_FILES, 0, 2, 2},
    {"key revoke", "NAME", "remove a key", command_key_revoke, NEEDS_FILES, 0, 1, 1},
    {"take", "LIMIT CLIENT [--cost N] [--wait]", "charge a limit from a script", command_take,
     NEEDS_ANY_STORE, TAKES(COST) | TAKES(WAIT), 2, 2},
    {"backup", "FILE", "copy the store while it is in use", command_backup, NEEDS_CONFIG, 0, 1, 1},
};

/* In the order of enum cli_option. */
static const struct option long_options[OPTIONS + 1] = {
    {"config", required_argument, nullptr, 'c'}, {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, 'V'},      {"listen", required_argument, nullptr, 1001},
    {"json", no_argument, nullptr, 1002},        {"check", no_argument, nullptr, 1003},
    {"each", no_argument, nullptr, 1004},        {"ip", required_argument, nullptr, 1005},
    {"header", required_argument, nullptr, 'H'}, {"limit", required_argument, nullptr, 1006},
    {"for", required_argument, nullptr, 1007},   {"plan", required_argument, nullptr, 1008},
    {"stdin", no_argument, nullptr, 1009},       {"cost", required_argument, nullptr, 1010},
    {"wait", no_argument, nullptr, 1011},
};

static void print_help(FILE *out)
{
    enum { COLUMN = 36 };
    fputs("Usage: fcgilimit [-c FILE] COMMAND\n\n"
          "A rate limiter in front of CGI and FastCGI apps. Started by a web server or by\n"
          "systemd, with no command, it is a FastCGI worker.\n\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const int width = fprintf(out, "  %s %s", commands[i].name, commands[i].usage);
        fprintf(out, "%s%*s%s\n", width < COLUMN ? "" : "\n",
                width < COLUMN ? COLUMN - width : COLUMN, "", commands[i].summary);
    }
    fputs("\nCLIENT is an address, key:NAME, user:NAME, a value such as an account's name, or a\n"
          "label from top or the log. The config is -c FILE, else $FCGILIMIT_CONFIG, "
          "else\n" CONFIG_FILE ". See fcgilimit(8) and fcgilimit.ini(5).\n",
          out);
}

static bool read_options(int argc, char **argv, struct invocation *invocation)
{
    for (int letter; (letter = getopt_long(argc, argv, "c:hVH:", long_options, nullptr)) != -1;) {
        enum cli_option option = 0;
        while (option < OPTIONS && long_options[option].val != letter)
            option++;
        if (option == OPTIONS)
            return false;
        invocation->options[option] = optarg != nullptr ? optarg : "";
        if (option == OPTION_HEADER)
            *ARENA_APPEND(&invocation->arena, &invocation->headers) = optarg;
    }
    while (optind < argc)
        *ARENA_APPEND(&invocation->arena, &invocation->arguments) = argv[optind++];
    invocation->config_file = config_path(invocation->options[OPTION_CONFIG]);
    return true;
}

/* Takes the command's name off the arguments. nullptr if there is no such command. */
static const struct command *take_command(struct invocation *invocation)
{
    struct strings *words = &invocation->arguments;
    const size_t used = strcmp(words->items[0], "key") == 0 && words->count > 1 ? 2 : 1;
    const char *name =
        used == 2 ? arena_printf(&invocation->arena, "key %s", words->items[1]) : words->items[0];
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) {
            words->items += used;
            words->count -= used;
            return &commands[i];
        }
    }
    fail(EX_USAGE, "there is no command \"%s\"; see fcgilimit --help", name);
    return nullptr;
}

static bool is_well_used(const struct command *command, const struct invocation *invocation)
{
    bool well = invocation->arguments.count >= command->fewest &&
                invocation->arguments.count <= command->most;
    for (enum cli_option option = OPTION_LISTEN; option < OPTIONS; option++)
        well = well && (invocation->options[option] == nullptr || (command->options >> option & 1));
    return well;
}

static int run_with_config(const struct command *command, struct invocation *invocation,
                           const struct config *config)
{
    if (config->errors.size > 0) {
        const bool for_nagios = invocation->options[OPTION_CHECK] != nullptr;
        fprintf(for_nagios ? stdout : stderr, "%s%s", for_nagios ? "FCGILIMIT UNKNOWN: " : "",
                config->errors.bytes);
        return for_nagios ? NAGIOS_UNKNOWN : EX_CONFIG;
    }
    const enum store_use use = command->run == command_take ? STORE_TAKE : STORE_COMMAND;
    struct store *store = command->needs > NEEDS_CONFIG ? store_open(&config->store, use) : nullptr;
    invocation->limiter = (struct limiter){config, store};
    const bool lacks_files = command->needs == NEEDS_FILES && store->registry == nullptr;
    const int status = lacks_files ? fail_of_files(invocation) : command->run(invocation);
    store_close(store);
    return status;
}

static int run(struct invocation *invocation)
{
    if (invocation->options[OPTION_HELP] != nullptr) {
        print_help(stdout);
        return EX_OK;
    }
    if (invocation->options[OPTION_VERSION] != nullptr)
        return puts("fcgilimit " PACKAGE_VERSION) < 0 ? EX_IOERR : EX_OK;
    if (invocation->arguments.count == 0) {
        if (listener_is_inherited())
            return command_serve(invocation);
        print_help(stderr);
        return EX_USAGE;
    }
    const struct command *command = take_command(invocation);
    if (command == nullptr)
        return EX_USAGE;
    if (!is_well_used(command, invocation))
        return fail(EX_USAGE, "usage: fcgilimit %s %s", command->name, command->usage);
    if (command->needs == NEEDS_NOTHING)
        return command->run(invocation);
    struct config *config = config_load(invocation->config_file, nullptr);
    const int status = run_with_config(command, invocation, config);
    config_free(config);
    return status;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then one more full disk */
    struct invocation invocation = {};
    int status = read_options(argc, argv, &invocation) ? run(&invocation)
                                                       : fail(EX_USAGE, "see fcgilimit --help");
    if (fflush(stdout) != 0 || ferror(stdout))
        status = fail(EX_IOERR, "cannot write the output: %s", strerror(errno));
    arena_free(&invocation.arena);
    return status;
}
