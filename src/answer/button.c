#include "answer/button.h"

#include <string.h>

#include "answer/head.h"
#include "client/cookie.h"

#define FIELD "fcgilimit-press"

enum { TICKET_START = sizeof FIELD "=" - 1, PRESS_SIZE = TICKET_START + TICKET_SIZE };

/*
 * It names no more than it must, as a proxy may have changed the rest. It starts with "?" or "./",
 * so it cannot lead to another site. The browser keeps the fragment.
 */
static const char *own_location(const struct request *request)
{
    const char *target = request_target(request);
    const char *query = strchr(target, '?');
    const char *slash = strrchr(target, '/');
    struct text location = {};
    if (query == nullptr)
        text_put(&location, "./");
    text_printable(&location, query != nullptr ? query : slash != nullptr ? slash + 1 : "", " ");
    return text_keep(&location, request->arena);
}

/* Only a form with no action keeps the fragment. But w3m would then drop the query. */
void button_write(struct text *page, const struct request *request, const char *ticket)
{
    const char *agent = request_param(request, "HTTP_USER_AGENT");
    text_put(page, "<form method=\"post\"");
    if (agent != nullptr && string_after(agent, "w3m") != nullptr) {
        text_put(page, " action=\"");
        text_html(page, own_location(request));
        text_put(page, "\"");
    }
    text_put(page, "><input type=\"hidden\" name=\"" FIELD "\" value=\"");
    if (ticket != nullptr)
        text_put(page, ticket);
    else
        text_printf(page, "%0*d", TICKET_SIZE, 0);
    text_put(page, "\"><button type=\"submit\" autofocus>Continue</button></form>\n");
}

const char *button_pressed(struct request *request)
{
    if (!string_is(request->method, "POST"))
        return nullptr;
    const char *type = request_param(request, "CONTENT_TYPE");
    const long long length = request_content_length(request); /* a proxy may have chunked it */
    if (type == nullptr || string_after(type, "application/x-www-form-urlencoded") == nullptr ||
        (length != PRESS_SIZE && length != -1))
        return nullptr;
    request_read_ahead(request, length == PRESS_SIZE ? PRESS_SIZE : PRESS_SIZE + 1);
    const struct body *body = &request->body;
    if (body->ahead_size != PRESS_SIZE || memcmp(body->ahead, FIELD "=", TICKET_START) != 0)
        return nullptr;
    const char *ticket = arena_copy(request->arena, body->ahead + TICKET_START, TICKET_SIZE);
    return string_consists_of(ticket, ALPHANUMERIC ".") ? ticket : nullptr;
}

struct reply reply_of_press(const struct limiter *limiter, const struct request *request,
                            const char *ticket)
{
    struct reply reply = {.status = 303, .type = "text/plain", .is_private = true};
    header_add(&reply.headers, "Location", own_location(request));
    const char *cookie = limiter->config->server.waiting_page
                             ? visitor_press(limiter->store, request, ticket)
                             : nullptr;
    if (cookie != nullptr)
        header_add(&reply.headers, "Set-Cookie", cookie);
    return reply;
}
