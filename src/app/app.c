#include "app/app.h"

#include "app/cgi.h"
#include "app/fastcgi.h"
#include "util/clock.h"

const struct app *app_for(const struct config *config, struct request *request)
{
    for (size_t i = 0; i < config->apps.count; i++) {
        const struct app *app = &config->apps.items[i];
        if (app->match.count == 0)
            return app;
        for (size_t path = 0; path < request->path_count; path++) {
            if (patterns_match(&app->match, request, request->paths[path], DOUBT_MATCHES))
                return app;
        }
    }
    return NULL;
}

struct app_result app_run(const struct app_call *call)
{
    struct relay relay;
    relay_init(&relay, call);
    if (call->app->cgi != NULL)
        cgi_run(&relay);
    else
        fastcgi_run(&relay);
    relay.result.time_ms = clock_boot() - relay.started;
    relay_free(&relay);
    return relay.result;
}
