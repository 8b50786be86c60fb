#include "cli/command.h"
#include "worker/listener.h"
#include "worker/worker.h"

int command_serve(struct invocation *invocation)
{
    const char *address = invocation->options[OPTION_LISTEN];
    if (address == NULL && !listener_is_inherited())
        return fail(EX_USAGE, "usage: fcgilimit serve --listen SOCKET_PATH or 127.0.0.1:PORT");
    return worker_run(invocation->config_file, address);
}
