#include "registry/registry.h"

#include <errno.h>
#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "registry/database.h"
#include "util/file.h"
#include "util/number.h"

enum { KEY_HASH_SIZE = 16, PATIENCE = 1000, WRITE_PATIENCE = 10000 };

static const char *const schema_steps[] = {
    "CREATE TABLE secrets (name INTEGER PRIMARY KEY, secret BLOB NOT NULL);"
    "CREATE TABLE keys (hash BLOB PRIMARY KEY, name TEXT NOT NULL COLLATE NOCASE UNIQUE,"
    "                   plan TEXT NOT NULL, created INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE bans (bits INTEGER, first BLOB, until INTEGER NOT NULL,"
    "                   PRIMARY KEY (bits, first)) WITHOUT ROWID;",
    nullptr,
};

static const struct schema schema = {
    .application_id = 0x66636c32, /* "fcl2" */
    .pragmas = "PRAGMA synchronous = EXTRA; PRAGMA cache_size = -256",
    .steps = schema_steps,
};

/* What lookups use: the file, or a copy of it. */
struct view {
    sqlite3 *db;
    sqlite3_stmt *find_key;
    sqlite3_stmt *find_ban;
    size_t length_count;
    uint8_t lengths[ADDRESS_BITS + 1]; /* of the banned networks */
};

struct registry {
    const struct store_paths *paths;
    struct registry_state *state;
    bool resident;
    uint64_t identity;
    uint8_t keys_secret[SECRET_SIZE];
    atomic_bool has_bans;
    _Atomic uint32_t changes_seen;
    pthread_mutex_t lock; /* for the rest */
    sqlite3 *db;
    struct view view;
    int64_t next_refresh;
};

static sqlite3_stmt *prepare(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *statement = nullptr;
    sqlite3_prepare_v2(db, sql, -1, &statement, nullptr);
    return statement;
}

static void close_view(const struct registry *registry, struct view *view)
{
    sqlite3_finalize(view->find_key);
    sqlite3_finalize(view->find_ban);
    if (view->db != registry->db)
        sqlite3_close(view->db);
}

static int read_lengths(struct view *view)
{
    sqlite3_stmt *next = prepare(view->db, "SELECT bits FROM bans WHERE bits > ? AND bits <= 128");
    for (int bits = -1; next != nullptr && view->length_count <= ADDRESS_BITS;
         sqlite3_reset(next)) {
        sqlite3_bind_int(next, 1, bits);
        if (sqlite3_step(next) != SQLITE_ROW)
            break;
        bits = sqlite3_column_int(next, 0);
        view->lengths[view->length_count++] = (uint8_t)bits;
    }
    return next != nullptr ? sqlite3_finalize(next) : sqlite3_errcode(view->db);
}

/* If this fails, the old view stays. */
static int refresh(struct registry *registry)
{
    const uint32_t changes = registry->state->changes;
    struct view view = {.db = registry->db};
    int result = SQLITE_OK;
    if (registry->resident) {
        sqlite3_open_v2(":memory:", &view.db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
        result = database_copy(registry->db, view.db);
    }
    if (result == SQLITE_OK)
        result = read_lengths(&view);
    if (result != SQLITE_OK) {
        close_view(registry, &view);
        return result;
    }
    view.find_key = prepare(view.db, "SELECT name, plan, created FROM keys WHERE hash = ?");
    view.find_ban = prepare(view.db, "SELECT until FROM bans WHERE bits = ? AND first = ?");
    /* One long read of the copy spares each lookup a transaction of its own. */
    if (registry->resident)
        database_exec(view.db, "BEGIN");
    close_view(registry, &registry->view);
    registry->view = view;
    registry->has_bans = view.length_count > 0;
    registry->changes_seen = changes;
    return SQLITE_OK;
}

static void lock_current(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    if (registry->changes_seen != registry->state->changes &&
        clock_boot() >= registry->next_refresh && refresh(registry) != SQLITE_OK)
        registry->next_refresh = clock_boot() + (int64_t)5 * PATIENCE;
}

static int write_secret(sqlite3 *db, const char *sql, int64_t name, const uint8_t *secret)
{
    sqlite3_stmt *write = prepare(db, sql);
    sqlite3_bind_int64(write, 1, name);
    sqlite3_bind_blob(write, 2, secret, SECRET_SIZE, SQLITE_STATIC);
    sqlite3_step(write);
    return write != nullptr ? sqlite3_finalize(write) : sqlite3_errcode(db);
}

/* SQLITE_NOTFOUND if there is none yet. */
static int read_secret(sqlite3 *db, int64_t name, uint8_t secret[SECRET_SIZE])
{
    sqlite3_stmt *read = prepare(db, "SELECT secret FROM secrets WHERE name = ?");
    if (read == nullptr)
        return sqlite3_errcode(db);
    sqlite3_bind_int64(read, 1, name);
    const bool found =
        sqlite3_step(read) == SQLITE_ROW && sqlite3_column_bytes(read, 0) == SECRET_SIZE;
    if (found)
        memcpy(secret, sqlite3_column_blob(read, 0), SECRET_SIZE);
    const int result = sqlite3_finalize(read);
    return result == SQLITE_OK && !found ? SQLITE_NOTFOUND : result;
}

int registry_settle_secret(struct registry *registry, int64_t name, uint8_t secret[SECRET_SIZE])
{
    int result = registry != nullptr ? read_secret(registry->db, name, secret) : SQLITE_CANTOPEN;
    if (result != SQLITE_NOTFOUND)
        return result;
    result =
        write_secret(registry->db, "INSERT OR IGNORE INTO secrets VALUES (?, ?)", name, secret);
    return result == SQLITE_OK ? read_secret(registry->db, name, secret) : result;
}

void registry_replace_secret(struct registry *registry, int64_t name, const uint8_t *secret)
{
    if (registry != nullptr)
        write_secret(registry->db, "REPLACE INTO secrets VALUES (?, ?)", name, secret);
}

/* A secret's worth of little-endian numbers. */
struct first_config {
    uint64_t id;
    uint64_t store_path;
    uint64_t store_inode;
    uint64_t unused;
};

static struct first_config first_config_here(const struct store_paths *paths, uint64_t id)
{
    struct stat status = {};
    stat(paths->registry, &status);
    return (struct first_config){htole64(id),
                                 htole64(hash_bytes(0, paths->stem, strlen(paths->stem))),
                                 htole64(status.st_ino), 0};
}

/* Sets `*id` if there is one. A store that has been copied elsewhere has left its configs behind.
 */
static bool read_first_config(sqlite3 *db, const struct first_config *here, uint64_t *id)
{
    struct first_config stored = {};
    if (read_secret(db, SECRET_FIRST_CONFIG, (uint8_t *)&stored) != SQLITE_OK)
        return false;
    const bool is_here =
        stored.store_path == here->store_path || stored.store_inode == here->store_inode;
    *id = le64toh(is_here ? stored.id : here->id);
    return is_here;
}

/* If it cannot be written, the host's memory of it will do. */
static void settle_first_config(struct registry *registry, uint64_t claimant)
{
    uint64_t id = registry->state->first_config;
    struct first_config here = first_config_here(registry->paths, claimant);
    if (!read_first_config(registry->db, &here, &id) && id != 0) {
        here.id = htole64(id);
        registry_replace_secret(registry, SECRET_FIRST_CONFIG, (const uint8_t *)&here);
    }
    registry->state->first_config = id;
}

/* A new registry adopts the secret that the host has counted by while it had none. */
static int load_secrets(struct registry *registry)
{
    struct registry_state *state = registry->state;
    uint8_t secret[SECRET_SIZE];
    randombytes_buf(secret, SECRET_SIZE);
    randombytes_buf(registry->keys_secret, SECRET_SIZE);
    for (size_t i = 0; i < SECRET_SIZE && !state->secret_is_stored; i++)
        secret[i] = state->secret[i];
    int result = registry_settle_secret(registry, SECRET_KEYS, registry->keys_secret);
    if (result == SQLITE_OK)
        result = registry_settle_secret(registry, SECRET_CLIENTS, secret);
    if (result != SQLITE_OK)
        return result;
    for (size_t i = 0; i < SECRET_SIZE; i++)
        state->secret[i] = secret[i];
    state->secret_is_stored = true;
    return SQLITE_OK;
}

static int load(struct registry *registry)
{
    const struct store_paths *paths = registry->paths;
    int result = database_open(paths, paths->registry, &schema, PATIENCE, &registry->db);
    registry->identity = file_identity(paths->registry);
    if (result == SQLITE_OK)
        result = load_secrets(registry);
    return result == SQLITE_OK ? refresh(registry) : result;
}

struct registry *registry_open(const struct store_paths *paths, struct host *host, bool resident,
                               uint64_t claimant, struct text *problem)
{
    struct registry *registry = alloc_zeroed(1, sizeof *registry);
    *registry =
        (struct registry){.paths = paths, .state = host_registry(host), .resident = resident};
    /* A lookup is over sooner than a thread could go to sleep and be woken. */
    registry->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    /* Workers that all start on an empty folder would outwait SQLite's busy handler. */
    struct lock *writer = &host_database(host)->writer;
    struct stat status;
    const bool is_new = !registry->state->secret_is_stored || stat(paths->registry, &status) != 0 ||
                        status.st_size == 0;
    const bool locked = is_new && lock_take(writer, host_member(host), PATIENCE);
    const int result = load(registry);
    if (result == SQLITE_OK)
        settle_first_config(registry, claimant);
    if (result != SQLITE_OK && problem->size == 0)
        text_printf(problem, "%s: %s", paths->registry, registry_problem(registry, result));
    if (locked)
        lock_release(writer);
    if (result == SQLITE_OK)
        return registry;
    registry_close(registry);
    return nullptr;
}

void registry_close(struct registry *registry)
{
    if (registry == nullptr)
        return;
    close_view(registry, &registry->view);
    sqlite3_close(registry->db);
    free(registry);
}

bool registry_is_stale(const struct registry *registry)
{
    return registry != nullptr && file_identity(registry->paths->registry) != registry->identity;
}

const char *registry_problem(const struct registry *registry, int result)
{
    return database_problem(registry->db, result);
}

static void hash_key(const struct registry *registry, const char *secret,
                     uint8_t hash[KEY_HASH_SIZE])
{
    crypto_generichash(hash, KEY_HASH_SIZE, (const uint8_t *)secret, strlen(secret),
                       registry->keys_secret, SECRET_SIZE);
}

static struct api_key read_key(sqlite3_stmt *row, struct arena *arena)
{
    return (struct api_key){
        .name = arena_string(arena, (const char *)sqlite3_column_text(row, 0)),
        .plan = arena_string(arena, (const char *)sqlite3_column_text(row, 1)),
        .created = sqlite3_column_int64(row, 2),
    };
}

bool registry_find_key(struct registry *registry, struct arena *arena, const char *secret,
                       struct api_key *key)
{
    if (registry == nullptr)
        return false;
    uint8_t hash[KEY_HASH_SIZE];
    hash_key(registry, secret, hash);
    lock_current(registry);
    sqlite3_stmt *find = registry->view.find_key;
    sqlite3_bind_blob(find, 1, hash, sizeof hash, SQLITE_STATIC);
    const bool found = sqlite3_step(find) == SQLITE_ROW;
    if (found)
        *key = read_key(find, arena);
    sqlite3_reset(find);
    pthread_mutex_unlock(&registry->lock);
    return found;
}

static void bind_network(sqlite3_stmt *statement, const struct network *network)
{
    sqlite3_bind_int(statement, 1, network->bits);
    sqlite3_bind_blob(statement, 2, &network->first, sizeof network->first, SQLITE_STATIC);
}

bool registry_find_ban(struct registry *registry, const struct address *address,
                       struct manual_ban *ban)
{
    if (registry == nullptr ||
        (!registry->has_bans && registry->changes_seen == registry->state->changes))
        return false;
    int64_t longest = clock_wall();
    bool found = false;
    lock_current(registry);
    const struct view *view = &registry->view;
    for (size_t i = 0; i < view->length_count; i++) {
        const struct network network = network_around(address, view->lengths[i]);
        if (!network_contains(&network, address))
            continue;
        bind_network(view->find_ban, &network);
        const bool listed = sqlite3_step(view->find_ban) == SQLITE_ROW;
        const int64_t until = listed ? sqlite3_column_int64(view->find_ban, 0) : -1;
        sqlite3_reset(view->find_ban);
        if ((until == 0 ? INT64_MAX : until) > longest) {
            longest = until == 0 ? INT64_MAX : until;
            *ban = (struct manual_ban){network, until};
            found = true;
        }
    }
    pthread_mutex_unlock(&registry->lock);
    return found;
}

struct api_keys registry_keys(struct registry *registry, struct arena *arena, const char *name)
{
    struct api_keys keys = {};
    if (registry == nullptr)
        return keys;
    lock_current(registry);
    sqlite3_stmt *list = prepare(
        registry->view.db, name != nullptr ? "SELECT name, plan, created FROM keys WHERE name = ?"
                                           : "SELECT name, plan, created FROM keys ORDER BY name");
    if (name != nullptr)
        sqlite3_bind_text(list, 1, name, -1, SQLITE_STATIC);
    while (sqlite3_step(list) == SQLITE_ROW)
        *ARENA_APPEND(arena, &keys) = read_key(list, arena);
    sqlite3_finalize(list);
    pthread_mutex_unlock(&registry->lock);
    return keys;
}

struct manual_bans registry_bans(struct registry *registry, struct arena *arena)
{
    struct manual_bans bans = {};
    if (registry == nullptr)
        return bans;
    lock_current(registry);
    sqlite3_stmt *list =
        prepare(registry->view.db,
                "SELECT bits, first, until FROM bans WHERE (until = 0 OR until > ?)"
                " AND length(first) = 16 AND bits BETWEEN 0 AND 128 ORDER BY first, bits");
    sqlite3_bind_int64(list, 1, clock_wall());
    while (sqlite3_step(list) == SQLITE_ROW) {
        struct manual_ban *ban = ARENA_APPEND(arena, &bans);
        ban->network = network_around(sqlite3_column_blob(list, 1), sqlite3_column_int(list, 0));
        ban->until = sqlite3_column_int64(list, 2);
    }
    sqlite3_finalize(list);
    pthread_mutex_unlock(&registry->lock);
    return bans;
}

/* Runs a change, and tells the workers. */
static int change(struct registry *registry, sqlite3_stmt *statement)
{
    if (statement == nullptr)
        return sqlite3_errcode(registry->db);
    sqlite3_busy_timeout(registry->db, WRITE_PATIENCE);
    sqlite3_step(statement);
    const int result = sqlite3_finalize(statement);
    if (result != SQLITE_OK)
        return result;
    registry->state->changes++;
    return sqlite3_changes(registry->db) > 0 ? SQLITE_OK : SQLITE_NOTFOUND;
}

static sqlite3_stmt *prepare_for_key(const struct registry *registry, const char *sql,
                                     const char *name, const char *plan)
{
    sqlite3_stmt *statement = prepare(registry->db, sql);
    sqlite3_bind_text(statement, 1, name, -1, SQLITE_STATIC);
    if (plan != nullptr)
        sqlite3_bind_text(statement, 2, plan, -1, SQLITE_STATIC);
    return statement;
}

int registry_add_key(struct registry *registry, const struct api_key *key, const char *secret)
{
    uint8_t hash[KEY_HASH_SIZE];
    hash_key(registry, secret, hash);
    sqlite3_stmt *add =
        prepare_for_key(registry, "INSERT INTO keys VALUES (?3, ?1, ?2, ?4)", key->name, key->plan);
    sqlite3_bind_blob(add, 3, hash, sizeof hash, SQLITE_STATIC);
    sqlite3_bind_int64(add, 4, key->created);
    return change(registry, add);
}

int registry_move_key(struct registry *registry, const char *name, const char *plan)
{
    return change(registry, prepare_for_key(registry, "UPDATE keys SET plan = ?2 WHERE name = ?1",
                                            name, plan));
}

int registry_revoke_key(struct registry *registry, const char *name)
{
    return change(registry,
                  prepare_for_key(registry, "DELETE FROM keys WHERE name = ?", name, nullptr));
}

int registry_ban(struct registry *registry, const struct manual_ban *ban)
{
    sqlite3_stmt *prune = prepare(registry->db, "DELETE FROM bans WHERE until BETWEEN 1 AND ?");
    sqlite3_bind_int64(prune, 1, clock_wall() - DAY);
    change(registry, prune);
    sqlite3_stmt *add = prepare(registry->db, "REPLACE INTO bans VALUES (?, ?, ?)");
    bind_network(add, &ban->network);
    sqlite3_bind_int64(add, 3, ban->until);
    return change(registry, add);
}

int registry_unban(struct registry *registry, const struct network *network)
{
    sqlite3_stmt *remove = prepare(registry->db, "DELETE FROM bans WHERE bits = ? AND first = ?");
    bind_network(remove, network);
    return change(registry, remove);
}

bool registry_may_have_plan(const struct store_paths *paths, const char *plan)
{
    if (access(paths->registry, F_OK) != 0)
        return errno == EACCES;
    sqlite3 *db = nullptr;
    sqlite3_open_v2(paths->registry, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOFOLLOW, nullptr);
    sqlite3_stmt *find = prepare(db, "SELECT 1 FROM keys WHERE plan = ? COLLATE NOCASE");
    sqlite3_bind_text(find, 1, plan, -1, SQLITE_STATIC);
    const bool none = sqlite3_step(find) == SQLITE_DONE;
    sqlite3_finalize(find);
    sqlite3_close(db);
    return !none;
}

bool registry_has_other_first_config(const struct store_paths *paths,
                                     const struct store_settings *settings)
{
    sqlite3 *db = nullptr;
    sqlite3_open_v2(paths->registry, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOFOLLOW, nullptr);
    uint64_t id = settings->config_id;
    const struct first_config here = first_config_here(paths, id);
    read_first_config(db, &here, &id);
    sqlite3_close(db);
    return id != settings->config_id;
}

const char *registry_check(const struct store_paths *paths)
{
    return database_check(paths->registry, &schema);
}
