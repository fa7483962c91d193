/* libpq gives a failure to connect no code, so only its text tells an outage from a mistake. */
#include "vault/store/store.h"

bool store_is_outage(const struct error *error)
{
    static const char *const signs[] = {
        "did not answer in time",
        "failed: No such file or directory",
        "Connection refused",
        "Connection reset",
        "Connection timed out",
        "No route to host",
        "Network is unreachable",
        "timeout expired",
        "could not translate host name",
        "server closed the connection",
        "SSL SYSCALL error",
        "SSL connection has been closed",
        "the database system is", /* starting up, shutting down or in recovery */
        "terminating connection",
        "session is read-only",
        "too many clients",
        "too many connections",
        "remaining connection slots",
        /* These are PgBouncer's. */
        "server login has been failing",
        "cannot connect to server",
        "no more connections allowed",
        "client_login_timeout",
        "query_wait_timeout",
    };
    struct slice text = slice_of(error->text);
    for (size_t i = 0; slice_starts(text, "the database") && i < COUNT_OF(signs); i++) {
        if (slice_search(text, slice_of(signs[i])) < text.len)
            return true;
    }
    return false;
}
