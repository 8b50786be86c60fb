#include "app/app.h"

#include "app/cgi.h"
#include "app/fastcgi.h"
#include "util/clock.h"

struct app_result app_run(const struct app_call *call)
{
    struct relay relay;
    relay_init(&relay, call);
    if (call->route->failure != 0)
        relay_fail(&relay, call->route->failure, "%s", call->route->reason);
    else if (call->route->app->cgi != NULL)
        cgi_run(&relay);
    else
        fastcgi_run(&relay);
    relay.result.time_ms = clock_boot() - relay.started;
    relay_free(&relay);
    return relay.result;
}
