/* What an answer's headers say about waiting. Whatever is malformed counts as not said. */
#pragma once

#include <curl/curl.h>

#include "fetch/outcome.h"

/* Fills in `clocks_differ`, `retry_after` and the quotas, from the last answer that `curl` got. */
void advice_read(CURL *curl, bool doubts_clocks, struct outcome *outcome);
