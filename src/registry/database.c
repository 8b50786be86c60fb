#include "registry/database.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "util/file.h"

enum { CHECK_PATIENCE = 1000 };

int database_exec(sqlite3 *db, const char *sql)
{
    return sqlite3_exec(db, sql, nullptr, nullptr, nullptr);
}

int database_number(sqlite3 *db, const char *sql, int64_t *number)
{
    sqlite3_stmt *query = nullptr;
    const int prepared = sqlite3_prepare_v2(db, sql, -1, &query, nullptr);
    if (prepared == SQLITE_OK && sqlite3_step(query) == SQLITE_ROW)
        *number = sqlite3_column_int64(query, 0);
    return prepared == SQLITE_OK ? sqlite3_finalize(query) : prepared;
}

int database_run(sqlite3_stmt *statement)
{
    sqlite3_step(statement);
    return sqlite3_reset(statement);
}

int database_copy(sqlite3 *from, sqlite3 *to)
{
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    if (backup == nullptr)
        return sqlite3_errcode(to);
    const int stepped = sqlite3_backup_step(backup, -1);
    const int finished = sqlite3_backup_finish(backup);
    return stepped == SQLITE_DONE ? finished : stepped;
}

const char *database_problem(sqlite3 *db, int result)
{
    if (result == DATABASE_TOO_NEW)
        return "written by a newer fcgilimit, and left untouched";
    if (result == DATABASE_FOREIGN)
        return "another program's database, and left untouched";
    if (result == DATABASE_LEFT_BEHIND)
        return "the file that the workers share beside it has been removed or overwritten";
    if (!database_result_is(result, SQLITE_CANTOPEN) && !database_result_is(result, SQLITE_IOERR))
        return sqlite3_errstr(result);
    const int error = db != nullptr ? sqlite3_system_errno(db) : errno;
    return error != 0 ? strerror(error) : sqlite3_errstr(result);
}

static int read_version(sqlite3 *db, const struct schema *schema, int64_t *version)
{
    int64_t application_id = 0;
    int64_t changes = 0;
    int result = database_number(db, "PRAGMA schema_version", &changes);
    if (result == SQLITE_OK)
        result = database_number(db, "PRAGMA application_id", &application_id);
    if (result == SQLITE_OK)
        result = database_number(db, "PRAGMA user_version", version);
    if (result != SQLITE_OK)
        return result;
    if (application_id != schema->application_id && (application_id != 0 || changes != 0))
        return DATABASE_FOREIGN;
    int64_t newest = 0;
    while (schema->steps[newest] != nullptr)
        newest++;
    return *version > newest || *version < 0 ? DATABASE_TOO_NEW : SQLITE_OK;
}

static int migrate(sqlite3 *db, const struct schema *schema)
{
    int64_t version = 0;
    int result = database_exec(db, "BEGIN IMMEDIATE");
    if (result == SQLITE_OK) /* another process may have got here first */
        result = read_version(db, schema, &version);
    while (result == SQLITE_OK && schema->steps[version] != nullptr)
        result = database_exec(db, schema->steps[version++]);
    char finish[96];
    snprintf(finish, sizeof finish, "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
             (int)schema->application_id, (int)version);
    return result == SQLITE_OK ? database_exec(db, finish) : result;
}

static void configure_sqlite(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

static int open_and_check(const char *name, int flags, const struct schema *schema,
                          int64_t patience, sqlite3 **db, int64_t *version)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure_sqlite);
    /* No symlinks: root's commands open files in a folder that the workers can write. */
    flags |= SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_EXRESCODE;
    const int result = sqlite3_open_v2(name, db, flags, schema->vfs ? schema->vfs() : nullptr);
    if (result != SQLITE_OK)
        return result;
    sqlite3_db_config(*db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    sqlite3_db_config(*db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
    sqlite3_busy_timeout(*db, (int)patience);
    return read_version(*db, schema, version);
}

int database_open(const struct store_paths *paths, const char *path, const struct schema *schema,
                  int64_t patience, sqlite3 **db)
{
    *db = nullptr;
    if (!store_paths_make_file(paths, path))
        return SQLITE_CANTOPEN;
    int64_t version = 0;
    int result = open_and_check(path, SQLITE_OPEN_READWRITE, schema, patience, db, &version);
    if (result == SQLITE_OK)
        result = database_exec(*db, schema->pragmas);
    return result == SQLITE_OK && schema->steps[version] != nullptr ? migrate(*db, schema) : result;
}

int database_open_to_read(const char *path, const struct schema *schema, int64_t patience,
                          sqlite3 **db)
{
    struct text uri = {};
    text_put(&uri, "file:");
    text_printable(&uri, path, "%?#");
    /* A database with no log, such as a backup that was just restored, can have no writer. */
    struct text log = {};
    text_printf(&log, "%s-wal", path);
    text_put(&uri, file_identity(log.bytes) != 0 ? "?readonly_shm=1" : "?immutable=1");
    const int result = open_and_check(uri.bytes, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, schema,
                                      patience, db, &(int64_t){});
    text_free(&log);
    text_free(&uri);
    return result;
}

const char *database_check(const char *path, const struct schema *schema)
{
    sqlite3 *db = nullptr;
    const int result = database_open_to_read(path, schema, CHECK_PATIENCE, &db);
    sqlite3_close(db);
    const bool is_refused = result == DATABASE_TOO_NEW || result == DATABASE_FOREIGN;
    return is_refused ? database_problem(nullptr, result) : nullptr;
}
