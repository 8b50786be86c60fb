/* A request as the web server describes it: CGI params, and a body that is read on demand. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "util/alloc.h"

struct body_source {
    /* As read(2), but it always blocks. nullptr if there is no body to see. */
    ssize_t (*read)(void *context, char *buffer, size_t size);
    void *context;
};

struct body {
    struct body_source source;
    char *ahead; /* read from the source, and not yet by the app */
    size_t ahead_size;
    long long taken; /* from the source */
    long long most;  /* that may be; 0 for no limit */
    bool ended;      /* the source has no more */
    bool broken;     /* because it failed */
};

enum web_server { SERVER_OTHER, SERVER_APACHE, SERVER_LIGHTTPD, SERVER_NGINX };

struct request {
    struct arena *arena;
    const char *const *params; /* "NAME=value", up to a nullptr */
    const char *method;
    /* What the client asked for, and what the server made of it if that differs. */
    const char *paths[2];
    size_t path_count;
    uint64_t segments; /* of both: see path_segments */
    const char *query;
    /* The file that will answer; "" if none will. nullptr if nobody knows, as in a log. */
    const char *program;
    const char *linked_program; /* see request_runs */
    struct body body;
    struct form *form; /* see form.h */
};

/* With `uri_only`, SCRIPT_NAME and QUERY_STRING describe some other request and are ignored. */
void request_init(struct request *request, struct arena *arena, const char *const *params,
                  bool uri_only);

/* The last value of a param, or nullptr if that is empty: nginx sends unset params as empty. */
const char *request_param(const struct request *request, const char *name);
/* Each value of a param in turn, then nullptr. `*cursor` starts at 0. */
const char *request_next_param(const struct request *request, const char *name, size_t *cursor);
/* The value that a CGI program's getenv would find, or nullptr. It may be empty. */
const char *request_first_param(const struct request *request, const char *name);
/* The host that was asked for, without its port. Never nullptr. */
const char *request_host(const struct request *request);
enum web_server request_server(const struct request *request);
/* Whether its program, or the file that this is a link to, matches. A nullptr glob matches any. */
bool request_runs(struct request *request, const char *glob);
/* Whether it is a browser's GET for a page to show, and not for an image, a feed or a script. */
bool request_wants_page(const struct request *request);
/* The path and the query, as the client spelled them. */
const char *request_target(const struct request *request);
/* Whether its Referer is its own URL, but for a last "?" or "&", as after a reload. */
bool request_refers_to_itself(const struct request *request);
/* Exactly /robots.txt, with no query. */
bool request_is_for_robots(const struct request *request);
/* Whether its Referer is a page of the same host. */
bool request_follows_own_link(const struct request *request);
/* CONTENT_LENGTH, or -1. */
long long request_content_length(const struct request *request);

/* Reads up to `size` bytes of the body ahead, in all, and leaves them for request_read. */
void request_read_ahead(struct request *request, size_t size);
/* With no CONTENT_LENGTH, this waits for the body's first byte or its end. */
bool request_has_body(struct request *request);
/* Whether it has, or says that it has, more than `body.most` bytes. Reading then fails. */
bool request_is_too_large(const struct request *request);
/* The body's next bytes: 0 at its end, -1 if it broke off. */
ssize_t request_read(struct request *request, char *buffer, size_t size);

/* "User-Agent" arrives as "HTTP_USER_AGENT". */
const char *header_param(struct arena *arena, const char *header);
/* Apache puts "REDIRECT_" before a variable at each internal redirect. Returns what follows. */
const char *param_before_redirects(const char *param);
/* How much of `text` is a token of HTTP, such as a header's name. */
size_t token_size(const char *text);
/* Cuts white space and then a pair of double quotes from the ends, in place. */
char *unquoted(char *text);
/* Decodes %XX in place, once, and returns the size, as the result may hold NULs. */
size_t percent_decode(char *text, bool plus_is_space);
