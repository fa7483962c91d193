#include "keeper/pods/token_review.h"

#include "base/file.h"
#include "keeper/outbound/fetch_route.h"

#include <stdlib.h>

#define REVIEWS_PATH "apis/authentication.k8s.io/v1/tokenreviews"

static char *url_of_reviews(const struct kubernetes *settings, struct error *error)
{
    const char *server = settings->api_server;
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    if (server != NULL)
        return must_format("%s%s" REVIEWS_PATH, server,
                           slice_ends(slice_of(server), "/") ? "" : "/");
    if (host != NULL && port != NULL)
        return must_format(strchr(host, ':') != NULL ? "https://[%s]:%s/" REVIEWS_PATH
                                                     : "https://%s:%s/" REVIEWS_PATH,
                           host, port);
    error_format(error, "the proxy is not in a pod: set kubernetes.api_server");
    return NULL;
}

/*
 * The API server has a private address, which upstream.private would open to sandboxes too. Only
 * the cluster's CA vouches for it, and no parent proxy stands between.
 */
static json_t *route_to(struct keeper *keeper, const char *url, struct error *error)
{
    struct buf pem = {0};
    json_t *route = file_read(keeper->config->kubernetes.ca_file, &pem, error)
                        ? fetch_route(keeper->config, keeper->vault, url, error)
                        : NULL;
    if (route != NULL) {
        for (size_t i = 0; i < buf_len(&pem); i++)
            *buf_at(&pem, i) &= 0x7f;
        json_put(route, "trust", json_string(buf_text(&pem)));
        json_put(route, "ranges", json_pack("[ss]", "0.0.0.0/0", "::/0"));
        (void)json_object_del(route, "parent");
    }
    buf_free(&pem);
    return route;
}

struct child *token_review_start(struct keeper *keeper, const char *token, helper_done *done,
                                 void *context, struct error *error)
{
    const struct kubernetes *settings = &keeper->config->kubernetes;
    char *url = url_of_reviews(settings, error);
    json_t *route = url != NULL ? route_to(keeper, url, error) : NULL;
    json_t *job = NULL;
    if (route != NULL) {
        job = json_pack("{ss so ss ss ss s{ss}}", "action", "review", "route", route, "url", url,
                        "token", token, "audience", settings->audience, "credential", "token_file",
                        settings->token_file);
        error_format(error, "the name of kubernetes.token_file is not UTF-8: rename it");
    }
    free(url);
    return job != NULL ? helper_start(keeper, job, NULL, done, context, error) : NULL;
}

static bool has_audience(const json_t *result, const char *audience)
{
    const json_t *audiences = json_object_get(result, "audiences");
    for (size_t i = 0; i < json_array_size(audiences); i++) {
        if (slice_is(slice_of(json_string_value(json_array_get(audiences, i))), audience))
            return true;
    }
    return false;
}

bool token_review_read(const json_t *result, const char *audience, struct pod_identity *identity,
                       struct error *error)
{
    /* A server that ignores audiences says so by returning none. */
    if (!json_is_true(json_object_get(result, "authenticated")) || !has_audience(result, audience))
        return FAIL(error, "the API server does not accept its token: it must be current, of a pod "
                           "that exists, and for the audience in kubernetes.audience");
    struct slice account = slice_of(json_text(result, "username"));
    struct slice name = slice_of(json_text(result, "pod_name"));
    bool is_account = slice_take_prefix(&account, "system:serviceaccount:");
    struct slice namespace = slice_cut(&account, ':');
    struct slice uid = slice_of(json_text(result, "pod_uid"));
    text_format(identity->pod, sizeof identity->pod, "%.*s/%.*s/%.*s", SLICE_ARG(namespace),
                SLICE_ARG(account), SLICE_ARG(uid));
    return (is_account && kubernetes_is_name(namespace) && kubernetes_is_name(account) &&
            kubernetes_is_name(name) && pod_is_valid(slice_of(identity->pod)) &&
            slice_to_text(name, identity->name, sizeof identity->name)) ||
           FAIL(error, "its token is not bound to a pod: use a projected serviceAccountToken");
}
