/*
 * vaultproxy-helper: makes one call for the keeper, which neither links libcurl nor parses what a
 * provider sends. It reads one job on standard input, and writes one result.
 *
 *   job     {"v": 1, "route"?, "action": "renew" or "revoke", "credential"}
 *           {"v": 1, "route", "action": "post" or "consult", "url", "fields": ["Name: value"...],
 *            "body"}
 *           {"v": 1, "route", "action": "review", "url", "token", "audience",
 *            "credential": {"token_file"}}, whose result review.h describes
 *           {"v": 1, "action": "decrypt", "credential": a key file's entry}, for {"plaintext"}
 *   result  {"token"?: see token.h}; for "consult", {"decision": a word}; or
 *           {"error": a sentence, "code": see token.h,
 *           "refresh_token"?: one that came with an access token of no use}
 */
#include "base/file.h"
#include "os/confine.h"
#include "vault/fetch/fetch.h"
#include "vault/helper/grant.h"
#include "vault/helper/kms.h"
#include "vault/helper/review.h"

#include <openssl/crypto.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_FIELDS 8
#define POST_TIMEOUT_MS (10 * SECOND_MS)

static bool take_decision(struct slice body, json_t *result, struct error *error)
{
    json_t *reply = json_read(body, error);
    const char *decision = json_text(reply, "decision");
    if (decision != NULL)
        json_put(result, "decision", json_label(decision));
    json_decref(reply);
    return decision != NULL || FAIL(error, "the reply is not a JSON object with a \"decision\"");
}

/* RESULT is NULL if only the status counts. */
static bool post(const json_t *job, json_t *result, struct error *error)
{
    const char *fields[MOST_FIELDS + 1] = {0};
    for (size_t i = 0; i < MOST_FIELDS; i++)
        fields[i] = json_string_value(json_array_get(json_object_get(job, "fields"), i));
    struct fetch_request request = {.url = json_text(job, "url"),
                                    .fields = fields,
                                    .content_type = "application/json",
                                    .body = slice_of(json_text(job, "body")),
                                    .timeout = POST_TIMEOUT_MS,
                                    .head_only = result == NULL};
    struct fetch_reply reply = {0};
    bool ok = fetch(json_object_get(job, "route"), &request, &reply, error) &&
              (reply.status / 100 == 2 || FAIL(error, "the webhook answered %d", reply.status)) &&
              (result == NULL || take_decision(buf_slice(&reply.body), result, error));
    fetch_reply_free(&reply);
    return ok;
}

static bool obey(const json_t *job, json_t *result, struct token_fault *fault)
{
    const json_t *route = json_object_get(job, "route");
    const json_t *credential = json_object_get(job, "credential");
    struct slice action = slice_of(json_text(job, "action"));
    if (json_get_integer(job, "v") != 1)
        return FAIL(&fault->error, "the helper is of another version: restart the proxy");
    if (slice_is(action, "post"))
        return post(job, NULL, &fault->error);
    if (slice_is(action, "consult"))
        return post(job, result, &fault->error);
    if (slice_is(action, "review"))
        return review_token(job, result, &fault->error);
    if (slice_is(action, "revoke"))
        return grant_revoke(route, credential, &fault->error);
    json_t *rotated = NULL;
    json_t *token = grant_renew(route, credential, &rotated, fault);
    if (rotated != NULL)
        json_put(result, "refresh_token", rotated);
    if (token != NULL)
        json_put(result, "token", token);
    return token != NULL;
}

/* A failure here is no error: the proxy runs without seccomp only if the operator has waived it. */
static void confine_for(const json_t *job)
{
    struct error ignored;
    ENSURE(OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL) == 1);
    const json_t *credential = json_object_get(job, "credential");
    const char *file = json_text(credential, "file");
    bool confined =
        confine_helper(file != NULL ? file : json_text(credential, "token_file"), &ignored);
    (void)confined;
}

static bool confine_and_obey(const json_t *job, json_t *result, struct token_fault *fault)
{
    const json_t *entry = json_object_get(job, "credential");
    bool decrypts = slice_is(slice_of(json_text(job, "action")), "decrypt");
    json_t *trust = decrypts ? kms_read_trust(entry, &fault->error) : NULL;
    confine_for(job);
    bool ok = decrypts ? trust != NULL && kms_decrypt(entry, trust, result, &fault->error)
                       : job != NULL && obey(job, result, fault);
    json_decref(trust);
    return ok;
}

int main(int argc, char **argv)
{
    (void)argv;
    diag_set_program("vaultproxy-helper");
    if (argc != 1 || isatty(STDIN_FILENO)) {
        diag_log("this program is run by vaultproxy, and has no use by itself");
        return 2;
    }
    struct token_fault fault = {0};
    ENSURE(confine_process(&fault.error) && signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    ENSURE(sodium_init() >= 0);
    json_wipe_on_free();

    struct buf text = {.secret = true};
    json_t *result = json_object();
    json_t *job = file_read_fd(STDIN_FILENO, "the order", &text, &fault.error)
                      ? json_read(buf_slice(&text), &fault.error)
                      : NULL;
    if (!confine_and_obey(job, result, &fault)) {
        json_put(result, "error", json_label(fault.error.text));
        json_put(result, "code", json_label(fault.code));
    }
    buf_free(&text);
    json_write(&text, result, JSON_COMPACT);
    bool ok = !text.failed && file_write_fd(STDOUT_FILENO, buf_slice(&text));
    buf_free(&text);
    json_decref(job);
    json_decref(result);
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE); /* A leak check at exit would need to trace us. */
}
