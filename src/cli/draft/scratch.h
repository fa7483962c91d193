/*
 * Tables that can outgrow memory: a temporary SQLite database, which moves to a nameless file once
 * it fills its cache. The first failure is kept, and after it no query has rows.
 */
#pragma once

#include "base/slice.h"

struct scratch;
struct sqlite3_stmt;

struct scratch_value {
    struct slice bytes;
    int64_t number;
    bool is_number;
};

#define SCRATCH_BYTES(value) ((struct scratch_value){.bytes = (value)})
#define SCRATCH_NUMBER(value)                                                                      \
    ((struct scratch_value){.number = (int64_t)(value), .is_number = true})
#define SCRATCH_VALUES(...) ((const struct scratch_value[]){__VA_ARGS__})

struct scratch *scratch_open(void);
void scratch_close(struct scratch *scratch);
MUST_USE bool scratch_check(const struct scratch *scratch, struct error *error);

/* SCHEMA is any number of statements. */
void scratch_define(struct scratch *scratch, const char *schema);

/*
 * SQL is a string literal, with a parameter for each of VALUES. Asking it again ends the earlier
 * query. Call scratch_next before reading each row.
 */
struct sqlite3_stmt *scratch_query(struct scratch *scratch, const char *sql,
                                   const struct scratch_value *values);
bool scratch_next(struct scratch *scratch, struct sqlite3_stmt *query);
int64_t scratch_number(struct sqlite3_stmt *query, int column);
/* It ends in a NUL, and lasts until the next row. */
struct slice scratch_bytes(struct sqlite3_stmt *query, int column);

/* Runs an INSERT, and returns the new row's id, or else 0. */
int64_t scratch_insert(struct scratch *scratch, const char *sql,
                       const struct scratch_value *values);
/* Runs a statement, and returns the first column of its first row, or else 0. */
int64_t scratch_run(struct scratch *scratch, const char *sql, const struct scratch_value *values);

/* Digests are keyed at random, so that a sandbox cannot choose texts that collide. */
struct scratch_digest {
    int64_t high, low;
};

struct scratch_digest scratch_digest(const struct scratch *scratch, struct slice text);
/* Whether this is the first call with TEXT. */
bool scratch_is_new(struct scratch *scratch, struct slice text);
