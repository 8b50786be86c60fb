/*
 * What must never be lost: API keys, manual bans and secrets. It is a database of its own, fully
 * synced, and is never replaced. Functions that change it return SQLite's result codes.
 */
#pragma once

#include "config/config.h"
#include "host/host.h"

/* The numbers are stored. */
enum secret_name {
    SECRET_KEYS = 0,         /* hashes API keys */
    SECRET_CLIENTS = 1,      /* hashes clients and signs cookies; see host_registry */
    SECRET_FIRST_CONFIG = 2, /* no secret: the id of the config that uses that one as it is */
    SECRET_REDIS = 3,        /* and up, one for each config: what its Redis's hosts use instead */
};

struct api_key {
    const char *name;
    const char *plan;
    int64_t created;
};

struct manual_ban {
    struct network network;
    int64_t until; /* by the wall clock; 0 for ever */
};

struct registry;

/*
 * With `resident`, lookups use a copy in memory. The config `claimant`, unless it is 0, becomes the
 * store's first if there is none. nullptr, and `problem`, if it cannot be opened.
 */
struct registry *registry_open(const struct store_paths *paths, struct host *host, bool resident,
                               uint64_t claimant, struct text *problem);
void registry_close(struct registry *registry);
bool registry_is_stale(const struct registry *registry);
const char *registry_problem(const struct registry *registry, int result);

/* Reads a secret. If there is none, the one that is passed in is stored. */
int registry_settle_secret(struct registry *registry, int64_t name, uint8_t secret[SECRET_SIZE]);
void registry_replace_secret(struct registry *registry, int64_t name, const uint8_t *secret);

/* The lookups take a nullptr registry as an empty one. */
bool registry_find_key(struct registry *registry, struct arena *arena, const char *secret,
                       struct api_key *key);
/* Finds the ban on `address` that lasts longest. */
bool registry_find_ban(struct registry *registry, const struct address *address,
                       struct manual_ban *ban);

NAMED_LIST(api_keys, struct api_key);

NAMED_LIST(manual_bans, struct manual_ban);

/* The key called `name`, or with nullptr, all of them. */
struct api_keys registry_keys(struct registry *registry, struct arena *arena, const char *name);
struct manual_bans registry_bans(struct registry *registry, struct arena *arena);

/* A kind of SQLITE_CONSTRAINT if the name or the secret is registered already. */
int registry_add_key(struct registry *registry, const struct api_key *key, const char *secret);
/* These three give SQLITE_NOTFOUND if there is no such thing. */
int registry_move_key(struct registry *registry, const char *name, const char *plan);
int registry_revoke_key(struct registry *registry, const char *name);
int registry_unban(struct registry *registry, const struct network *network);
int registry_ban(struct registry *registry, const struct manual_ban *ban);

/* The rest are for `check`, and create nothing. */
const char *registry_check(const struct store_paths *paths);
bool registry_has_other_first_config(const struct store_paths *paths,
                                     const struct store_settings *settings);
/* False only if it is certain that no key is in `plan`. */
bool registry_may_have_plan(const struct store_paths *paths, const char *plan);
