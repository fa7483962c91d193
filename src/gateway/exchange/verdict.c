#include "gateway/exchange/verdict.h"

#include "gateway/exchange/github_token.h"
#include "gateway/exchange/hold.h"
#include "gateway/session/session.h"
#include "http/coding.h"

static bool add_slots(struct slots *slots, const struct credential *credential)
{
    return credential->aws.id.len > 0 ? slots_add_sigv4(slots)
                                      : slots_add(slots, &credential->fields, &credential->query);
}

/* Where the client's own authentication is dropped, so is what it put in a credential's slots. */
static bool plan_rewrite(struct rewrite *rewrite, void *context)
{
    const struct exchange *exchange = tag_check(context, EXCHANGE_TAG);
    const struct verdict *verdict = rewrite->verdict;
    const struct credential *credential = NULL;
    bool ok = true;
    rewrite->for_approval = exchange->rewrite.for_approval;
    /* stage_inject waits for the keyring, and then confirms what was judged without it. */
    if (!keyring_is_loaded(exchange->session->keyring))
        return true;
    const struct credential *own =
        verdict->credential != NULL ? keyring_find(exchange->session->keyring, verdict->credential)
                                    : NULL;
    for (size_t i = 0; ok && (credential = keyring_at(exchange->session->keyring, i)) != NULL;
         i++) {
        if (credential == own)
            ok = add_slots(&rewrite->injected, credential) &&
                 places_add_keys(&credential->places, head_path(exchange_request(exchange)),
                                 &rewrite->injected.keys);
        else if (verdict->drop_client_auth &&
                 dest_list_includes(&credential->dest_list, &exchange->to))
            ok = add_slots(&rewrite->others, credential);
    }
    return ok;
}

uint64_t exchange_keyring_revision(const struct exchange *exchange)
{
    const struct keyring *keyring = exchange->session->keyring;
    return keyring_is_loaded(keyring) ? keyring_revision(keyring) : 0;
}

static bool update_plan(struct exchange *exchange)
{
    uint64_t revision = exchange_keyring_revision(exchange);
    if (exchange->planned_revision != revision) {
        rewrite_clear_slots(&exchange->rewrite);
        if (!plan_rewrite(&exchange->rewrite, exchange))
            return false;
        exchange->planned_revision = revision;
    }
    return true;
}

enum step stage_check_names(struct exchange *exchange)
{
    struct error detail;
    if (exchange->kind == EXCHANGE_PASSTHROUGH)
        return STEP_NEXT;
    if (!update_plan(exchange))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    return rewrite_check(&exchange->rewrite, exchange_request(exchange), &detail)
               ? STEP_NEXT
               : exchange_refuse(exchange, REASON_RESERVED_NAME, detail.text);
}

bool exchange_rewrite(struct exchange *exchange, const struct credential *credential,
                      struct head *head)
{
    return update_plan(exchange) &&
           rewrite_request(&exchange->rewrite, exchange_request(exchange), &exchange->to,
                           credential != NULL
                               ? &(struct injection){&credential->fields, &credential->query}
                               : NULL,
                           head) &&
           (credential == NULL || github_token_adapt(&exchange->to, head));
}

static bool has_left(const struct exchange *exchange)
{
    return exchange->sent && exchange->kind == EXCHANGE_REQUEST && exchange->up.whole;
}

/* Labels that came after the last of the request had left can have put nothing into it. */
static struct labels labels_that_bind(const struct exchange *exchange)
{
    struct labels labels = exchange->session->held.labels;
    if (has_left(exchange))
        labels.count = exchange->judged.labels;
    return labels;
}

/* EARLIER and BODY are as in struct request_facts. */
static struct verdict ask_policy(struct exchange *exchange, const struct verdict *earlier,
                                 const struct slice *body)
{
    const struct head *request = exchange_request(exchange);
    const struct config *config = exchange->worker->settings->config;
    const struct scope *scope = &exchange->session->scope;
    const struct request_facts facts = {.to = &exchange->to,
                                        .method = request->method,
                                        .path = head_path(request),
                                        .websocket = exchange->kind == EXCHANGE_WEBSOCKET,
                                        .token_endpoints = &exchange->worker->token_endpoints,
                                        .owner = slice_of(exchange->session->owner),
                                        .labels = labels_that_bind(exchange),
                                        .referral = exchange->follow.referral,
                                        .repository = exchange->follow.repository,
                                        .head = request,
                                        .body = body,
                                        .body_overrides = exchange->overrides.methods,
                                        .plan_rewrite = plan_rewrite,
                                        .context = exchange,
                                        .earlier = earlier};
    exchange->judged.labels = facts.labels.count;
    if (earlier == NULL)
        exchange->judged.revision = exchange_keyring_revision(exchange);
    return exchange->kind == EXCHANGE_PASSTHROUGH ? policy_judge_passthrough(config, scope, &facts)
                                                  : policy_judge(config, scope, &facts);
}

enum step exchange_judge(struct exchange *exchange, struct verdict *verdict)
{
    if (!session_load(exchange->session))
        return STEP_WAIT;
    *verdict = ask_policy(exchange, NULL, NULL);
    if (!verdict->needs_body)
        return STEP_NEXT;
    enum step step = exchange_hold_readable(exchange);
    const struct slice body = buf_slice(&exchange->up.ready);
    if (step == STEP_NEXT)
        *verdict = ask_policy(exchange, NULL, &body);
    return step;
}

enum step exchange_refuse_verdict(struct exchange *exchange, const struct verdict *verdict)
{
    const struct label_note *note =
        verdict->label != NULL ? held_labels_find(&exchange->session->held, verdict->label) : NULL;
    struct error detail;
    /* The name is copied, since a global rule's is freed with the settings at the next reload. */
    exchange->verdict.rule =
        verdict->rule != NULL ? arena_must_text(&exchange->arena, slice_of(verdict->rule)) : NULL;
    exchange->verdict.forensics |= verdict->forensics;
    exchange->verdict.parameter = verdict->parameter;
    if (!exchange->sent)
        exchange->verdict.credential = NULL;
    if (note == NULL)
        return exchange_refuse(exchange, verdict->reason, verdict->detail);
    error_format(&detail, "label '%s': %s%s%s", verdict->label, note->origin,
                 verdict->detail[0] != '\0' ? "; " : "", verdict->detail);
    return exchange_refuse(exchange, verdict->reason, detail.text);
}

void exchange_take_verdict(struct exchange *exchange, const struct verdict *verdict)
{
    exchange->verdict = *verdict;
    exchange->allowed = true;
    if (verdict->override != NULL) {
        exchange->inspected.operation = SLICE("method override");
        exchange->inspected.name = slice_of(verdict->override);
    }
}

enum step exchange_confirm_verdict(struct exchange *exchange)
{
    struct verdict verdict = {0};
    enum step step = exchange_judge(exchange, &verdict);
    if (step != STEP_NEXT || verdicts_agree(&exchange->verdict, &verdict))
        return step;
    return verdict.reason != REASON_NONE
               ? exchange_refuse_verdict(exchange, &verdict)
               : exchange_refuse(exchange, REASON_AMBIGUOUS_REQUEST,
                                 "as it would be sent, another rule would judge it");
}

enum reason exchange_judge_message(struct exchange *exchange, struct slice message)
{
    struct verdict verdict = ask_policy(exchange, NULL, &message);
    if (verdict.reason != REASON_NONE)
        (void)exchange_refuse_verdict(exchange, &verdict);
    else if (!verdicts_agree(&exchange->verdict, &verdict))
        (void)exchange_refuse(exchange, REASON_AMBIGUOUS_REQUEST,
                              "another rule than the WebSocket's would judge this message");
    else if (exchange_asks(exchange, &verdict) != 0)
        (void)exchange_refuse(exchange, REASON_WEBSOCKET_NOT_ALLOWED,
                              "this message needs approval; send it as a request");
    return exchange->reason;
}

static enum reason judge_late_override(struct exchange *exchange)
{
    struct verdict verdict = ask_policy(exchange, NULL, NULL);
    bool is_covered = verdict.reason == REASON_NONE && verdict.ask == exchange->verdict.ask;
    for (size_t i = 0; is_covered && verdict.override != NULL && i < verdict.rule_count; i++)
        is_covered = rule_subsumes(exchange->verdict.rules[i], verdict.override_rules[i]);
    if (is_covered)
        exchange_take_verdict(exchange, &verdict);
    else if (verdict.reason != REASON_NONE && !verdict.needs_body)
        (void)exchange_refuse_verdict(exchange, &verdict);
    else
        (void)exchange_refuse(exchange, REASON_AMBIGUOUS_REQUEST,
                              "the method override in its body needs a stricter rule, and came too "
                              "late for that; send it with the method that it means");
    return exchange->reason;
}

enum reason exchange_read_overrides(struct exchange *exchange, struct slice bytes)
{
    const struct head *request = exchange_request(exchange);
    uint64_t before = exchange->overrides.methods;
    if (exchange->overrides.reader == NULL)
        return REASON_NONE;
    /* HTTP/2 may say that the body has ended only after the origin has had all of its length. */
    form_read(exchange->overrides.reader, bytes,
              exchange->client_leg->ended ||
                  (request->has_length && exchange->up.seen_total == request->length));
    return exchange->allowed && exchange->overrides.methods != before
               ? judge_late_override(exchange)
               : REASON_NONE;
}

enum step exchange_inspect(struct exchange *exchange,
                           enum step (*judge_head)(struct exchange *, const struct head *))
{
    struct head head = {0};
    enum step step = exchange_rewrite(exchange, NULL, &head)
                         ? judge_head(exchange, &head)
                         : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    head_free(&head);
    return step;
}

enum step exchange_take_inspection(struct exchange *exchange, const struct inspection *inspection)
{
    exchange->verdict.parameter = inspection->parameter;
    if (inspection->reason != REASON_NONE)
        return exchange_refuse(exchange, inspection->reason, inspection->detail);
    exchange->inspected.ask |= inspection->ask;
    if (inspection->risk > exchange->inspected.risk)
        exchange->inspected.risk = inspection->risk;
    return STEP_NEXT;
}

bool exchange_only_reads(const struct exchange *exchange)
{
    return request_only_reads(&exchange->verdict, exchange_request(exchange),
                              exchange->inspected.risk);
}

unsigned exchange_asks(const struct exchange *exchange, const struct verdict *verdict)
{
    unsigned causes = verdict->ask | (exchange->inspected.ask ? ASK_BY_RULE : 0);
    return exchange_only_reads(exchange) ? causes & ~(unsigned)ASK_BY_AUTO : causes;
}

/*
 * A new reason to ask for approval is taken up if there is still time. Otherwise it stops a request
 * that has yet to leave.
 */
static enum reason weigh_new_asks(struct exchange *exchange, const struct verdict *verdict,
                                  bool has_new_label)
{
    unsigned before = exchange_asks(exchange, &exchange->verdict);
    unsigned fresh = exchange_asks(exchange, verdict) &
                     ~(has_new_label ? before & ~(unsigned)ASK_BY_LABEL : before);
    if (!exchange->approval.is_settled)
        exchange->verdict.ask = verdict->ask;
    if (fresh == 0 || !exchange->approval.is_settled || has_left(exchange))
        return REASON_NONE;
    if (exchange->approval.waited)
        return REASON_APPROVAL_VOID;
    return (fresh & ASK_BY_LABEL) != 0 ? REASON_FLOW_NOT_ALLOWED : REASON_GLOBAL_DENY;
}

enum reason exchange_judge_again(struct exchange *exchange)
{
    if (!exchange->allowed)
        return REASON_NONE;
    size_t labels_before = exchange->judged.labels;
    struct verdict verdict = ask_policy(exchange, &exchange->verdict, NULL);
    if (verdict.reason == REASON_NONE)
        verdict.reason =
            weigh_new_asks(exchange, &verdict, exchange->judged.labels > labels_before);
    /* A path that has just become a token endpoint must not get the credential after all. */
    if (verdict.reason == REASON_NONE && verdict.credential != exchange->verdict.credential)
        verdict.reason = REASON_TOKEN_ENDPOINT;
    if (verdict.reason != REASON_NONE)
        (void)exchange_refuse_verdict(exchange, &verdict);
    return verdict.reason;
}
