#include "store/redis/link.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "util/clock.h"

static struct timeval timeval_of(int64_t duration)
{
    return (struct timeval){.tv_sec = duration / SECOND, .tv_usec = duration % SECOND * 1000};
}

static const char *keep(struct redis_link *link, const char *text)
{
    return text != nullptr ? arena_string(&link->arena, text) : nullptr;
}

/* The store can outlive the config that it was opened with. */
void redis_link_init(struct redis_link *link, const struct redis_settings *settings)
{
    *link = (struct redis_link){};
    link->settings = (struct redis_settings){
        .socket = keep(link, settings->socket),
        .host = keep(link, settings->host),
        .port = settings->port,
        .database = settings->database,
        .user = keep(link, settings->user),
        .password = keep(link, settings->password),
    };
}

void redis_link_close(struct redis_link *link)
{
    redisFree(link->context);
    link->context = nullptr;
}

void redis_link_free(struct redis_link *link)
{
    redis_link_close(link);
    arena_free(&link->arena);
}

bool redis_link_fail(struct redis_link *link, const char *problem)
{
    const struct redis_settings *settings = &link->settings;
    if (settings->socket != nullptr)
        snprintf(link->problem, sizeof link->problem, "%s: %s", settings->socket, problem);
    else
        snprintf(link->problem, sizeof link->problem, "%s:%d: %s", settings->host, settings->port,
                 problem);
    return false;
}

static void give_up(struct redis_link *link, const char *problem)
{
    redis_link_fail(link, problem);
    redis_link_close(link);
}

static redisReply *checked(struct redis_link *link, redisReply *reply)
{
    if (reply != nullptr && reply->type != REDIS_REPLY_ERROR)
        return reply;
    const bool timed_out =
        reply == nullptr && link->context->err != REDIS_ERR_EOF && errno == EAGAIN;
    link->was_hung_up_on =
        reply != nullptr ? string_after(reply->str, "NOSCRIPT") != nullptr : !timed_out;
    if (timed_out)
        give_up(link, "no answer within the timeout");
    else
        give_up(link, reply != nullptr ? reply->str : link->context->errstr);
    freeReplyObject(reply);
    return nullptr;
}

redisReply *redis_link_ask(struct redis_link *link, const char *format, ...)
{
    if (link->context == nullptr)
        return nullptr;
    va_list arguments;
    va_start(arguments, format);
    redisReply *reply = redisvCommand(link->context, format, arguments);
    va_end(arguments);
    return checked(link, reply);
}

redisReply *redis_link_send(struct redis_link *link, const struct text *command)
{
    if (link->context == nullptr)
        return nullptr;
    void *reply = nullptr;
    if (redisAppendFormattedCommand(link->context, command->bytes, command->size) == REDIS_OK)
        redisGetReply(link->context, &reply);
    return checked(link, reply);
}

void redis_link_set_patience(struct redis_link *link, int64_t patience)
{
    if (patience != link->patience)
        redisSetTimeout(link->context, timeval_of(patience));
    link->patience = patience;
}

bool redis_link_open(struct redis_link *link, int64_t patience)
{
    const struct redis_settings *settings = &link->settings;
    link->was_hung_up_on = false;
    signal(SIGPIPE, SIG_IGN); /* hiredis writes with no MSG_NOSIGNAL */
    link->context =
        settings->socket != nullptr
            ? redisConnectUnixWithTimeout(settings->socket, timeval_of(patience))
            : redisConnectWithTimeout(settings->host, settings->port, timeval_of(patience));
    if (link->context == nullptr || link->context->err != 0) {
        give_up(link, link->context != nullptr ? link->context->errstr : strerror(ENOMEM));
        return false;
    }
    link->patience = 0;
    redis_link_set_patience(link, patience);
    if (settings->user != nullptr)
        freeReplyObject(redis_link_ask(link, "AUTH %s %s", settings->user, settings->password));
    else if (settings->password != nullptr)
        freeReplyObject(redis_link_ask(link, "AUTH %s", settings->password));
    if (settings->database != 0)
        freeReplyObject(redis_link_ask(link, "SELECT %d", settings->database));
    return link->context != nullptr;
}

void redis_argument(struct text *command, const void *bytes, size_t size)
{
    text_put(command, "$");
    text_number(command, (int64_t)size);
    text_put(command, "\r\n");
    text_add(command, bytes, size);
    text_put(command, "\r\n");
}
