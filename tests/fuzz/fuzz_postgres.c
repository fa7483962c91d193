/* After a 'C', the body of a client's start-up packet. Otherwise, all that a server says. */
#include "protocol/postgres/login.h"
#include "protocol/postgres/startup.h"
#include "tests/fuzz/fuzz.h"

#define PASSWORD "0f9c2e7b41d85a36"
#define MOST_ITERATIONS 64

static void check_sent(const struct pg_startup *startup, struct slice packet)
{
    static const char *const never[] = {"role", "session_authorization", "replication", "options"};
    struct pg_startup again = {0};
    struct error error;
    struct slice body;
    ENSURE(pg_take_packet(&packet, SIZE_MAX, &body) == PG_WHOLE && packet.len == 0);
    ENSURE(pg_startup_read(&again, body, &error));
    ENSURE(strcmp(again.user, startup->user) == 0 &&
           strcmp(again.database, startup->database) == 0 &&
           slice_equal(buf_slice(&again.settings), buf_slice(&startup->settings)));
    body = slice_skip(body, 4);
    for (struct slice name, value; pg_take_string(&body, &name) && pg_take_string(&body, &value);)
        ENSURE(!slice_matches_any(name, slice_is_nocase, never, COUNT_OF(never)));
    pg_startup_free(&again);
}

static bool read_client(struct slice body)
{
    struct pg_startup startup = {0};
    struct buf packet = {0};
    struct error error;
    bool ok = pg_startup_read(&startup, body, &error);
    if (ok) {
        pg_startup_write(&startup, &packet);
        check_sent(&startup, buf_slice(&packet));
    }
    pg_startup_negotiate(&startup, &packet);
    pg_startup_free(&startup);
    buf_free(&packet);
    return ok;
}

/* A login that asks for much hashing is left unfinished. */
static enum pg_login_result read_server(struct slice rest, size_t piece, bool has_tls)
{
    const struct pg_account account = {.user = SLICE("app"),
                                       .password = SLICE(PASSWORD),
                                       .has_tls = has_tls,
                                       .end_point = slice_of(has_tls ? "hash" : ""),
                                       .nonce = SLICE("n")};
    struct pg_login login = {0};
    struct pg_position position = {0};
    struct buf in = {0};
    struct buf out = {0};
    struct error error;
    enum pg_login_result result = PG_LOGIN_NEEDS_INPUT;
    for (; result == PG_LOGIN_NEEDS_INPUT && rest.len > 0; rest = slice_skip(rest, piece)) {
        buf_add(&in, slice_head(rest, piece));
        result = PG_LOGIN_BUSY;
        while (result == PG_LOGIN_BUSY && login.scram.iterations_left <= MOST_ITERATIONS)
            result = pg_login_run(&login, &account, &in, &out, &error);
    }
    ENSURE(has_tls || slice_search(buf_slice(&out), SLICE(PASSWORD)) == buf_len(&out));
    pg_position_advance(&position, buf_slice(&login.greeting));
    ENSURE(pg_position_is_between_messages(&position));
    ENSURE(!slice_has(pg_error_field(buf_slice(&login.refusal), 'M'), '\0'));
    pg_login_free(&login);
    buf_free(&in);
    buf_free(&out);
    return result;
}

bool fuzz_postgres(struct slice input)
{
    if (slice_take_prefix(&input, "C"))
        return read_client(input);
    enum pg_login_result result = read_server(input, input.len, true);
    ENSURE(read_server(input, 1, true) == result);
    (void)read_server(input, input.len, false);
    return result == PG_LOGIN_READY;
}
