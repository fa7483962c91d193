/* Diagnostics: errors for the caller to show, log lines, and invariants. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A sentence for a person: the cause, then the fix. It never quotes a secret. */
struct error {
    char text[1024];
};

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Fills ERROR and yields false, for `return FAIL(error, "...")`. */
#define FAIL(error, ...) (error_format((error), __VA_ARGS__), false)

/* Puts "CONTEXT: " before the text that ERROR holds. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* One line on standard error, after the program's name. Control characters become '?'. */
void diag_log(const char *format, ...) PRINTF_LIKE(1, 2);
void diag_set_program(const char *name);
/* The same for why the program fails. */
void diag_fail(const char *text);
/* From now on each line is a JSON object, so that it can share a stream with the audit log. */
void diag_use_json(void);
/* WATCHER gets each JSON line in order, with its newline, while stderr is locked. */
void diag_watch_json(void (*watcher)(const char *line));
/* Passes on a line of plain text that a child wrote, if lines are JSON. */
MUST_USE bool diag_relay_as_json(const char *line);
/* While standard output ends inside a line, JSON lines that would land there are kept back. */
void diag_hold(bool is_inside_line);

_Noreturn void diag_abort(const char *what, const char *file, int line);

/* For what only a bug can falsify. It aborts in release builds too; never use it on input. */
#define ENSURE(condition) ((condition) ? (void)0 : diag_abort(#condition, __FILE__, __LINE__))

/*
 * An object that travels through a `void *` starts with `uint32_t tag`, set when it is made and
 * cleared when it is freed. Its callbacks get it back through tag_check.
 */
static inline void *tag_check(void *object, uint32_t tag)
{
    ENSURE(object != NULL && *(const uint32_t *)object == tag);
    return object;
}

/* Zeroed memory, or an abort. Only for sizes that we or the operator chose, never a peer. */
void *must_alloc(size_t size) __attribute__((returns_nonnull));
char *must_strdup(const char *text) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/* snprintf for text that may be cut short. Always terminates OUT. */
void text_format(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}
