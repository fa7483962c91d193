/* Logs in to a PostgreSQL server: from its first request for a password to ReadyForQuery. */
#pragma once

#include "protocol/postgres/message.h"
#include "protocol/postgres/scram.h"

#define PG_PROCESS_ID_SIZE 4
#define PG_LARGEST_KEY (PG_PROCESS_ID_SIZE + 256)

/* What to log in with. */
struct pg_account {
    struct slice user, password;
    struct slice required;  /* the one method to accept, as libpq's require_auth; or empty */
    bool has_tls;           /* the server has proved who it is */
    struct slice end_point; /* as in struct scram_options */
    struct slice nonce;
};

enum pg_login_phase {
    PG_LOGIN_STARTING,
    PG_LOGIN_AWAITS_CHALLENGE,
    PG_LOGIN_HASHING,
    PG_LOGIN_AWAITS_SIGNATURE,
    PG_LOGIN_AWAITS_OK,
    PG_LOGIN_AWAITS_READY,
    PG_LOGIN_OVER,
};

/* The zero value has yet to hear from the server. */
struct pg_login {
    enum pg_login_phase phase;
    struct scram scram;
    size_t received;
    struct buf greeting, notices; /* the ParameterStatus and NoticeResponse messages */
    struct buf key;               /* the body of BackendKeyData, if there was one */
    struct buf refusal;           /* the body of an ErrorResponse, which may quote anything */
};

enum pg_login_result {
    PG_LOGIN_FAILED,  /* ERROR says why, and quotes nothing of the server's */
    PG_LOGIN_REFUSED, /* `refusal` says why */
    PG_LOGIN_NEEDS_INPUT,
    PG_LOGIN_BUSY, /* call again, once others have had their turn */
    PG_LOGIN_READY,
};

/* Takes the server's messages from IN, all but ReadyForQuery, and adds our answers to OUT. */
MUST_USE enum pg_login_result pg_login_run(struct pg_login *login, const struct pg_account *account,
                                           struct buf *in, struct buf *out, struct error *error);
void pg_login_free(struct pg_login *login);
