/* A ban's record is the limit's name, a space and the label, so that bans can be listed. */
#include "limiter/ban.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "limiter/bucket.h"
#include "util/log.h"
#include "util/number.h"

uint64_t ban_id(const struct limit *limit, uint64_t label_hash)
{
    return row_id(ROW_BAN, hash_pair(limit->name_id, label_hash));
}

const char *ban_target(const struct decision *decision, const struct bucket_quota *quota)
{
    return quota->limit->inventable ? decision->client.address : quota->label.text;
}

static int64_t time_left(struct txn *txn, const struct decision *decision,
                         const struct limit *limit, const char *label)
{
    struct row row = {.id = ban_id(limit, store_hash(decision->limiter->store, label))};
    return txn_get(txn, &row) ? row.record.expires - txn->at.now : 0;
}

int64_t ban_time_left(struct txn *txn, const struct decision *decision,
                      const struct bucket_quota *quota)
{
    if (quota->limit->ban.duration == 0)
        return 0;
    const char *target = ban_target(decision, quota);
    if (strcmp(target, LABEL_UNKNOWN) != 0)
        return time_left(txn, decision, quota->limit, target);
    /* Muddling the forwarding header is no way out of a ban. */
    const struct origin *origin = &decision->client.origin;
    const int prefix = (int)decision->limiter->config->server.ipv6_prefix;
    int64_t longest = 0;
    for (size_t i = 0; i < origin->candidates.count; i++) {
        const struct network network = network_of_client(&origin->candidates.items[i], prefix);
        longest = max64(longest, time_left(txn, decision, quota->limit,
                                           label_network(decision->arena, network)));
    }
    return longest;
}

struct decision ban_screen(const struct limiter *limiter, struct request *request)
{
    struct decision decision = {
        .limiter = limiter,
        .arena = request->arena,
        .client = client_of_request(limiter->config, limiter->store, request),
        .path = request->paths[0],
    };
    const struct origin *origin = &decision.client.origin;
    for (size_t i = 0; i < origin->candidates.count; i++) {
        if (!registry_find_ban(limiter->store->registry, &origin->candidates.items[i],
                               &decision.ban))
            continue;
        decision.answer = ANSWER_BANNED;
        decision.at.wall = clock_wall();
        decision.retry = decision.ban.until ? decision.ban.until - decision.at.wall : RETRY_NEVER;
        break;
    }
    return decision;
}

struct new_ban {
    const struct limit *limit;
    const char *label;
    uint64_t label_hash;
    bool has_started;
};

static void start_ban(struct txn *txn, void *context)
{
    struct new_ban *ban = context;
    struct row row = {.id = ban_id(ban->limit, ban->label_hash)};
    ban->has_started = !txn_get(txn, &row);
    if (!ban->has_started)
        return;
    row.record.expires = txn->at.now + ban->limit->ban.duration;
    row.record.size = (uint16_t)snprintf((char *)row.record.bytes, RECORD_MAX, "%s %.*s",
                                         ban->limit->name, LABEL_MAX, ban->label);
    txn_put(txn, &row);
}

/* One request is one refusal. nullptr if it is none that the client can be blamed for. */
static struct reading *to_blame(struct ruling *ruling)
{
    const bool is_anyones = ruling->own.quota->label.is_shared && ruling->limit->inventable;
    struct reading *reading =
        ruling->own.refusal == NOT_REFUSED || is_anyones ? &ruling->ceiling : &ruling->own;
    return reading->refusal == REFUSED_RATE && !reading->overflowed ? reading : nullptr;
}

void ban_count_refusal(const struct decision *decision, struct ruling *ruling)
{
    const struct limit *limit = ruling->limit;
    struct reading *reading = limit->ban.duration > 0 ? to_blame(ruling) : nullptr;
    if (reading == nullptr || strcmp(ban_target(decision, reading->quota), LABEL_UNKNOWN) == 0)
        return;
    struct store *store = decision->limiter->store;
    struct new_ban ban = {.limit = limit, .label = ban_target(decision, reading->quota)};
    ban.label_hash = store_hash(store, ban.label);
    const uint64_t strikes = scoped_id(limit, SCOPE_STRIKES, ban.label_hash);
    if (recent_count(store->host, RECENT_REFUSALS, strikes, decision->tick,
                     reading->quota->rate.window) < limit->ban.after ||
        !store_amend(store, decision->tier, start_ban, &ban))
        return;
    recent_forget(store->host, RECENT_REFUSALS, strikes);
    reading->refusal = REFUSED_BAN;
    reading->verdict.retry = max64(reading->verdict.retry, limit->ban.duration);
    if (ban.has_started && store->clock == nullptr)
        log_line("%s client=%s limit=%s seconds=%" PRId64, limit->dry_run ? "would ban" : "banned",
                 ban.label, limit->name, divide_up(limit->ban.duration, SECOND));
}

struct listing {
    struct arena *arena;
    struct automatic_bans *bans;
    int64_t now;
};

static void list_one(const struct row *row, void *context)
{
    const struct listing *listing = context;
    char *label = arena_copy(listing->arena, (const char *)row->record.bytes, row->record.size);
    const char *limit = strsep(&label, " ");
    if (label != nullptr)
        *ARENA_APPEND(listing->arena, listing->bans) =
            (struct automatic_ban){limit, label, row->record.expires - listing->now};
}

static void list_all(struct txn *txn, void *context)
{
    struct listing *listing = context;
    listing->bans->count = 0;
    listing->now = txn->at.now;
    txn_each_ban(txn, list_one, listing);
}

static int compare_bans(const void *first, const void *second)
{
    return compare64(((const struct automatic_ban *)second)->left,
                     ((const struct automatic_ban *)first)->left);
}

bool bans_list(struct store *store, struct arena *arena, struct automatic_bans *bans)
{
    *bans = (struct automatic_bans){};
    const bool listed = store_run(store, list_all, &(struct listing){arena, bans, 0});
    if (bans->count > 0)
        qsort(bans->items, bans->count, sizeof *bans->items, compare_bans);
    return listed;
}
