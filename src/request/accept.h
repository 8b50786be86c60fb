/* What a client would like in answer. */
#pragma once

#include "request/request.h"

enum format { FORMAT_JSON, FORMAT_HTML, FORMAT_TEXT };

/* The best for a reply of ours. It is HTML only if the client likes nothing better. */
enum format accept_format(const struct request *request);
