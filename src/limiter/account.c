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
    LIST_OF(const struct limit) limits; /* that were asked for */
    const char *address; /* its label, if the client was named by one; else nullptr */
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
    for (const char *at = label; (at = strstr(at, part)) != nullptr; at++) {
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
    if (network_parse(client->typed, &network)) {
        const char *label = label_network(search->arena, network);
        add_label(search, label);
        search->address = client->origin.known ? client->address : label;
    }
    if (client->origin.known)
        add_label(search, label_net(search->arena, client->origin.candidates.items));
    search->plain_labels = search->labels.count;
    add_combinations(search, host_top(store->host, TOP_MOST_REFUSED));
    add_combinations(search, host_top(store->host, TOP_HEAVIEST));
}

static bool is_listed(const struct search *search, const struct bucket_quota *quota)
{
    for (size_t i = 0; i < search->account->entries.count; i++) {
        const struct account_entry *other = &search->account->entries.items[i];
        if (other->banned == 0 && bucket_id(&other->quota) == bucket_id(quota))
            return true;
    }
    return false;
}

/* Any label falls on some overflow bucket, so it must be one that the limit would give. */
static bool is_counted_as(const struct search *search, const struct bucket_quota *quota)
{
    const struct client *client = &search->account->client;
    const struct limit *limit = quota->limit;
    const enum per_kind kind = limit->per.items[0].kind;
    const char *label = quota->label.text;
    const bool is_address = search->address != nullptr && strcmp(label, search->address) == 0;
    if (quota->is_ceiling)
        return is_address;
    if (limit->per.count > 1 || kind == PER_FINGERPRINT)
        return strchr(label, '+') != nullptr;
    if (kind == PER_ALL || kind == PER_NET)
        return false;
    if (search->address != nullptr || kind == PER_IP)
        return is_address && kind != PER_PARAM;
    if (strstr(client->typed, "hash:") != nullptr)
        return kind >= PER_HEADER && strcmp(label, client->typed) == 0;
    return label_of(search->limiter->store, search->arena, client, nullptr, limit).hash ==
           quota->label.hash;
}

static void add_entry(const struct search *search, const struct bucket_quota *quota,
                      const struct meter *meter, bool is_overflow)
{
    const struct balance balance = meter_balance(meter);
    if (balance.used > 0)
        *ARENA_APPEND(search->arena, &search->account->entries) = (struct account_entry){
            *quota, is_overflow, balance, .retry = meter_judge(meter, 1).retry};
}

static void erase(struct txn *txn, struct row *row)
{
    row->record = (struct record){};
    txn_put(txn, row);
}

static void visit_bucket(struct txn *txn, const struct search *search, struct bucket_quota quota,
                         bool is_anonymous)
{
    struct bucket bucket;
    if (quota.rate.amount == RATE_UNLIMITED || is_listed(search, &quota))
        return;
    const bool is_in_use = bucket_open(&bucket, txn, bucket_id(&quota), &quota.rate);
    const bool has_own = bucket.row.stored;
    add_entry(search, &quota, &bucket.meter, false);
    if (is_in_use && search->query->clear_buckets)
        erase(txn, &bucket.row);
    if (!is_anonymous || !is_counted_as(search, &quota) ||
        !bucket_open_overflow(&bucket, txn, &quota))
        return;
    if (!has_own)
        add_entry(search, &quota, &bucket.meter, true);
    if (search->query->clear_buckets) /* the overflow bucket stays, as it holds others back too */
        bucket_exempt_from_overflow(txn, &quota);
}

static void visit_allowance(struct txn *txn, const struct search *search, const struct limit *limit,
                            const struct allowance *allowance, struct label label)
{
    const bool is_anonymous = strcmp(search->account->client.plan, PLAN_ANONYMOUS) == 0 &&
                              allowance == limit_allowance(limit, PLAN_ANONYMOUS);
    visit_bucket(txn, search, quota_of(limit, allowance, label, false), is_anonymous);
    if (limit->inventable)
        visit_bucket(txn, search, quota_of(limit, allowance, label, true), is_anonymous);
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
    if (search->query->clear_bans)
        erase(txn, &ban);
}

static void visit_all(struct txn *txn, void *context)
{
    const struct search *search = context;
    search->account->entries.count = 0;
    for (size_t i = 0; i < search->limits.count; i++) {
        const struct limit *limit = &search->limits.items[i];
        const bool combines = limit->per.count > 1 || limit->inventable;
        const size_t labels = combines ? search->labels.count : search->plain_labels;
        for (size_t label = 0; label < labels; label++)
            visit_label(txn, search, limit, search->labels.items[label]);
    }
}

static void forget_refusals(const struct search *search)
{
    struct store *store = search->limiter->store;
    for (size_t label = 0; label < search->labels.count; label++) {
        const uint64_t hash = store_hash(store, search->labels.items[label]);
        for (size_t i = 0; i < search->limits.count; i++) {
            const struct limit *limit = &search->limits.items[i];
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
    search.limits.items = query->limit != nullptr ? query->limit : limiter->config->limits.items;
    search.limits.count = query->limit != nullptr ? 1 : limiter->config->limits.count;
    find_labels(&search);
    if (query->clear_bans)
        forget_refusals(&search);
    return store_run(limiter->store, visit_all, &search);
}
