/* Rows are keyed by hashes, so a client is found by trying each label that it could have. */
#include "limiter/account.h"

#include <string.h>

#include "limiter/ban.h"
#include "limiter/bucket.h"
#include "request/cookies.h"
#include "request/field.h"

/* So that one address with endless invented values does not hold the writer lock for long. */
enum { LABELS_MAX = 200 };

struct search {
    const struct limiter *limiter;
    struct arena *arena;
    const struct account_query *query;
    struct account *account;
    struct strings labels;
    size_t plain_labels; /* the first ones; the rest are combinations */
};

static void add_label(struct search *search, const char *label)
{
    for (size_t i = 0; i < search->labels.count; i++) {
        if (strcmp(search->labels.items[i], label) == 0)
            return;
    }
    if (search->labels.count < LABELS_MAX)
        *ARENA_APPEND(search->arena, &search->labels) = label;
}

static bool has_part(const char *label, const char *part)
{
    const size_t size = strlen(part);
    for (const char *at = label; (at = strstr(at, part)) != NULL; at++) {
        if ((at == label || at[-1] == '+') && (at[size] == '\0' || at[size] == '+'))
            return true;
    }
    return false;
}

/* A combination cannot be worked out from one part, but one that matters is in the lists. */
static void add_combinations(struct search *search, const struct top *top)
{
    const struct top_list list = top_list(top, search->arena, clock_wall());
    for (size_t i = 0; i < list.count; i++) {
        for (size_t plain = 0; plain < search->plain_labels; plain++) {
            if (has_part(list.items[i].label, search->labels.items[plain]))
                add_label(search, list.items[i].label);
        }
    }
}

static void find_labels(struct search *search)
{
    const struct store *store = search->limiter->store;
    const struct client *client = &search->account->client;
    struct network network;
    add_label(search, client->label);
    add_label(search, client->typed);
    add_label(search, label_value(store, search->arena, client->typed));
    add_label(search, label_value(store, search->arena, field_fold(search->arena, client->typed)));
    add_label(search,
              label_value(store, search->arena, cookie_decode(search->arena, client->typed)));
    if (network_parse(client->typed, &network))
        add_label(search, label_network(search->arena, network));
    if (client->origin.known)
        add_label(search, label_net(search->arena, client->origin.candidates.items));
    search->plain_labels = search->labels.count;
    add_combinations(search, host_top(store->host, TOP_MOST_REFUSED));
    add_combinations(search, host_top(store->host, TOP_HEAVIEST));
}

static bool is_listed(const struct search *search, const struct quota *quota)
{
    for (size_t i = 0; i < search->account->entries.count; i++) {
        const struct account_entry *other = &search->account->entries.items[i];
        if (other->banned == 0 && bucket_id(&other->quota) == bucket_id(quota))
            return true;
    }
    return false;
}

static void visit_bucket(struct txn *txn, const struct search *search, struct quota quota)
{
    struct bucket bucket;
    if (quota.rate.amount == RATE_UNLIMITED || is_listed(search, &quota) ||
        !bucket_open(&bucket, txn, bucket_id(&quota), &quota.rate))
        return;
    const struct account_entry entry = {
        .quota = quota,
        .standing = meter_standing(&bucket.meter),
        .retry = meter_judge(&bucket.meter, 1).retry,
    };
    if (entry.standing.used > 0)
        *ARENA_APPEND(search->arena, &search->account->entries) = entry;
    if (search->query->clear_buckets) {
        bucket.row.record = (struct record){0};
        txn_put(txn, &bucket.row);
    }
}

static void visit_allowance(struct txn *txn, const struct search *search, const struct limit *limit,
                            const struct allowance *allowance, struct label label)
{
    visit_bucket(txn, search, quota_of(limit, allowance, label, false));
    if (limit->inventable)
        visit_bucket(txn, search, quota_of(limit, allowance, label, true));
}

static void visit_label(struct txn *txn, const struct search *search, const struct limit *limit,
                        const char *text)
{
    const struct label label = label_of_text(search->limiter->store, text);
    const char *named_plan = string_after(text, "all:");
    /* Its own plan's rate comes first. A cookie may put it in another, with another window. */
    visit_allowance(txn, search, limit,
                    limit_allowance(limit, named_plan ? named_plan : search->account->client.plan),
                    label);
    for (size_t i = 0; i < limit->allowances.count && limit->allowances.count > 1; i++)
        visit_allowance(txn, search, limit, &limit->allowances.items[i], label);

    struct row ban = {.id = ban_id(limit, label.hash)};
    if (!txn_get(txn, &ban))
        return;
    *ARENA_APPEND(search->arena, &search->account->entries) = (struct account_entry){
        .quota = {.limit = limit, .label = label}, .banned = ban.record.expires - txn->at.now};
    if (search->query->clear_bans) {
        ban.record = (struct record){0};
        txn_put(txn, &ban);
    }
}

static bool is_asked_for(const struct search *search, const struct limit *limit)
{
    return search->query->limit == NULL || search->query->limit == limit;
}

static void visit_all(struct txn *txn, void *context)
{
    const struct search *search = context;
    const struct config *config = search->limiter->config;
    search->account->entries.count = 0;
    for (size_t i = 0; i < config->limits.count; i++) {
        const struct limit *limit = &config->limits.items[i];
        const bool combines = limit->per.count > 1 || limit->inventable;
        const size_t labels = combines ? search->labels.count : search->plain_labels;
        for (size_t label = 0; label < labels && is_asked_for(search, limit); label++)
            visit_label(txn, search, limit, search->labels.items[label]);
    }
}

static void forget_refusals(const struct search *search)
{
    const struct config *config = search->limiter->config;
    struct store *store = search->limiter->store;
    for (size_t label = 0; label < search->labels.count; label++) {
        const uint64_t hash = store_hash(store, search->labels.items[label]);
        for (size_t i = 0; i < config->limits.count; i++) {
            const struct limit *limit = &config->limits.items[i];
            if (!is_asked_for(search, limit))
                continue;
            recent_forget(store->host, RECENT_REFUSALS, scoped_id(limit, SCOPE_STRIKES, hash));
            recent_forget(store->host, RECENT_REFUSALS, scoped_id(limit, SCOPE_REFUSAL_RUN, hash));
        }
    }
}

bool account_find(const struct limiter *limiter, struct arena *arena,
                  const struct account_query *query, struct account *account)
{
    *account = (struct account){
        .client = client_of_text(limiter->config, limiter->store, arena, query->client)};
    struct search search = {.limiter = limiter, .arena = arena, .query = query, .account = account};
    find_labels(&search);
    if (query->clear_bans)
        forget_refusals(&search);
    return store_run(limiter->store, visit_all, &search);
}
