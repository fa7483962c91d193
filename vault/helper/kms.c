#include "vault/helper/kms.h"

#include "ca/ca.h"
#include "http/sigv4.h"
#include "vault/fetch/fetch.h"
#include "vault/fetch/url.h"
#include "vault/helper/grant.h"

#include <stdlib.h>

#define CALL_TIMEOUT_MS (12 * SECOND_MS)
#define MOST_FIELDS 8

/* One request for the plaintext. */
struct call {
    const json_t *entry;
    json_t *trust;
    struct url url;
    struct head head;
    struct buf body;
};

struct kms_service {
    const char *name, *content_type;
    const char *ciphertext;           /* the request's member */
    const char *envelope, *plaintext; /* the reply's members; the first may be NULL */
    /* Returns the credential that gives a token, less what it shares with the entry. */
    json_t *(*credential)(const json_t *entry, struct error *error);
    bool (*authorise)(struct call *call, const json_t *token);
};

static json_t *token_from_file(const json_t *entry, struct error *error)
{
    (void)error;
    return json_pack("{ss ss}", "kind", "file", "file", json_text(entry, "token_file"));
}

static json_t *token_for_role(const json_t *entry, struct error *error)
{
    const char *region = json_text(entry, "region");
    if (region == NULL || json_text(entry, "role_arn") == NULL) {
        error_format(error, "the entry needs \"region\" and \"role_arn\"");
        return NULL;
    }
    return json_pack("{ss ss ss so}", "kind", "aws-web-identity", "role_session_name", "vaultproxy",
                     "ttl", "15m", "token_url",
                     json_sprintf("https://sts.%s.amazonaws.com/", region));
}

static json_t *token_for_google(const json_t *entry, struct error *error)
{
    if (json_text(entry, "audience") == NULL)
        return token_from_file(entry, error);
    return json_pack("{ss ss ss}", "kind", "token-exchange", "scope",
                     "https://www.googleapis.com/auth/cloudkms", "token_url",
                     "https://sts.googleapis.com/v1/token");
}

static bool sign_for_aws(struct call *call, const json_t *token)
{
    struct sigv4_plan plan = {.service = "kms", .signed_fields = SLICE("host;x-amz-target")};
    const struct sigv4_keys keys = {slice_of(json_text(token, "access_key_id")),
                                    slice_of(json_text(token, "secret")),
                                    slice_of(json_text(token, "session_token"))};
    struct slice rest = slice_of(json_text(call->entry, "url"));
    rest = slice_skip(rest, sizeof "https://" - 1);
    call->head.method = SLICE("POST");
    call->head.authority = slice_cut(&rest, '/');
    call->head.target = call->url.path.len > 0 ? call->url.path : SLICE("/");
    text_format(plan.region, sizeof plan.region, "%.60s", json_text(call->entry, "region"));
    sigv4_hash(buf_slice(&call->body), plan.payload);
    return head_set(&call->head, "X-Amz-Target", SLICE("TrentService.Decrypt")) &&
           sigv4_sign(&call->head, &plan, &keys, clock_wall());
}

static bool send_as_bearer(struct call *call, const json_t *token)
{
    struct buf value = {.secret = true};
    buf_printf(&value, "Bearer %s", json_text(token, "secret"));
    bool ok = !value.failed && head_set(&call->head, "Authorization", buf_slice(&value));
    buf_free(&value);
    return ok;
}

static bool send_as_vault_token(struct call *call, const json_t *token)
{
    return head_set(&call->head, "X-Vault-Token", slice_of(json_text(token, "secret")));
}

static const struct kms_service services[] = {
    {"aws", "application/x-amz-json-1.1", "CiphertextBlob", NULL, "Plaintext", token_for_role,
     sign_for_aws},
    {"google", "application/json", "ciphertext", NULL, "plaintext", token_for_google,
     send_as_bearer},
    {"transit", "application/json", "ciphertext", "data", "plaintext", token_from_file,
     send_as_vault_token},
};

/* The operator wrote the URL, and such a service is often on a private network. */
static json_t *route_to(const struct call *call, const char *text, struct url *url,
                        struct error *error)
{
    char origin[ENDPOINT_TEXT_SIZE];
    if (!slice_starts(slice_of(text), "https://")) {
        error_format(error, "the entry's URLs must start with https://");
        return NULL;
    }
    if (!url_parse(slice_of(text), url, error))
        return NULL;
    endpoint_format(&url->endpoint, origin);
    return json_pack("{ss sO s[s*] s[ssssss] s[] s[]}", "origin", origin, "trust", call->trust,
                     "addresses", json_text(call->entry, "address"), "ranges", "10.0.0.0/8",
                     "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8", "fc00::/7",
                     "nameservers", "own");
}

static json_t *obtain_token(const struct kms_service *service, const struct call *call,
                            struct error *error)
{
    static const char *const shared[] = {"token_file", "token_url", "role_arn", "audience"};
    json_t *credential = service->credential(call->entry, error);
    if (credential == NULL)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        if (json_text(call->entry, shared[i]) != NULL)
            json_put(credential, shared[i], json_string(json_text(call->entry, shared[i])));
    }
    struct url url;
    struct token_fault fault;
    const char *token_url = json_text(credential, "token_url");
    json_t *route = token_url != NULL ? route_to(call, token_url, &url, &fault.error) : NULL;
    json_t *rotated = NULL;
    json_t *token = token_url == NULL || route != NULL
                        ? grant_renew(route, credential, &rotated, &fault)
                        : NULL;
    if (token == NULL)
        error_format(error, "cannot log in: %s", fault.error.text);
    json_decref(route);
    json_decref(credential);
    return token;
}

/* No text of the reply is quoted, since it might hold a secret. */
static bool take_reply(const struct kms_service *service, const struct fetch_reply *reply,
                       json_t *result, struct error *error)
{
    if (reply->status != 200)
        return FAIL(error, "it answered %d: check the ciphertext, and the right to decrypt it",
                    reply->status);
    json_t *body = json_read(buf_slice(&reply->body), error);
    const char *plaintext =
        json_text(service->envelope != NULL ? json_object_get(body, service->envelope) : body,
                  service->plaintext);
    if (plaintext != NULL)
        json_put(result, "plaintext", json_string(plaintext));
    json_decref(body);
    return plaintext != NULL || FAIL(error, "its reply has no plaintext: check the \"url\"");
}

static bool send_call(const struct kms_service *service, const struct call *call,
                      const json_t *route, json_t *result, struct error *error)
{
    char *fields[MOST_FIELDS + 1] = {0};
    ENSURE(call->head.count <= MOST_FIELDS);
    for (size_t i = 0; i < call->head.count; i++)
        fields[i] = must_format("%.*s: %.*s", SLICE_ARG(call->head.fields[i].name),
                                SLICE_ARG(call->head.fields[i].value));
    struct fetch_request request = {.url = json_text(call->entry, "url"),
                                    .fields = (const char *const *)fields,
                                    .content_type = service->content_type,
                                    .body = buf_slice(&call->body),
                                    .timeout = CALL_TIMEOUT_MS};
    struct fetch_reply reply = {0};
    bool ok = fetch(route, &request, &reply, error) && take_reply(service, &reply, result, error);
    fetch_reply_free(&reply);
    for (size_t i = 0; i < call->head.count; i++)
        free(fields[i]);
    return ok;
}

static const struct kms_service *find_service(const json_t *entry, struct error *error)
{
    static const struct json_member members[] = {
        {"version", JSON_INTEGER, true},   {"kms", JSON_STRING, true},
        {"url", JSON_STRING, true},        {"ciphertext", JSON_STRING, true},
        {"token_file", JSON_STRING, true}, {"token_url", JSON_STRING, false},
        {"region", JSON_STRING, false},    {"role_arn", JSON_STRING, false},
        {"audience", JSON_STRING, false},  {"ca_file", JSON_STRING, false},
        {"address", JSON_STRING, false},
    };
    if (!json_check(entry, members, COUNT_OF(members), error))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(services); i++) {
        if (strcmp(json_text(entry, "kms"), services[i].name) == 0)
            return &services[i];
    }
    error_format(error, "\"kms\" must be aws, google or transit");
    return NULL;
}

json_t *kms_read_trust(const json_t *entry, struct error *error)
{
    struct buf pem = {0};
    bool ok = ca_bundle_for_upstream(json_text(entry, "ca_file"), &pem, error);
    /* Only comments between the certificates can hold other bytes, and those need not be UTF-8. */
    for (size_t i = 0; i < buf_len(&pem); i++)
        *buf_at(&pem, i) &= 0x7f;
    json_t *trust = ok ? json_string(buf_text(&pem)) : NULL;
    buf_free(&pem);
    return trust;
}

bool kms_decrypt(const json_t *entry, json_t *trust, json_t *result, struct error *error)
{
    const struct kms_service *service = find_service(entry, error);
    if (service == NULL)
        return false;
    struct call call = {.entry = entry, .trust = trust};
    json_t *request = json_pack("{ss}", service->ciphertext, json_text(entry, "ciphertext"));
    json_write(&call.body, request, JSON_COMPACT);
    json_t *route = route_to(&call, json_text(entry, "url"), &call.url, error);
    json_t *token = route != NULL ? obtain_token(service, &call, error) : NULL;
    bool ok = token != NULL && (service->authorise(&call, token) || FAIL(error, "out of memory")) &&
              send_call(service, &call, route, result, error);
    json_decref(token);
    json_decref(route);
    json_decref(request);
    head_free(&call.head);
    buf_free(&call.body);
    return ok;
}
