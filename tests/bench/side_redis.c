#include "side.h"

static const struct script *script;

static void open_side(const struct options *options)
{
    script = &options->script;
}

static void close_side(void)
{
}

static void *connect_caller(void)
{
    return script_connect(script);
}

static void disconnect_caller(void *connection)
{
    redisFree(connection);
}

static bool allows(void *connection, const struct caller_request *request)
{
    return script_ask(script, connection, request->address).allowed;
}

const struct side side_redis = {open_side, close_side, connect_caller, disconnect_caller, allows};
