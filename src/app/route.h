/*
 * Which app answers a request. The web server has chosen already, by the script that it names or
 * by the param FCGILIMIT_APP, and the config only says whether that may be run, and how.
 */
#pragma once

#include "config/config.h"

struct route {
    const struct app *app;
    const char *script;      /* "" if there is none */
    const char *interpreter; /* or nullptr */
    struct strings params;   /* "NAME=value" in place of the server's; a bare NAME unsets it */
    int failure;             /* 0, or the status to answer with */
    const char *reason;
};

/* `self` is the path of this program in plain CGI mode, and otherwise nullptr. */
struct route route_find(const struct config *config, struct request *request, const char *self);
/* What runs `script` in that app; nullptr if it runs by itself. */
const char *route_interpreter(const struct app *app, const char *script);
/* The FastCGI app that needs neither `scripts` nor the param, being the only one; or nullptr. */
const struct app *route_spare_app(const struct config *config);
