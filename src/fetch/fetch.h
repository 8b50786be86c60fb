/* Each URL's way through waits, attempts and redirects to its output. */
#pragma once

#include "fetch/options.h"

/* Returns the first failure's status from sysexits.h, or EX_OK. */
int fetch_all(const struct options *options);
