/* A digit that says whether a login is needed, and then what a SOCKS client sends. */
#include "protocol/socks/socks.h"
#include "tests/fuzz/fuzz.h"

static void check_request(const struct socks *socks, struct buf *outcome)
{
    struct head head = {0};
    struct endpoint to;
    ENSURE(socks_to_head(socks, &head) && http_is_token(head.method));
    ENSURE(slice_is(head.method, "CONNECT") == (socks->event != SOCKS_ASKS_OTHER));
    ENSURE((head.authority.len > 0) == (socks->event == SOCKS_ASKS_CONNECT));
    if (socks->event == SOCKS_ASKS_CONNECT) {
        ENSURE(!socks->needs_login || head.count == 1);
        ENSURE(text_is_word(head.authority, "-_.:[]"));
        ENSURE(slice_starts(head.authority, ":") || slice_ends(head.authority, ":0") ||
               endpoint_parse(head.authority, false, &to));
    }
    buf_printf(outcome, "%s %s %.*s\n", socks->method, socks->authority,
               SLICE_ARG(head_value(&head, "proxy-authorization")));
    head_free(&head);
}

static void read_handshake(struct pieces *pieces, void *needs_login, struct buf *outcome)
{
    struct socks socks = {.needs_login = *(bool *)needs_login};
    for (struct slice piece; pieces_next(pieces, &piece);) {
        while (socks.phase != SOCKS_OVER && socks_read(&socks, &piece, outcome) != SOCKS_MORE) {
            bool may_be_granted = socks.event != SOCKS_ASKS_OTHER;
            check_request(&socks, outcome);
            ENSURE(socks_answer(&socks, 200, SLICE(""), outcome) == may_be_granted);
        }
        buf_add(outcome, piece);
    }
    socks_free(&socks);
}

bool fuzz_socks(struct slice input)
{
    struct buf outcome = {0};
    bool needs_login = fuzz_choose(&input, 2) == 1;
    fuzz_any_split(read_handshake, &needs_login, input, &outcome);
    bool accepted = fuzz_contains(buf_slice(&outcome), SLICE("CONNECT"));
    buf_free(&outcome);
    return accepted;
}
