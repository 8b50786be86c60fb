/* Which program a CGI request may run. */
#pragma once

#include "app/environment.h"
#include "app/relay.h"

/* Returns its path, which it also puts in `environment`; or fails the relay and returns NULL. */
const char *script_find(struct relay *relay, struct environment *environment);
