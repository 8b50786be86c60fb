/* The commands. Each returns an exit status from sysexits.h. */
#pragma once

#include <sysexits.h>

#include "limiter/limiter.h"
#include "util/log.h"

enum cli_option {
    OPTION_CONFIG,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_LISTEN,
    OPTION_JSON,
    OPTION_CHECK,
    OPTION_EACH,
    OPTION_IP,
    OPTION_HEADER,
    OPTION_LIMIT,
    OPTION_FOR,
    OPTION_PLAN,
    OPTION_STDIN,
    OPTION_COST,
    OPTION_WAIT,
    OPTIONS,
};

struct invocation {
    struct arena arena;
    const char *config_file;
    const char *options[OPTIONS]; /* nullptr if not given; "" for one that takes no value */
    struct strings headers;
    struct strings arguments; /* after the command's name */
    struct limiter limiter;   /* as much of it as the command needs */
};

typedef int command_function(struct invocation *invocation);

command_function command_serve, command_check, command_explain, command_replay, command_status,
    command_top, command_metrics, command_show, command_reset, command_ban, command_unban,
    command_bans, command_key_add, command_key_list, command_key_plan, command_key_revoke,
    command_take, command_backup;

/* When the store has no registry. */
int fail_of_files(const struct invocation *invocation);
/* After store_run has returned false. */
int fail_of_store(struct invocation *invocation);
/* For a change to the registry that gave `result`. */
int fail_of_registry(const struct invocation *invocation, int result);
/* nullptr, after saying which there are, if the config has no such limit. */
const struct limit *find_limit(const struct invocation *invocation, const char *name);
