#include "script.h"

#include <err.h>

#include "util/alloc.h"

redisContext *script_connect(const struct script *script)
{
    redisContext *redis = redisConnectUnix(script->socket);
    if (redis == nullptr || redis->err != 0)
        errx(1, "%s: %s", script->socket, redis != nullptr ? redis->errstr : "out of memory");
    return redis;
}

struct script_verdict script_ask(const struct script *script, redisContext *redis, const char *key)
{
    const char *words[] = {"EVALSHA", script->sha, "1", key, script->amount, script->window};
    redisReply *reply = redisCommandArgv(redis, (int)COUNT_OF(words), words, nullptr);
    if (reply == nullptr)
        errx(1, "Redis: %s", redis->errstr);
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != 3)
        errx(1, "Redis: %s", reply->type == REDIS_REPLY_ERROR ? reply->str : "not a verdict");
    const struct script_verdict verdict = {reply->element[0]->integer == 1,
                                           reply->element[1]->integer, reply->element[2]->integer};
    freeReplyObject(reply);
    return verdict;
}
