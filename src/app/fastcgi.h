/* Forwards a request to a FastCGI app such as PHP-FPM. */
#pragma once

#include "app/relay.h"

void fastcgi_run(struct relay *relay);
