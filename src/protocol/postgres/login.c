#include "protocol/postgres/login.h"

#include "base/encode.h"

#include <openssl/evp.h>

#define LARGEST_LOGIN ((size_t)64 << 10)
#define MD5_SALT_SIZE 4
#define OUT_OF_ORDER "the server does not follow PostgreSQL's protocol"

enum request {
    AUTH_OK = 0,
    AUTH_PASSWORD = 3,
    AUTH_MD5 = 5,
    AUTH_SASL = 10,
    AUTH_SASL_CONTINUE = 11,
    AUTH_SASL_FINAL = 12,
};

/* What a WEAK method sends is as good as the password, to whoever reads it. */
static bool accept_method(const struct pg_account *account, const char *method, bool is_weak,
                          struct error *error)
{
    if (account->required.len > 0)
        return slice_is(account->required, method) ||
               FAIL(error, "the server chose the method '%s', and the credential requires '%.*s'",
                    method, SLICE_ARG(account->required));
    return !is_weak || account->has_tls ||
           FAIL(error,
                "the server chose the method '%s' without TLS: use SCRAM or TLS, or store the "
                "credential with ?sslmode=disable&require_auth=%s",
                method, method);
}

static bool add_md5(struct buf *out, struct slice first, struct slice second)
{
    uint8_t digest[EVP_MAX_MD_SIZE];
    size_t size = 0;
    struct buf text = {.secret = true};
    buf_add(&text, first);
    buf_add(&text, second);
    bool ok = !text.failed && EVP_Q_digest(NULL, "MD5", NULL, buf_slice(&text).ptr, buf_len(&text),
                                           digest, &size) == 1;
    hex_encode(out, slice_make(digest, size));
    explicit_bzero(digest, sizeof digest);
    buf_free(&text);
    return ok;
}

static bool answer_md5(const struct pg_account *account, struct slice salt, struct buf *answer,
                       struct error *error)
{
    struct buf stored = {.secret = true};
    buf_add_text(answer, "md5");
    bool ok = salt.len == MD5_SALT_SIZE && add_md5(&stored, account->password, account->user) &&
              add_md5(answer, buf_slice(&stored), salt);
    buf_add_byte(answer, 0);
    buf_free(&stored);
    return ok || FAIL(error, "the server's MD5 challenge cannot be answered: use SCRAM");
}

static bool is_offered(struct slice mechanisms, const char *wanted)
{
    for (struct slice name; pg_take_string(&mechanisms, &name) && name.len > 0;) {
        if (slice_is(name, wanted))
            return true;
    }
    return false;
}

static bool answer_sasl(struct pg_login *login, const struct pg_account *account,
                        struct slice mechanisms, struct buf *answer, struct error *error)
{
    /* The server takes the user from the start-up packet. */
    const struct scram_options options = {.password = account->password,
                                          .nonce = account->nonce,
                                          .end_point = account->end_point,
                                          .binds = is_offered(mechanisms, "SCRAM-SHA-256-PLUS")};
    if (options.binds && !account->has_tls)
        return FAIL(error, "the server offers channel binding without TLS, so something stands "
                           "between: store the credential without sslmode=disable");
    if (options.binds && account->end_point.len == 0)
        return FAIL(error, "channel binding needs a server certificate signed with RSA or ECDSA");
    if (!options.binds && !is_offered(mechanisms, "SCRAM-SHA-256"))
        return FAIL(error, "the server offers no SCRAM-SHA-256: change its pg_hba.conf");
    struct buf first = {0};
    scram_start(&login->scram, &options, &first);
    pg_add_string(answer, slice_of(options.binds ? "SCRAM-SHA-256-PLUS" : "SCRAM-SHA-256"));
    buf_add_sized(answer, 4, buf_slice(&first));
    buf_free(&first);
    return true;
}

static bool answer_first_request(struct pg_login *login, const struct pg_account *account,
                                 uint64_t request, struct slice data, struct buf *answer,
                                 struct error *error)
{
    login->phase = PG_LOGIN_AWAITS_OK;
    switch (request) {
    case AUTH_OK:
        login->phase = PG_LOGIN_AWAITS_READY;
        return accept_method(account, "none", false, error);
    case AUTH_PASSWORD:
        if (!accept_method(account, "password", true, error))
            return false;
        pg_add_string(answer, account->password);
        return true;
    case AUTH_MD5:
        return accept_method(account, "md5", true, error) &&
               answer_md5(account, data, answer, error);
    case AUTH_SASL:
        login->phase = PG_LOGIN_AWAITS_CHALLENGE;
        return accept_method(account, "scram-sha-256", false, error) &&
               answer_sasl(login, account, data, answer, error);
    default:
        return FAIL(error, "the server asks for something other than a password: choose "
                           "scram-sha-256 in its pg_hba.conf");
    }
}

/* Each phase takes one request only, so a server cannot skip its proof, or change the method. */
static bool read_request(struct pg_login *login, const struct pg_account *account,
                         struct slice body, struct buf *answer, struct error *error)
{
    uint64_t request = 0;
    if (!slice_take_number(&body, 4, &request))
        return FAIL(error, OUT_OF_ORDER);
    if (login->phase == PG_LOGIN_STARTING)
        return answer_first_request(login, account, request, body, answer, error);
    if (login->phase == PG_LOGIN_AWAITS_CHALLENGE && request == AUTH_SASL_CONTINUE) {
        login->phase = PG_LOGIN_HASHING;
        return scram_read_challenge(&login->scram, body, error);
    }
    if (login->phase == PG_LOGIN_AWAITS_SIGNATURE) {
        login->phase = PG_LOGIN_AWAITS_OK;
        bool ok = request == AUTH_SASL_FINAL && scram_verify(&login->scram, body);
        scram_free(&login->scram);
        return ok || FAIL(error, "the server did not prove that it knows the password");
    }
    if (login->phase != PG_LOGIN_AWAITS_OK || request != AUTH_OK)
        return FAIL(error, OUT_OF_ORDER);
    login->phase = PG_LOGIN_AWAITS_READY;
    return true;
}

static bool read_greeting(struct pg_login *login, uint8_t type, struct slice body,
                          struct error *error)
{
    /* A notice that comes before the login succeeds is part of the exchange, and is dropped. */
    if (login->phase != PG_LOGIN_AWAITS_READY)
        return type == 'N' || FAIL(error, OUT_OF_ORDER);
    if (type == 'S' || type == 'N') {
        struct buf *kept = type == 'S' ? &login->greeting : &login->notices;
        buf_add_byte(kept, type);
        pg_write_packet(kept, body);
        return true;
    }
    if (type != 'K' || buf_len(&login->key) > 0 || body.len <= PG_PROCESS_ID_SIZE ||
        body.len > PG_LARGEST_KEY)
        return FAIL(error, OUT_OF_ORDER);
    login->key.secret = true;
    buf_add(&login->key, body);
    return true;
}

static enum pg_login_result read_messages(struct pg_login *login, const struct pg_account *account,
                                          struct buf *in, struct buf *answer, struct error *error)
{
    while (buf_len(in) > 0 && buf_len(answer) == 0 && login->phase != PG_LOGIN_HASHING) {
        uint8_t type = slice_at(buf_slice(in), 0);
        struct slice rest = slice_skip(buf_slice(in), 1);
        struct slice body;
        enum pg_read read = pg_take_packet(&rest, LARGEST_LOGIN, &body);
        if (read == PG_PARTIAL)
            return PG_LOGIN_NEEDS_INPUT;
        size_t size = buf_len(in) - rest.len;
        login->received += size;
        if (read == PG_MALFORMED || login->received > LARGEST_LOGIN) {
            error_format(error, OUT_OF_ORDER);
            return PG_LOGIN_FAILED;
        }
        if (type == 'E') {
            login->refusal.secret = true;
            buf_add(&login->refusal, body);
            return PG_LOGIN_REFUSED;
        }
        if (type == 'Z' && login->phase == PG_LOGIN_AWAITS_READY)
            return PG_LOGIN_READY;
        if (type == 'R' ? !read_request(login, account, body, answer, error)
                        : !read_greeting(login, type, body, error))
            return PG_LOGIN_FAILED;
        buf_drop(in, size);
    }
    return buf_len(in) > 0 || login->phase == PG_LOGIN_HASHING ? PG_LOGIN_BUSY
                                                               : PG_LOGIN_NEEDS_INPUT;
}

enum pg_login_result pg_login_run(struct pg_login *login, const struct pg_account *account,
                                  struct buf *in, struct buf *out, struct error *error)
{
    struct buf answer = {.secret = true};
    ENSURE(login->phase != PG_LOGIN_OVER);
    if (login->phase == PG_LOGIN_HASHING && scram_work(&login->scram)) {
        scram_write_proof(&login->scram, &answer);
        login->phase = PG_LOGIN_AWAITS_SIGNATURE;
    }
    enum pg_login_result result = read_messages(login, account, in, &answer, error);
    if (result != PG_LOGIN_NEEDS_INPUT && result != PG_LOGIN_BUSY)
        login->phase = PG_LOGIN_OVER;
    else if (buf_len(&answer) > 0 || answer.failed)
        pg_finish_message(out, 'p', &answer);
    buf_free(&answer);
    return result;
}

void pg_login_free(struct pg_login *login)
{
    scram_free(&login->scram);
    buf_free(&login->greeting);
    buf_free(&login->notices);
    buf_free(&login->key);
    buf_free(&login->refusal);
}
