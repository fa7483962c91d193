#include "vault/helper/review.h"

#include "base/file.h"
#include "vault/fetch/fetch.h"
#include "vault/oauth/token.h"

#define REVIEW_TIMEOUT_MS (5 * SECOND_MS)
#define LARGEST_TOKEN_FILE 65536

static bool read_authorization(const json_t *job, struct buf *field, struct error *error)
{
    struct buf token = {.secret = true, .limit = LARGEST_TOKEN_FILE};
    bool ok = file_read(json_text(json_object_get(job, "credential"), "token_file"), &token, error);
    token_trim(&token);
    ok = ok && token_check_text("kubernetes.token_file", buf_slice(&token), UINT64_MAX, error);
    buf_printf(field, "Authorization: Bearer %s", buf_text(&token));
    buf_free(&token);
    return ok;
}

static json_t *only_item(const json_t *extra, const char *key)
{
    const json_t *list = json_object_get(extra, key);
    return json_label(json_array_size(list) == 1 ? json_string_value(json_array_get(list, 0))
                                                 : NULL);
}

static bool take_status(const struct fetch_reply *reply, json_t *result, struct error *error)
{
    if (reply->status == 401 || reply->status == 403)
        return FAIL(error,
                    "the API server answered %d: the account of kubernetes.token_file needs the "
                    "ClusterRole system:auth-delegator",
                    reply->status);
    if (reply->status / 100 != 2)
        return FAIL(error, "the API server answered %d", reply->status);
    json_t *review = json_read(buf_slice(&reply->body), error);
    const json_t *status = json_object_get(review, "status");
    const json_t *user = json_object_get(status, "user");
    const json_t *extra = json_object_get(user, "extra");
    json_t *audiences = json_object_get(status, "audiences");
    bool ok = json_is_object(status);
    json_put(result, "authenticated",
             json_boolean(json_is_true(json_object_get(status, "authenticated"))));
    json_put(result, "audiences", json_is_array(audiences) ? json_incref(audiences) : json_array());
    json_put(result, "username", json_label(json_text(user, "username")));
    json_put(result, "pod_name", only_item(extra, "authentication.kubernetes.io/pod-name"));
    json_put(result, "pod_uid", only_item(extra, "authentication.kubernetes.io/pod-uid"));
    json_decref(review);
    return ok || FAIL(error, "the API server's reply is not a TokenReview");
}

bool review_token(const json_t *job, json_t *result, struct error *error)
{
    struct buf authorization = {.secret = true};
    struct buf body = {.secret = true};
    struct fetch_reply reply = {0};
    json_t *review = json_pack("{ss ss s{ss s[s]}}", "apiVersion", "authentication.k8s.io/v1",
                               "kind", "TokenReview", "spec", "token", json_text(job, "token"),
                               "audiences", json_text(job, "audience"));
    ENSURE(review != NULL);
    json_write(&body, review, JSON_COMPACT);
    bool ok = read_authorization(job, &authorization, error);
    struct fetch_request request = {.url = json_text(job, "url"),
                                    .fields = (const char *[]){buf_text(&authorization), NULL},
                                    .content_type = "application/json",
                                    .body = buf_slice(&body),
                                    .timeout = REVIEW_TIMEOUT_MS};
    ok = ok && fetch(json_object_get(job, "route"), &request, &reply, error) &&
         take_status(&reply, result, error);
    fetch_reply_free(&reply);
    json_decref(review);
    buf_free(&body);
    buf_free(&authorization);
    return ok;
}
