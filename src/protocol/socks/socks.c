#include "protocol/socks/socks.h"

#include "base/encode.h"

#include <sys/socket.h>

enum {
    VERSION_4 = 4,
    VERSION_5 = 5,
    LOGIN_VERSION = 1
};
enum {
    METHOD_NONE = 0,
    METHOD_PASSWORD = 2,
    METHOD_UNACCEPTABLE = 0xff
};
enum {
    COMMAND_CONNECT = 1,
    COMMAND_BIND = 2,
    COMMAND_UDP_ASSOCIATE = 3
};
enum {
    ADDRESS_IPV4 = 1,
    ADDRESS_NAME = 3,
    ADDRESS_IPV6 = 4
};
enum {
    REPLY_SUCCEEDED = 0,
    REPLY_FAILED = 1,
    REPLY_NOT_ALLOWED = 2,
    REPLY_HOST_UNREACHABLE = 4,
    REPLY_CONNECTION_REFUSED = 5,
    REPLY_BAD_COMMAND = 7,
    REPLY_BAD_ADDRESS_TYPE = 8,
    REPLY_VERSION_4_REJECTED = 91,
};

bool socks_is_spoken(struct slice first)
{
    return first.len > 0 && (slice_at(first, 0) == VERSION_4 || slice_at(first, 0) == VERSION_5);
}

static enum socks_event asks_other(struct socks *socks, const char *method, uint8_t fault)
{
    socks->method = method;
    socks->fault = fault;
    return SOCKS_ASKS_OTHER;
}

static enum socks_event malformed(struct socks *socks)
{
    return asks_other(socks, "SOCKS5", REPLY_FAILED);
}

static void enter(struct socks *socks, enum socks_phase phase)
{
    explicit_bzero(socks->message, sizeof socks->message);
    socks->length = 0;
    socks->phase = phase;
    socks->event = SOCKS_MORE;
}

/* Like the next two, this gets the message so far: REST is what follows its VERSION. */
static enum socks_event read_greeting(struct socks *socks, uint8_t version, struct slice rest,
                                      struct buf *out)
{
    struct slice methods;
    if (version == VERSION_4) {
        socks->phase = SOCKS_VERSION_4;
        return asks_other(socks, "SOCKS4", REPLY_VERSION_4_REJECTED);
    }
    if (version != VERSION_5)
        return malformed(socks);
    if (!slice_take_sized(&rest, 1, &methods))
        return SOCKS_MORE;
    bool logs_in = socks->needs_login || !slice_has(methods, METHOD_NONE);
    if (logs_in && !slice_has(methods, METHOD_PASSWORD))
        return malformed(socks);
    buf_add_byte(out, VERSION_5);
    buf_add_byte(out, logs_in ? METHOD_PASSWORD : METHOD_NONE);
    enter(socks, logs_in ? SOCKS_LOGIN : SOCKS_REQUEST);
    return SOCKS_MORE;
}

static enum socks_event read_login(struct socks *socks, uint8_t version, struct slice rest)
{
    struct slice user;
    struct slice password;
    if (version != LOGIN_VERSION)
        return malformed(socks);
    if (!slice_take_sized(&rest, 1, &user) || !slice_take_sized(&rest, 1, &password))
        return SOCKS_MORE;
    socks->login.secret = true;
    buf_add(&socks->login, user);
    buf_add_byte(&socks->login, ':');
    buf_add(&socks->login, password);
    socks->method = "CONNECT";
    return SOCKS_ASKS_LOGIN;
}

/* A name may hold any bytes, so only one that has been parsed goes into a request. */
static void set_authority(struct socks *socks, uint64_t type, struct slice given, uint64_t port)
{
    char text[ADDRESS_TEXT_SIZE];
    struct host host;
    if (type != ADDRESS_NAME) {
        struct address address = {.family = type == ADDRESS_IPV4 ? AF_INET : AF_INET6};
        memcpy(address.bytes, given.ptr, given.len);
        address_format(&address, text);
        given = slice_of(text);
    }
    const char *name = host_parse(given, &host) ? host.name : "";
    text_format(socks->authority, sizeof socks->authority,
                strchr(name, ':') != NULL ? "[%s]:%u" : "%s:%u", name, (unsigned)port);
}

static enum socks_event read_request(struct socks *socks, uint8_t version, struct slice rest)
{
    uint64_t command = 0;
    uint64_t reserved = 0;
    uint64_t type = 0;
    uint64_t port = 0;
    struct slice host;
    if (version != VERSION_5)
        return malformed(socks);
    if (!slice_take_number(&rest, 1, &command) || !slice_take_number(&rest, 1, &reserved) ||
        !slice_take_number(&rest, 1, &type))
        return SOCKS_MORE;
    if (reserved != 0)
        return malformed(socks);
    if (type != ADDRESS_IPV4 && type != ADDRESS_NAME && type != ADDRESS_IPV6)
        return asks_other(socks, "SOCKS5", REPLY_BAD_ADDRESS_TYPE);
    bool has_host = type == ADDRESS_NAME ? slice_take_sized(&rest, 1, &host)
                                         : slice_take(&rest, type == ADDRESS_IPV4 ? 4 : 16, &host);
    if (!has_host || !slice_take_number(&rest, 2, &port))
        return SOCKS_MORE;
    if (command == COMMAND_BIND)
        return asks_other(socks, "BIND", REPLY_BAD_COMMAND);
    if (command == COMMAND_UDP_ASSOCIATE)
        return asks_other(socks, "UDP-ASSOCIATE", REPLY_BAD_COMMAND);
    if (command != COMMAND_CONNECT)
        return asks_other(socks, "SOCKS5", REPLY_BAD_COMMAND);
    socks->method = "CONNECT";
    set_authority(socks, type, host, port);
    return SOCKS_ASKS_CONNECT;
}

/* Messages are short. Taking a byte at a time leaves what follows one where it is. */
enum socks_event socks_read(struct socks *socks, struct slice *input, struct buf *out)
{
    ENSURE(socks->phase != SOCKS_OVER);
    for (struct slice byte; socks->event == SOCKS_MORE && slice_take(input, 1, &byte);) {
        ENSURE(socks->length < sizeof socks->message);
        socks->message[socks->length++] = byte.ptr[0];
        struct slice message = slice_make(socks->message, socks->length);
        uint8_t version = slice_at(message, 0);
        struct slice rest = slice_skip(message, 1);
        if (socks->phase == SOCKS_GREETING)
            socks->event = read_greeting(socks, version, rest, out);
        else if (socks->phase == SOCKS_LOGIN)
            socks->event = read_login(socks, version, rest);
        else
            socks->event = read_request(socks, version, rest);
    }
    return socks->event;
}

bool socks_to_head(const struct socks *socks, struct head *head)
{
    struct buf value = {.secret = true};
    head->method = slice_of(socks->method);
    if (!arena_copy(&head->arena, slice_of(socks->authority), &head->authority) ||
        socks->login.failed)
        return false;
    if (buf_len(&socks->login) == 0)
        return true;
    buf_add_text(&value, "Basic ");
    base64_encode(&value, buf_slice(&socks->login));
    bool ok = !value.failed && head_set(head, "Proxy-Authorization", buf_slice(&value));
    buf_free(&value);
    return ok;
}

static uint8_t reply_for(unsigned status, struct slice cause)
{
    if (status == 403 || status == 407 || status == 429 ||
        slice_contains_nocase(cause, "error=http_request_denied"))
        return REPLY_NOT_ALLOWED;
    if (status == 504 || slice_contains_nocase(cause, "error=dns_error"))
        return REPLY_HOST_UNREACHABLE;
    return status == 502 ? REPLY_CONNECTION_REFUSED : REPLY_FAILED;
}

/* A reply's address is all zeros, since a sandbox has no business knowing ours. */
static void write_answer(enum socks_phase phase, uint8_t reply, struct buf *out)
{
    if (phase == SOCKS_GREETING) {
        buf_add_byte(out, VERSION_5);
        buf_add_byte(out, METHOD_UNACCEPTABLE);
    } else if (phase == SOCKS_LOGIN) {
        buf_add_byte(out, LOGIN_VERSION);
        buf_add_byte(out, reply != REPLY_SUCCEEDED);
    } else if (phase == SOCKS_REQUEST) {
        const uint8_t bytes[10] = {VERSION_5, reply, 0, ADDRESS_IPV4};
        buf_add(out, slice_make(bytes, sizeof bytes));
    } else if (phase == SOCKS_VERSION_4) {
        const uint8_t bytes[8] = {0, REPLY_VERSION_4_REJECTED};
        buf_add(out, slice_make(bytes, sizeof bytes));
    }
}

bool socks_answer(struct socks *socks, unsigned status, struct slice cause, struct buf *out)
{
    bool is_login = socks->event == SOCKS_ASKS_LOGIN;
    bool yes = status == 200 && (is_login || socks->event == SOCKS_ASKS_CONNECT);
    uint8_t refusal = socks->event == SOCKS_ASKS_OTHER ? socks->fault : reply_for(status, cause);
    write_answer(socks->phase, yes ? REPLY_SUCCEEDED : refusal, out);
    enter(socks, yes && is_login ? SOCKS_REQUEST : SOCKS_OVER);
    if (socks->phase == SOCKS_OVER)
        buf_free(&socks->login);
    return yes;
}

void socks_turn_away(struct slice first, struct buf *out)
{
    write_answer(slice_at(first, 0) == VERSION_4 ? SOCKS_VERSION_4 : SOCKS_GREETING, REPLY_FAILED,
                 out);
}

void socks_free(struct socks *socks)
{
    enter(socks, SOCKS_OVER);
    buf_free(&socks->login);
}
