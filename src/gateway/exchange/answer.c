#include "gateway/exchange/answer.h"

#include "base/encode.h"
#include "protocol/git/service.h"
#include "protocol/grpc/grpc.h"

void refusal_write_message(struct buf *out, const struct refusal *refusal)
{
    buf_add_text(out, reason_info(refusal->reason)->message);
    if (refusal->detail != NULL && refusal->detail[0] != '\0')
        buf_printf(out, " (%s)", refusal->detail);
    if (slice_of(refusal->approval).len > 0)
        buf_printf(out, " (approval %s)", refusal->approval);
}

void refusal_write_line(struct buf *out, const struct refusal *refusal)
{
    buf_printf(out, "vaultproxy: %s: ", reason_info(refusal->reason)->code);
    refusal_write_message(out, refusal);
    if (refusal->rule != NULL)
        buf_printf(out, " [rule %s]", refusal->rule);
    buf_printf(out, " [request %s]", refusal->request_id);
}

static void write_body(struct buf *body, const struct refusal *refusal)
{
    const struct reason_info *info = reason_info(refusal->reason);
    struct buf message = {0};
    refusal_write_message(&message, refusal);
    buf_printf(body, "{\"error\": \"%s\", \"message\": ", info->code);
    json_quote(body, buf_slice(&message));
    buf_add_text(body, ", \"rule\": ");
    if (refusal->rule != NULL)
        json_quote(body, slice_of(refusal->rule));
    else
        buf_add_text(body, "null");
    if (slice_of(refusal->approval).len > 0)
        buf_printf(body, ", \"approval\": \"%s\"", refusal->approval);
    buf_printf(body, ", \"request_id\": \"%s\"}\n", refusal->request_id);
    buf_free(&message);
}

/* If memory runs out, the answer lacks some part, but its status still says enough. */
static void compose(struct message *answer, const struct refusal *refusal)
{
    const struct reason_info *info = reason_info(refusal->reason);
    struct head *head = &answer->head;
    char proxy_status[128];
    text_format(proxy_status, sizeof proxy_status, "vaultproxy; error=%s; details=\"%s\"",
                info->proxy_status, info->code);
    write_body(&answer->body, refusal);
    head->status = info->status;
    head->has_body = head->has_length = true;
    head->length = buf_len(&answer->body);
    (void)!head_set(head, "Content-Type", SLICE("application/json"));
    (void)!head_set(head, "Proxy-Status", slice_of(proxy_status));
    (void)!head_set(head, "Cache-Control", SLICE("no-store"));
    if (info->status == 407)
        (void)!head_set(head, "Proxy-Authenticate", SLICE("Basic realm=\"vaultproxy\""));
    char seconds[24];
    text_format(seconds, sizeof seconds, "%llu",
                (unsigned long long)(refusal->retry_after > 0 ? refusal->retry_after : 1));
    if (refusal->retry_after > 0 ||
        (info->status == 429 && refusal->reason != REASON_BUDGET_EXCEEDED))
        (void)!head_set(head, "Retry-After", slice_of(seconds));
    /* Anthropic's and OpenAI's SDKs repeat any other 429, and hide its cause meanwhile. */
    if (refusal->is_model_call && refusal->reason == REASON_BUDGET_EXCEEDED)
        (void)!head_set(head, "X-Should-Retry", SLICE("false"));
}

/* A connection is of no more use after these reasons, or if a request's body is left unread. */
static bool ends_connection(const struct leg *leg, enum reason reason)
{
    if (leg->in.head.version == HTTP_2)
        return reason_info(reason)->status == 407 || reason == REASON_SHUTTING_DOWN;
    return !leg->ended || reason == REASON_BAD_REQUEST || reason == REASON_SESSION_EXPIRED ||
           reason == REASON_SESSION_REVOKED || reason == REASON_TOO_MANY_CONNECTIONS ||
           reason == REASON_SHUTTING_DOWN;
}

static const char *grpc_status_for(unsigned status)
{
    if (status == 403 || status == 407)
        return "7"; /* PERMISSION_DENIED */
    if (status == 429 || status == 431)
        return "8";                   /* RESOURCE_EXHAUSTED */
    return status < 500 ? "3" : "14"; /* INVALID_ARGUMENT, UNAVAILABLE */
}

/* gRPC clients show neither an HTTP status nor a body, only these fields. */
static bool set_grpc_status(struct head *head, const struct refusal *refusal)
{
    const struct reason_info *info = reason_info(refusal->reason);
    struct buf text = {0};
    struct buf escaped = {0};
    refusal_write_line(&text, refusal);
    percent_encode(&escaped, buf_slice(&text));
    bool ok = head_set(head, "grpc-status", slice_of(grpc_status_for(info->status))) &&
              head_set(head, "grpc-message", buf_slice(&escaped));
    buf_free(&text);
    buf_free(&escaped);
    return ok;
}

static void recast_for_grpc(struct head *head, const struct refusal *refusal)
{
    head->status = 200;
    head->has_body = head->has_length = false;
    head_remove(head, "Proxy-Authenticate");
    (void)!head_set(head, "Content-Type", SLICE("application/grpc"));
    (void)set_grpc_status(head, refusal);
}

void answer_break_off(struct leg *leg, const struct head *response, const struct refusal *refusal)
{
    struct head trailers = {0};
    if (grpc_is_reply(&leg->in.head, response) && set_grpc_status(&trailers, refusal))
        leg->ops->send_end(leg, &trailers);
    head_free(&trailers);
}

static void send_answer(struct leg *leg, struct message *answer, enum reason reason)
{
    leg->ops->send_head(leg, &answer->head, ends_connection(leg, reason));
    if (answer->head.has_body) {
        leg->ops->send_data(leg, &answer->body);
        leg->ops->send_end(leg, &answer->trailers);
    }
    message_free(answer);
}

/* Codex takes every status but 400 for an outage, and tries ten more times before it says why. */
static bool would_be_retried(const struct head *request, enum reason reason)
{
    return (reason == REASON_CREDENTIAL_MISSING || reason == REASON_CREDENTIAL_DAMAGED ||
            reason == REASON_CREDENTIAL_NEEDS_LOGIN || reason == REASON_CREDENTIAL_NOT_ALLOWED) &&
           slice_starts(head_value(request, "originator"), "codex");
}

unsigned answer_refuse(struct leg *leg, const struct refusal *refusal)
{
    struct message answer = {0};
    compose(&answer, refusal);
    answer.head.has_body = !slice_is(leg->in.head.method, "HEAD");
    if (would_be_retried(&leg->in.head, refusal->reason))
        answer.head.status = 400;
    unsigned status = answer.head.status;
    if (grpc_is_call(&leg->in.head))
        recast_for_grpc(&answer.head, refusal);
    /* git prints the body of an error only if it is said to be plain text. */
    if (git_request_of(&leg->in.head) != GIT_OTHER)
        (void)!head_set(&answer.head, "Content-Type", SLICE("text/plain"));
    send_answer(leg, &answer, refusal->reason);
    return status;
}

void answer_refuse_as(struct leg *leg, const struct refusal *refusal, const char *content_type,
                      struct buf *body)
{
    struct message answer = {0};
    compose(&answer, refusal);
    buf_free(&answer.body);
    buf_move(&answer.body, body);
    answer.head.status = 200;
    answer.head.length = buf_len(&answer.body);
    (void)!head_set(&answer.head, "Content-Type", slice_of(content_type));
    send_answer(leg, &answer, refusal->reason);
}

void answer_write(struct buf *out, const struct refusal *refusal)
{
    struct message answer = {0};
    compose(&answer, refusal);
    h1_write_head(out, &answer.head, true);
    buf_add(out, buf_slice(&answer.body));
    message_free(&answer);
}
