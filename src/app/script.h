/* The file that the web server names for a request, found as fcgiwrap finds it. */
#pragma once

#include "request/request.h"

struct script {
    const char *path;     /* with "." and ".." resolved; "" if the server names none */
    const char *as_named; /* which may be no file at all where `path` is one, as in "a.cgi/" */
    /* Of two SCRIPT_FILENAME, fcgiwrap takes the first, and PHP this one. */
    const char *fastcgi_path;
    struct strings params; /* what a CGI program must be told in place of the server's */
};

/* `self`, if not NULL, is this program: a server that names it has named no script. */
struct script script_named_by(const struct request *request, const char *self);
