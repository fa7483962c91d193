#include "protocol/postgres/startup.h"

#include "base/encode.h"

#define NEWEST_MINOR 2
#define BLANKS " \t\n\r\f\v"

enum {
    USER,
    DATABASE,
    OPTIONS,
    REPLICATION,
    FIRST_SETTING
};

/* Any role may change these settings with SET, and none of them changes who it is. */
static const char *const parameters[] = {
    [USER] = "user",
    [DATABASE] = "database",
    [OPTIONS] = "options",
    [REPLICATION] = "replication",
    "application_name",
    "bytea_output",
    "client_connection_check_interval",
    "client_encoding",
    "client_min_messages",
    "DateStyle",
    "default_transaction_deferrable",
    "default_transaction_isolation",
    "default_transaction_read_only",
    "extra_float_digits",
    "geqo",
    "idle_in_transaction_session_timeout",
    "idle_session_timeout",
    "IntervalStyle",
    "jit",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "lock_timeout",
    "maintenance_work_mem",
    "plan_cache_mode",
    "search_path",
    "standard_conforming_strings",
    "statement_timeout",
    "synchronous_commit",
    "TimeZone",
    "transaction_timeout",
    "work_mem",
};

static bool refuse_parameter(struct slice name, struct error *error)
{
    if (name.len >= PG_NAME_SIZE || !text_is_word(name, "_."))
        name = SLICE("?");
    return FAIL(error, "the start-up parameter '%.*s' does not pass: connect without it",
                SLICE_ARG(name));
}

/* Looks among the parameters from FIRST on. */
static bool note_parameter(struct pg_startup *startup, struct slice name, size_t first,
                           size_t *index, struct error *error)
{
    size_t i = first;
    while (i < COUNT_OF(parameters) && !slice_is_nocase(name, parameters[i]))
        i++;
    if (i == COUNT_OF(parameters))
        return refuse_parameter(name, error);
    if ((startup->seen >> i & 1) != 0)
        return FAIL(error, "the start-up parameter '%s' is given twice", parameters[i]);
    startup->seen |= UINT64_C(1) << i;
    *index = i;
    return true;
}

static void add_setting(struct buf *settings, size_t index, struct slice value)
{
    pg_add_string(settings, slice_of(parameters[index]));
    pg_add_string(settings, value);
}

/* The server splits `options` at blanks, and a backslash escapes the next character. */
static bool take_word(struct slice *rest, struct buf *word)
{
    size_t i = 0;
    buf_truncate(word, 0);
    while (i < rest->len && ascii_is_among(slice_at(*rest, i), BLANKS))
        i++;
    bool found = i < rest->len;
    for (; i < rest->len && !ascii_is_among(slice_at(*rest, i), BLANKS); i++) {
        i += slice_at(*rest, i) == '\\';
        buf_add(word, slice_head(slice_skip(*rest, i), 1));
    }
    *rest = slice_skip(*rest, i);
    return found;
}

static bool read_assignment(struct pg_startup *startup, struct slice text, struct error *error)
{
    char name[PG_NAME_SIZE];
    size_t index = 0;
    if (!slice_has(text, '=') || !slice_to_text(slice_cut(&text, '='), name, sizeof name))
        return FAIL(error, "'options' may hold only settings, such as -c search_path=app");
    for (char *dash; (dash = strchr(name, '-')) != NULL;)
        *dash = '_';
    if (!note_parameter(startup, slice_of(name), FIRST_SETTING, &index, error))
        return false;
    add_setting(&startup->settings, index, text);
    return true;
}

/* Each becomes a parameter of its own, so the server never splits the text in another way. */
static bool read_options(struct pg_startup *startup, struct slice rest, struct error *error)
{
    struct buf word = {0};
    bool ok = true;
    while (ok && take_word(&rest, &word)) {
        struct slice text = buf_slice(&word);
        if (slice_is(text, "-c"))
            text = take_word(&rest, &word) ? buf_slice(&word) : SLICE("");
        else if (!slice_take_prefix(&text, "-c") && !slice_take_prefix(&text, "--"))
            text = SLICE("");
        ok = read_assignment(startup, text, error);
    }
    startup->settings.failed |= word.failed;
    buf_free(&word);
    return ok;
}

static bool read_name(struct slice value, char name[PG_NAME_SIZE], struct error *error)
{
    bool is_text = true;
    for (struct slice rest = value; is_text && rest.len > 0;) {
        uint32_t code = utf8_take(&rest);
        is_text = code != NOT_UTF8 && code >= ' ' && (code < 0x7f || code > 0x9f);
    }
    return (is_text && slice_to_text(value, name, PG_NAME_SIZE)) ||
           FAIL(error, "the name of a user or a database is at most %d bytes of UTF-8 text",
                PG_NAME_SIZE - 1);
}

static bool read_parameter(struct pg_startup *startup, struct slice name, struct slice value,
                           struct error *error)
{
    static const char *const no[] = {"false", "off", "no", "0"};
    size_t index = 0;
    if (slice_starts(name, "_pq_.")) {
        pg_add_string(&startup->extensions, name);
        startup->extension_count++;
        return true;
    }
    if (!note_parameter(startup, name, 0, &index, error))
        return false;
    switch (index) {
    case USER:
        return read_name(value, startup->user, error);
    case DATABASE:
        return read_name(value, startup->database, error);
    case OPTIONS:
        return read_options(startup, value, error);
    case REPLICATION:
        return slice_matches_any(value, slice_is_nocase, no, COUNT_OF(no)) ||
               FAIL(error, "replication is never allowed: use an ordinary connection");
    default:
        add_setting(&startup->settings, index, value);
        return true;
    }
}

bool pg_startup_read(struct pg_startup *startup, struct slice body, struct error *error)
{
    uint64_t version = 0;
    if (!slice_take_number(&body, 4, &version) || version >> 16 != 3)
        return FAIL(error, "the client must speak version 3 of PostgreSQL's protocol");
    startup->minor = version & 0xffff;
    while (!slice_equal(body, SLICE("\0"))) {
        struct slice name;
        struct slice value;
        if (!pg_take_string(&body, &name) || name.len == 0 || !pg_take_string(&body, &value))
            return FAIL(error, "the start-up packet is malformed");
        if (!read_parameter(startup, name, value, error))
            return false;
    }
    if (startup->database[0] == '\0')
        memcpy(startup->database, startup->user, PG_NAME_SIZE);
    return startup->user[0] != '\0' || FAIL(error, "the start-up packet names no user");
}

void pg_startup_free(struct pg_startup *startup)
{
    buf_free(&startup->settings);
    buf_free(&startup->extensions);
}

void pg_startup_write(const struct pg_startup *startup, struct buf *out)
{
    struct buf body = {.failed = startup->settings.failed};
    buf_add_number(&body, 4, PG_VERSION(0));
    add_setting(&body, USER, slice_of(startup->user));
    add_setting(&body, DATABASE, slice_of(startup->database));
    pg_add_string(&body, buf_slice(&startup->settings));
    pg_finish_packet(out, &body);
}

/* There never was a version 3.1. */
static unsigned agreed_minor(const struct pg_startup *startup)
{
    return startup->minor >= NEWEST_MINOR ? NEWEST_MINOR : 0;
}

void pg_startup_negotiate(const struct pg_startup *startup, struct buf *out)
{
    struct buf body = {.failed = startup->extensions.failed};
    if (startup->minor == agreed_minor(startup) && startup->extension_count == 0)
        return;
    buf_add_number(&body, 4, PG_VERSION(agreed_minor(startup)));
    buf_add_number(&body, 4, startup->extension_count);
    buf_add(&body, buf_slice(&startup->extensions));
    pg_finish_message(out, 'v', &body);
}

size_t pg_startup_secret_size(const struct pg_startup *startup)
{
    return agreed_minor(startup) == NEWEST_MINOR ? 32 : 4;
}
