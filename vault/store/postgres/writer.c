/*
 * The write lock is held by a transaction that has also read the other replicas' changes. A commit
 * is made in that transaction, takes the next revision, and ends it.
 */
#include "base/clock.h"
#include "vault/store/postgres/pooler.h"
#include "vault/store/postgres/postgres.h"

#include <stdlib.h>

enum operation_kind {
    OPERATION_LOAD,
    OPERATION_LOCK,
    OPERATION_COMMIT,
};

struct operation {
    STAILQ_ENTRY(operation) link;
    enum operation_kind kind;
    store_visit *visit;
    store_done *done;
    void *context;
    int64_t started_at;
    struct arena arena;
    struct store_row *rows;
    size_t count;
    struct error *failure; /* if this is set, the operation fails without being tried */
};

static struct operation *first(const struct postgres *self)
{
    return STAILQ_FIRST(&self->writer.operations);
}

static void mark_failed(struct operation *operation, const char *text)
{
    if (operation->failure != NULL)
        return;
    operation->failure = arena_must_alloc(&operation->arena, 1, sizeof *operation->failure);
    error_format(operation->failure, "%s", text);
}

/* If the write lock failed, its waiter decides from stale rows, so its commits fail too. */
static void complete_first(struct postgres *self, const struct error *error)
{
    struct operation *operation = first(self);
    STAILQ_REMOVE_HEAD(&self->writer.operations, link);
    self->writer.refusal = operation->kind == OPERATION_LOCK ? error : NULL;
    operation->done(operation->context, error);
    self->writer.refusal = NULL;
    arena_free(&operation->arena);
    free(operation);
}

static void on_unlocked(void *context, const struct connection_answer *answer)
{
    (void)answer; /* A connection that is closed holds no lock either. */
    struct postgres *self = tag_check(context, POSTGRES_TAG);
    deadline_set(&self->writer.timer, 0);
}

/* An error of these classes comes before the commit. Any other may have come after it. */
static bool was_refused(const char *code)
{
    static const char *const classes[] = {"22", "23", "25", "40", "42", "54", "P0"};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (slice_starts(slice_of(code), classes[i]))
            return true;
    }
    return false;
}

/* If the commit was made after all, it comes back among the changes, like another replica's. */
static void fail_commit(struct postgres *self, const struct connection_answer *answer)
{
    struct error error = *answer->error;
    if (!was_refused(answer->code)) {
        error_prefix(&error, "the change may or may not have been stored");
        if (self->follower != NULL)
            self->follower->on_doubt(self->follower_context, first(self)->rows, first(self)->count);
    }
    complete_first(self, &error);
}

static void on_written(void *context, const struct connection_answer *answer)
{
    struct postgres *self = tag_check(context, POSTGRES_TAG);
    struct changes_query query = self->writer.query;
    self->writer.is_writing = false;
    deadline_set(&self->writer.timer, 0);
    if (answer->error != NULL) {
        fail_commit(self, answer);
        return;
    }
    struct changes changes;
    bool is_read = postgres_read(self, query, answer->result, &changes);
    self->revision = query.revision;
    complete_first(self, NULL);
    (void)!(is_read && postgres_take(self, query, &changes));
    arena_free(&changes.arena);
}

static bool write_first(struct postgres *self)
{
    struct operation *operation = first(self);
    struct buf sql = {.limit = SQL_LARGEST};
    uint64_t revision = self->revision + 1;
    for (size_t i = 0; i < operation->count; i++)
        sql_write_row(&sql, &operation->rows[i], revision);
    sql_commit(&sql, revision);
    sql_ask_changes(&sql, self->name, revision);
    if (sql.failed) {
        mark_failed(operation, "the change is too large for one commit");
        buf_free(&sql);
        return false;
    }
    self->writer.query = (struct changes_query){.revision = revision};
    self->writer.is_writing = true;
    connection_ask(self->writer.connection, &sql, on_written);
    return true;
}

static void use_lock(struct postgres *self)
{
    for (struct operation *operation; !self->is_broken && (operation = first(self)) != NULL &&
                                      operation->kind != OPERATION_LOAD;) {
        if (operation->kind == OPERATION_LOCK || operation->failure != NULL)
            complete_first(self, operation->failure);
        else if (write_first(self))
            return;
    }
    struct buf sql = {0};
    sql_unlock_writes(&sql);
    connection_ask(self->writer.connection, &sql, on_unlocked);
}

/* Nothing has been written, so it is safe to try again: a brief outage fails nothing. */
static void retry_or_fail(struct postgres *self, const struct error *error)
{
    postgres_note_failure(self);
    int64_t too_old = clock_steady() - self->database.lease;
    for (struct operation *operation = first(self); operation != NULL;
         operation = STAILQ_NEXT(operation, link)) {
        if (operation->started_at <= too_old || self->down_since <= too_old)
            mark_failed(operation, error->text);
    }
    deadline_set(&self->writer.timer, first(self)->failure != NULL ? 0 : RECONNECT_MS);
}

/* Returns false if the query failed, and has then arranged what comes next. */
static bool take_changes(struct postgres *self, const struct connection_answer *answer)
{
    if (answer->error != NULL) {
        retry_or_fail(self, answer->error);
        return false;
    }
    struct changes changes;
    (void)!(postgres_read(self, self->writer.query, answer->result, &changes) &&
            postgres_take(self, self->writer.query, &changes));
    arena_free(&changes.arena);
    return true;
}

static void on_write_lock(void *context, const struct connection_answer *answer)
{
    struct postgres *self = tag_check(context, POSTGRES_TAG);
    if (take_changes(self, answer))
        use_lock(self);
}

static void on_caught_up(void *context, const struct connection_answer *answer)
{
    struct postgres *self = tag_check(context, POSTGRES_TAG);
    if (take_changes(self, answer))
        deadline_set(&self->writer.timer, 0);
}

static void on_loaded(void *context, const struct connection_answer *answer)
{
    struct postgres *self = tag_check(context, POSTGRES_TAG);
    struct changes changes = {0};
    const struct error *error = answer->error;
    if (error == NULL && !postgres_read(self, (struct changes_query){0}, answer->result, &changes))
        error = &self->fatal;
    for (size_t i = 0; error == NULL && i < changes.count; i++) {
        if (changes.rows[i].value.len > 0)
            first(self)->visit(first(self)->context, &changes.rows[i]);
    }
    if (error == NULL)
        self->revision = changes.revision;
    arena_free(&changes.arena);
    deadline_set(&self->writer.timer, 0);
    complete_first(self, error);
}

static void on_format(void *context, const struct connection_answer *answer)
{
    struct postgres *self = tag_check(context, POSTGRES_TAG);
    struct error error;
    if (strcmp(answer->code, SQL_NO_SUCH_TABLE) == 0) {
        error_format(&error, "the database holds no vault: run `vaultctl init`, or `vaultctl store "
                             "move` where the vault is now");
    } else if (answer->error != NULL) {
        error_format(&error, "%s; check the policy's store", answer->error->text);
    } else if (format_check(answer->result, &error)) {
        struct buf sql = {0};
        sql_ask_changes(&sql, self->name, 0);
        connection_ask(self->writer.connection, &sql, on_loaded);
        return;
    }
    deadline_set(&self->writer.timer, 0);
    complete_first(self, &error);
}

static void on_pooler_checked(void *context, const struct error *error)
{
    struct postgres *self = tag_check(context, POSTGRES_TAG);
    struct buf sql = {0};
    self->writer.is_checking = false;
    if (error != NULL) {
        struct error told;
        error_format(&told, "%s; check the policy's store", error->text);
        deadline_set(&self->writer.timer, 0);
        complete_first(self, &told);
        return;
    }
    if (self->mode == STORE_CREATE)
        sql_create(&sql);
    sql_ask_format(&sql);
    connection_ask(self->writer.connection, &sql, on_format);
}

/* A pooler greets its client with a process id of its own making. */
static void on_session(void *context, const struct connection_answer *answer)
{
    struct postgres *self = tag_check(context, POSTGRES_TAG);
    if (answer->error != NULL ||
        connection_answer_number(answer) == connection_process(self->writer.connection)) {
        on_pooler_checked(self, answer->error);
        return;
    }
    self->writer.is_checking = true;
    pooler_check(&(struct connection_plan){.base = self->base,
                                           .database = &self->database,
                                           .patience = self->database.lease},
                 on_pooler_checked, self);
}

static void on_advance(void *argument)
{
    struct postgres *self = tag_check(argument, POSTGRES_TAG);
    struct buf sql = {0};
    if (connection_is_busy(self->writer.connection) || self->writer.is_checking)
        return;
    while (first(self) != NULL && (self->is_broken || first(self)->failure != NULL))
        complete_first(self, self->is_broken ? &self->fatal : first(self)->failure);
    if (first(self) != NULL && first(self)->kind == OPERATION_LOAD) {
        buf_add_text(&sql, POOLER_ASK_SESSION);
        connection_ask(self->writer.connection, &sql, on_session);
    } else if (first(self) != NULL) {
        /*
         * The whole vault is read without the write lock, since the idle timeout cannot end a
         * transaction whose server is still sending.
         */
        bool is_behind = connection_was_cut(self->writer.connection);
        if (!is_behind)
            sql_lock_writes(&sql);
        self->writer.query = postgres_ask_changes(self, self->writer.connection, &sql);
        connection_ask(self->writer.connection, &sql, is_behind ? on_caught_up : on_write_lock);
    }
}

static struct operation *enqueue(struct postgres *self, enum operation_kind kind, store_done *done,
                                 void *context)
{
    struct operation *operation = must_alloc(sizeof *operation);
    *operation = (struct operation){
        .kind = kind, .done = done, .context = context, .started_at = clock_steady()};
    if (first(self) == NULL)
        deadline_set(&self->writer.timer, 0);
    STAILQ_INSERT_TAIL(&self->writer.operations, operation, link);
    return operation;
}

void writer_load(struct store *store, store_visit *visit, store_done *done, void *context)
{
    enqueue(postgres_of(store), OPERATION_LOAD, done, context)->visit = visit;
}

void writer_lock_writes(struct store *store, store_done *done, void *context)
{
    (void)enqueue(postgres_of(store), OPERATION_LOCK, done, context);
}

void writer_commit(struct store *store, const struct store_row *rows, size_t count,
                   store_done *done, void *context)
{
    struct postgres *self = postgres_of(store);
    struct operation *operation = enqueue(self, OPERATION_COMMIT, done, context);
    struct arena *arena = &operation->arena;
    operation->rows = arena_must_alloc(arena, count, sizeof *rows);
    for (const struct store_row *row = rows; operation->count < count; row++)
        operation->rows[operation->count++] =
            (struct store_row){arena_must_text(arena, slice_of(row->kind)),
                               arena_must_text(arena, slice_of(row->name)),
                               slice_make(arena_must_text(arena, row->value), row->value.len)};
    if (self->mode == STORE_READ)
        mark_failed(operation, "the vault is open only for reading");
    else if (self->writer.refusal != NULL)
        mark_failed(operation, self->writer.refusal->text);
}

void writer_amend(struct store *store, const void *context, const struct store_row *rows)
{
    struct operation *operation = first(postgres_of(store));
    while (operation != NULL &&
           (operation->kind != OPERATION_COMMIT || operation->context != context))
        operation = STAILQ_NEXT(operation, link);
    ENSURE(operation != NULL);
    for (size_t i = 0; i < operation->count; i++)
        operation->rows[i].value =
            slice_make(arena_must_text(&operation->arena, rows[i].value), rows[i].value.len);
}

static bool would_undo(const struct operation *operation, const struct store_row *theirs)
{
    for (size_t i = 0; i < operation->count; i++) {
        const struct store_row *ours = &operation->rows[i];
        if (theirs == NULL ||
            (strcmp(ours->name, theirs->name) == 0 && strcmp(ours->kind, theirs->kind) == 0 &&
             !slice_equal(ours->value, theirs->value)))
            return true;
    }
    return false;
}

void writer_fail_conflicts(struct writer *writer, const struct store_row *row)
{
    for (struct operation *operation = STAILQ_FIRST(&writer->operations); operation != NULL;
         operation = STAILQ_NEXT(operation, link)) {
        if (would_undo(operation, row))
            mark_failed(operation, "another replica changed the same record first: try again");
    }
}

void writer_open(struct postgres *self)
{
    struct writer *writer = &self->writer;
    sql_set_up(&writer->setup_sql, self->database.lease, false);
    writer->connection = connection_new(
        &(struct connection_plan){self->base, &self->database, buf_text(&writer->setup_sql),
                                  self->database.lease, NULL, self});
    ENSURE(deadline_init(&writer->timer, self->base, on_advance, self));
    STAILQ_INIT(&writer->operations);
}

void writer_close(struct writer *writer)
{
    ENSURE(STAILQ_EMPTY(&writer->operations));
    connection_free(writer->connection);
    deadline_free(&writer->timer);
    buf_free(&writer->setup_sql);
}
