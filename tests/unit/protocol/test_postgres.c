#include "protocol/postgres/login.h"
#include "protocol/postgres/startup.h"
#include "tests/unit/policies.h"

#define V3 "\0\3\0\0"
#define APP V3 "user\0app\0"
#define RFC_NONCE "rOprNGfwEbeRWgbNEkqO"
#define RFC_NONCES RFC_NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define RFC_SALT "r=" RFC_NONCES ",s=W22ZaJ0SNY7soEsUEjb6gQ=="
#define SASL "\0\0\0\12SCRAM-SHA-256\0\0"
#define SASL_PLUS "\0\0\0\12SCRAM-SHA-256\0SCRAM-SHA-256-PLUS\0\0"

static bool holds(const struct buf *buf, struct slice part)
{
    return slice_search(buf_slice(buf), part) < buf_len(buf);
}

static void prove(struct scram *scram, const char *password, struct buf *out)
{
    struct error error;
    scram_start(scram,
                &(struct scram_options){.user = SLICE("user"),
                                        .password = slice_of(password),
                                        .nonce = SLICE(RFC_NONCE)},
                out);
    assert_string_equal(buf_text(out), "n,,n=user,r=" RFC_NONCE);
    buf_free(out);
    assert_true(scram_read_challenge(scram, SLICE(RFC_SALT ",i=4096"), &error));
    assert_false(scram_work(scram));
    while (!scram_work(scram))
        continue;
    scram_write_proof(scram, out);
}

static void scram_gives_the_example_of_rfc_7677(void **state)
{
    (void)state;
    /* SASLprep drops a soft hyphen, and turns a full-width letter into a plain one. */
    static const char *const passwords[] = {"pencil", "pen\u00adcil", "\uff50encil"};
    for (size_t i = 0; i < COUNT_OF(passwords); i++) {
        struct scram scram = {0};
        struct buf out = {0};
        prove(&scram, passwords[i], &out);
        assert_string_equal(buf_text(&out), "c=biws,r=" RFC_NONCES
                                            ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        assert_true(scram_verify(&scram, SLICE("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=")));
        assert_false(scram_verify(&scram, SLICE("v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=")));
        assert_false(scram_verify(&scram, SLICE("v=6rri")));
        scram_free(&scram);
        buf_free(&out);
    }
}

static void a_hostile_server_gets_no_login(void **state)
{
    (void)state;
    const struct {
        struct slice requests[3];
        bool has_tls;
        const char *required, *fault;
    } cases[] = {
        {{SLICE("\0\0\0\3")}, false, NULL, "without TLS"},
        {{SLICE("\0\0\0\5salt")}, false, NULL, "without TLS"},
        {{SLICE("\0\0\0\3")}, true, "scram-sha-256", "requires"},
        {{SLICE("\0\0\0\0")}, true, "scram-sha-256", "requires"},
        {{SLICE("\0\0\0\7")}, true, NULL, "other than a password"},
        {{SLICE(SASL_PLUS)}, false, NULL, "stands between"},
        {{SLICE(SASL), SLICE("\0\0\0\0")}, true, NULL, "does not follow"},
        {{SLICE(SASL), SLICE("\0\0\0\3")}, true, NULL, "does not follow"},
        {{SLICE(SASL), SLICE("\0\0\0\13r=" RFC_NONCE ",s=AAAA,i=1")}, true, NULL, "nonce"},
        {{SLICE(SASL), SLICE("\0\0\0\13" RFC_SALT ",i=1000001")}, true, NULL, "iterations"},
        {{SLICE(SASL), SLICE("\0\0\0\13" RFC_SALT ",i=0")}, true, NULL, "iterations"},
        {{SLICE(SASL), SLICE("\0\0\0\13" RFC_SALT ",i=1"), SLICE("\0\0\0\0")}, true, NULL, "prove"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct pg_account account = {.user = SLICE("app"),
                                           .password = SLICE("pencil"),
                                           .required = slice_of(cases[i].required),
                                           .has_tls = cases[i].has_tls,
                                           .nonce = SLICE(RFC_NONCE)};
        struct pg_login login = {0};
        struct buf in = {0};
        struct buf out = {0};
        struct error error;
        enum pg_login_result result = PG_LOGIN_BUSY;
        for (size_t j = 0; j < 3 && cases[i].requests[j].len > 0; j++) {
            buf_add_byte(&in, 'R');
            pg_write_packet(&in, cases[i].requests[j]);
        }
        while (result == PG_LOGIN_BUSY)
            result = pg_login_run(&login, &account, &in, &out, &error);
        assert_int_equal(result, PG_LOGIN_FAILED);
        assert_non_null(strstr(error.text, cases[i].fault));
        assert_false(holds(&out, SLICE("pencil")));
        pg_login_free(&login);
        buf_free(&in);
        buf_free(&out);
    }
}

static void the_channel_is_bound_whenever_the_server_offers_that(void **state)
{
    (void)state;
    const struct slice cases[][2] = {
        {SLICE(SASL_PLUS), SLICE("SCRAM-SHA-256-PLUS\0\0\0\0\36p=tls-server-end-point,,n=,r=x")},
        {SLICE(SASL), SLICE("SCRAM-SHA-256\0\0\0\0\11y,,n=,r=x")},
    };
    const struct pg_account account = {
        .password = SLICE("p"), .has_tls = true, .end_point = SLICE("hash"), .nonce = SLICE("x")};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pg_login login = {0};
        struct buf in = {0};
        struct buf out = {0};
        struct error error;
        buf_add_byte(&in, 'R');
        pg_write_packet(&in, cases[i][0]);
        assert_int_equal(pg_login_run(&login, &account, &in, &out, &error), PG_LOGIN_NEEDS_INPUT);
        assert_true(holds(&out, cases[i][1]));
        pg_login_free(&login);
        buf_free(&out);
    }
}

static void only_harmless_parameters_pass(void **state)
{
    (void)state;
    const struct slice refused[] = {
        SLICE(V3 "\0"),
        SLICE("\0\2\0\0user\0app\0\0"),
        SLICE(APP),
        SLICE(APP "\0role\0admin\0\0"),
        SLICE(APP "USER\0admin\0\0"),
        SLICE(APP "database\0a\0database\0b\0\0"),
        SLICE(APP "database\0a\33b\0\0"),
        SLICE(APP "database\0a123456789b123456789c123456789d123456789e123456789f123456789g123\0\0"),
        SLICE(APP "Role\0admin\0\0"),
        SLICE(APP "session_authorization\0admin\0\0"),
        SLICE(APP "REPLICATION\0database\0\0"),
        SLICE(APP "replication\0t\0\0"),
        SLICE(APP "options\0-c role=admin\0\0"),
        SLICE(APP "options\0-cjit=off\t--Session-Authorization=admin\0\0"),
        SLICE(APP "options\0-c r\\ole=admin\0\0"),
        SLICE(APP "options\0-c user=admin\0\0"),
        SLICE(APP "options\0-P\0\0"),
        SLICE(APP "options\0-c\0\0"),
        SLICE(APP "jit\0on\0options\0-c JIT=off\0\0"),
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct pg_startup startup = {0};
        struct error error;
        if (pg_startup_read(&startup, refused[i], &error))
            fail_msg("case %zu passed", i);
        pg_startup_free(&startup);
    }
}

static void a_packet_is_written_afresh(void **state)
{
    (void)state;
    struct pg_startup startup = {0};
    struct buf out = {0};
    struct error error;
    assert_true(pg_startup_read(&startup,
                                SLICE("\0\3\0\7User\0app\0_pq_.x\0y\0replication\0Off\0"
                                      "options\0 --search-path=a,\\ b -c timezone=UTC\0\0"),
                                &error));
    pg_startup_write(&startup, &out);
    assert_true(slice_equal(slice_skip(buf_slice(&out), 4),
                            SLICE(APP "database\0app\0search_path\0a, b\0TimeZone\0UTC\0\0")));
    buf_free(&out);
    pg_startup_negotiate(&startup, &out);
    assert_true(slice_equal(buf_slice(&out), SLICE("v\0\0\0\23\0\3\0\2\0\0\0\1_pq_.x\0")));
    pg_startup_free(&startup);
    buf_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scram_gives_the_example_of_rfc_7677),
        cmocka_unit_test(a_hostile_server_gets_no_login),
        cmocka_unit_test(the_channel_is_bound_whenever_the_server_offers_that),
        cmocka_unit_test(only_harmless_parameters_pass),
        cmocka_unit_test(a_packet_is_written_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
