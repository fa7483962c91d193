#include "base/clock.h"
#include "base/encode.h"
#include "vault/store/postgres/postgres.h"

#include <inttypes.h>
#include <stdlib.h>

struct postgres *postgres_of(struct store *store)
{
    return tag_check((char *)store - offsetof(struct postgres, store), POSTGRES_TAG);
}

/* After a lost connection the database may be another, such as a standby that took over. */
struct changes_query postgres_ask_changes(const struct postgres *self,
                                          const struct connection *connection, struct buf *sql)
{
    struct changes_query query = {self->revision, connection_was_cut(connection)};
    sql_ask_changes(sql, self->name, query.is_whole ? 0 : query.revision);
    return query;
}

static bool break_store(struct postgres *self)
{
    self->is_broken = true;
    heartbeat_wake(self);
    return false;
}

bool postgres_read(struct postgres *self, struct changes_query query, const PGresult *result,
                   struct changes *changes)
{
    *changes = (struct changes){0};
    if (self->is_broken || !changes_read(changes, result, &self->fatal))
        return break_store(self);
    if (changes->revision < query.revision) {
        error_format(&self->fatal,
                     "the database has gone back from revision %" PRIu64 " to %" PRIu64
                     ", so changes were lost: halt, revoke what was revoked, and start again",
                     query.revision, changes->revision);
        return break_store(self);
    }
    /* A tenth more allows for clocks that run at different rates. */
    int64_t leases_end_at =
        clock_steady() + (int64_t)(changes->remaining + (changes->remaining / 10));
    if (leases_end_at > self->leases_end_at)
        self->leases_end_at = leases_end_at;
    if (changes->confirmed > self->confirmed_by_all)
        self->confirmed_by_all = changes->confirmed;
    free(self->peers);
    self->peers = must_strdup(changes->peers);
    self->down_since = 0;
    return true;
}

/* A rekey writes every row anew, which is no conflict where a row says what it said before. */
static void fail_conflicts(struct postgres *self, const struct changes *changes, bool is_rekey)
{
    if (self->revision < changes->horizon)
        writer_fail_conflicts(&self->writer, NULL);
    for (size_t i = 0; i < changes->count; i++) {
        const struct store_row *row = &changes->rows[i];
        if (changes->revisions[i] > self->revision &&
            !(is_rekey && row->value.len > 0 && self->follower->has(self->follower_context, row)))
            writer_fail_conflicts(&self->writer, row);
    }
}

bool postgres_take(struct postgres *self, struct changes_query query, struct changes *changes)
{
    bool is_whole = query.is_whole || query.revision < changes->horizon;
    if (changes->revision < self->revision)
        return true; /* The other connection has brought newer. */
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (changes->revisions[i] > self->revision || is_whole) {
            changes->revisions[count] = changes->revisions[i];
            changes->rows[count++] = changes->rows[i];
        }
    }
    changes->count = count;
    bool is_rekey = false;
    if (self->follower != NULL && !self->follower->on_keys(self->follower_context, changes->rows,
                                                           count, &is_rekey, &self->fatal))
        return break_store(self);
    fail_conflicts(self, changes, is_rekey);
    self->revision = changes->revision;
    if (self->follower != NULL && (count > 0 || is_whole))
        self->follower->on_rows(self->follower_context, changes->rows, count, is_whole);
    return true;
}

void postgres_note_failure(struct postgres *self)
{
    if (self->down_since == 0)
        self->down_since = clock_steady();
}

static void follow(struct store *store, const struct store_follower *follower, void *context)
{
    postgres_of(store)->follower = follower;
    postgres_of(store)->follower_context = context;
}

static const char *own_name(struct store *store)
{
    return postgres_of(store)->name;
}

static const char *peers(struct store *store)
{
    return postgres_of(store)->peers;
}

/* PostgreSQL's old row versions and its log are out of a client's reach. */
static void purge(struct store *store)
{
    (void)store;
}

static void close_store(struct store *store)
{
    struct postgres *self = postgres_of(store);
    self->follower = NULL;
    heartbeat_close(self);
    writer_close(&self->writer);
    free(self->peers);
    arena_free(&self->arena);
    self->tag = 0;
    free(self);
}

struct store *store_open_postgres(struct event_base *base, const struct database *database,
                                  enum store_mode mode, struct error *error)
{
    static const struct store_backend backend = {writer_load, writer_commit, purge, close_store};
    static const struct store_sharing sharing = {follow,
                                                 writer_lock_writes,
                                                 heartbeat_join,
                                                 heartbeat_confirm,
                                                 heartbeat_await_all,
                                                 own_name,
                                                 peers,
                                                 writer_amend};
    if (!libpq_load(error))
        return NULL;
    struct postgres *self = must_alloc(sizeof *self);
    *self = (struct postgres){.tag = POSTGRES_TAG,
                              .store = {&backend, &sharing},
                              .base = base,
                              .database.lease = database->lease,
                              .mode = mode,
                              .peers = must_strdup("")};
    self->database.url = arena_must_text(&self->arena, slice_of(database->url));
    if (database->password_file != NULL)
        self->database.password_file =
            arena_must_text(&self->arena, slice_of(database->password_file));
    char digits[STORE_MEMBER_SIZE - sizeof STORE_MEMBER_MARK + 1];
    random_hex(digits, sizeof digits);
    text_format(self->name, sizeof self->name, STORE_MEMBER_MARK "%s", digits);
    writer_open(self);
    heartbeat_open(self);
    return &self->store;
}
