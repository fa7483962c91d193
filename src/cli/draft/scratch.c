#include "cli/draft/scratch.h"

#include "base/table.h"

#include <sodium.h>
#include <sqlite3.h>
#include <stdlib.h>

struct scratch {
    sqlite3 *db;
    struct table statements; /* by the address of their text */
    unsigned char key[crypto_shorthash_siphashx24_KEYBYTES];
    int failure;
};

static void note(struct scratch *scratch, int code)
{
    if (scratch->failure == SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
        scratch->failure = code;
}

struct scratch *scratch_open(void)
{
    struct scratch *scratch = must_alloc(sizeof *scratch);
    ENSURE(sodium_init() >= 0);
    randombytes_buf(scratch->key, sizeof scratch->key);
    note(scratch,
         sqlite3_open_v2("", &scratch->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    /* The cache is 64 MiB. Nothing is ever committed or rolled back. */
    scratch_define(scratch, "PRAGMA cache_size = -65536; PRAGMA journal_mode = OFF;"
                            "PRAGMA secure_delete = OFF; BEGIN;"
                            "CREATE TABLE seen (high, low, PRIMARY KEY (high, low)) WITHOUT ROWID");
    return scratch;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

void scratch_close(struct scratch *scratch)
{
    table_free(&scratch->statements, finalize);
    sqlite3_close(scratch->db);
    free(scratch);
}

bool scratch_check(const struct scratch *scratch, struct error *error)
{
    return scratch->failure == SQLITE_OK ||
           FAIL(error,
                "cannot keep the log's requests in a temporary file (%s): set TMPDIR to a "
                "directory with room, or choose one --session",
                sqlite3_errstr(scratch->failure));
}

void scratch_define(struct scratch *scratch, const char *schema)
{
    note(scratch, sqlite3_exec(scratch->db, schema, NULL, NULL, NULL));
}

static int bind_value(sqlite3_stmt *query, int index, const struct scratch_value *value)
{
    if (value->is_number)
        return sqlite3_bind_int64(query, index, value->number);
    /* A null pointer would be bound as NULL, which equals nothing. */
    const char *bytes = value->bytes.len > 0 ? value->bytes.ptr : "";
    return sqlite3_bind_blob64(query, index, bytes, value->bytes.len, SQLITE_TRANSIENT);
}

sqlite3_stmt *scratch_query(struct scratch *scratch, const char *sql,
                            const struct scratch_value *values)
{
    struct slice address = slice_make((const void *)&sql, sizeof sql);
    sqlite3_stmt *query = table_get(&scratch->statements, address);
    if (query == NULL) {
        note(scratch, sqlite3_prepare_v2(scratch->db, sql, -1, &query, NULL));
        if (query == NULL)
            return NULL;
        table_put(&scratch->statements, address, query);
    }
    (void)sqlite3_reset(query);
    for (int i = 0; i < sqlite3_bind_parameter_count(query); i++)
        note(scratch, bind_value(query, i + 1, &values[i]));
    return query;
}

bool scratch_next(struct scratch *scratch, sqlite3_stmt *query)
{
    int code = scratch->failure == SQLITE_OK ? sqlite3_step(query) : SQLITE_DONE;
    note(scratch, code);
    return code == SQLITE_ROW;
}

int64_t scratch_number(sqlite3_stmt *query, int column)
{
    return sqlite3_column_int64(query, column);
}

struct slice scratch_bytes(sqlite3_stmt *query, int column)
{
    const unsigned char *bytes = sqlite3_column_text(query, column);
    ENSURE(bytes != NULL);
    return slice_make(bytes, (size_t)sqlite3_column_bytes(query, column));
}

int64_t scratch_run(struct scratch *scratch, const char *sql, const struct scratch_value *values)
{
    sqlite3_stmt *query = scratch_query(scratch, sql, values);
    int64_t first = scratch_next(scratch, query) ? scratch_number(query, 0) : 0;
    note(scratch, sqlite3_reset(query));
    return first;
}

int64_t scratch_insert(struct scratch *scratch, const char *sql, const struct scratch_value *values)
{
    (void)scratch_run(scratch, sql, values);
    return scratch->failure == SQLITE_OK ? sqlite3_last_insert_rowid(scratch->db) : 0;
}

struct scratch_digest scratch_digest(const struct scratch *scratch, struct slice text)
{
    struct scratch_digest digest;
    crypto_shorthash_siphashx24((unsigned char *)&digest, (const unsigned char *)text.ptr, text.len,
                                scratch->key);
    return digest;
}

bool scratch_is_new(struct scratch *scratch, struct slice text)
{
    struct scratch_digest digest = scratch_digest(scratch, text);
    (void)scratch_run(scratch, "INSERT OR IGNORE INTO seen VALUES (?, ?)",
                      SCRATCH_VALUES(SCRATCH_NUMBER(digest.high), SCRATCH_NUMBER(digest.low)));
    return scratch->failure == SQLITE_OK && sqlite3_changes(scratch->db) > 0;
}
