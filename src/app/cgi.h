/* Runs a CGI program, by RFC 3875. */
#pragma once

#include "app/relay.h"

void cgi_run(struct relay *relay);
