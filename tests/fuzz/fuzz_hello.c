/* A digit, then: 0, a connection's first bytes; 1, a ClientHello's extensions; 2, a server name. */
#include "net/tls.h"
#include "sandbox/net/sniff.h"
#include "tests/fuzz/fuzz.h"

#include <openssl/ssl.h>

#define LARGEST_RECORD 16384
#define SMALL_RECORD 19

static enum sniffed sniff(struct slice bytes, struct host *host)
{
    static const struct head_limits limits = {.size = 512, .fields = 16, .target = 128};
    static SSL_CTX *tls;
    if (tls == NULL) {
        tls_init();
        tls = tls_server_context();
    }
    return sniff_host(tls, &limits, bytes, host);
}

/* As the relay does: all that has come is read again, until there is an answer. */
static void read_start(struct pieces *pieces, void *unused, struct buf *outcome)
{
    (void)unused;
    struct buf so_far = {0};
    struct host host;
    struct host again;
    enum sniffed sniffed = SNIFFED_TOO_LITTLE;
    if (pieces->largest > 0)
        pieces->largest += pieces->rest.len / 8; /* each look costs a handshake's set-up */
    for (struct slice piece; sniffed == SNIFFED_TOO_LITTLE && pieces_next(pieces, &piece);) {
        buf_add(&so_far, piece);
        sniffed = sniff(buf_slice(&so_far), &host);
    }
    if (sniffed == SNIFFED_HOST) {
        ENSURE(host_parse(slice_of(host.name), &again) && strcmp(host.name, again.name) == 0);
        buf_add_text(outcome, host.name);
    }
    buf_free(&so_far);
}

static void add_hello(struct buf *out, struct slice extensions, size_t record_size)
{
    static const char random[32] = {0};
    struct buf body = {0};
    struct buf message = {0};
    buf_add_number(&body, 2, TLS1_2_VERSION);
    buf_add(&body, slice_make(random, sizeof random));
    buf_add(&body, SLICE("\0\0\2\x13\1\1\0")); /* no session, one cipher, no compression */
    buf_add_sized(&body, 2, extensions);
    buf_add_byte(&message, SSL3_MT_CLIENT_HELLO);
    buf_add_sized(&message, 3, buf_slice(&body));
    for (struct slice rest = buf_slice(&message); rest.len > 0;
         rest = slice_skip(rest, record_size)) {
        buf_add_byte(out, SSL3_RT_HANDSHAKE);
        buf_add_number(out, 2, TLS1_VERSION);
        buf_add_sized(out, 2, slice_head(rest, record_size));
    }
    buf_free(&body);
    buf_free(&message);
}

/* How the hello is cut into records makes no difference either. */
static void read_extensions(struct slice extensions, struct buf *outcome)
{
    struct buf whole = {0};
    struct buf fragments = {0};
    struct host host;
    add_hello(&whole, extensions, LARGEST_RECORD);
    add_hello(&fragments, extensions, SMALL_RECORD);
    fuzz_any_split(read_start, NULL, buf_slice(&fragments), outcome);
    bool named = sniff(buf_slice(&whole), &host) == SNIFFED_HOST;
    ENSURE_SAME(buf_slice(outcome), slice_of(named ? host.name : ""));
    buf_free(&whole);
    buf_free(&fragments);
}

static void read_name(struct slice name, struct buf *outcome)
{
    struct buf extension = {0};
    struct host host;
    buf_add_number(&extension, 2, TLSEXT_TYPE_server_name);
    buf_add_number(&extension, 2, name.len + 5);
    buf_add_number(&extension, 2, name.len + 3);
    buf_add_byte(&extension, TLSEXT_NAMETYPE_host_name);
    buf_add_sized(&extension, 2, name);
    read_extensions(buf_slice(&extension), outcome);
    ENSURE_SAME(buf_slice(outcome), slice_of(host_parse(name, &host) ? host.name : ""));
    buf_free(&extension);
}

bool fuzz_hello(struct slice input)
{
    struct buf name = {0};
    size_t form = fuzz_choose(&input, 3);
    if (form == 0)
        fuzz_any_split(read_start, NULL, input, &name);
    else
        (form == 1 ? read_extensions : read_name)(input, &name);
    bool accepted = buf_len(&name) > 0;
    buf_free(&name);
    return accepted;
}
