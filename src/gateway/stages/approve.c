/* The stages that hold a request until a person has approved it, and use that approval once. */
#include "gateway/stages/stages.h"

#include "gateway/session/session.h"
#include "http/path_secrets.h"
#include "policy/judge/override.h"

#include <sodium.h>

/* What an approval is of: the digest that binds it, and the masked text that the approver reads. */
struct approval_request {
    unsigned char digest[IPC_DIGEST_SIZE];
    struct buf host, target, operation, name;
    struct buf preview; /* the header fields, a blank line and the body */
    bool is_cut;        /* more will be sent than the preview shows */
};

static void digest_add(crypto_generichash_state *state, struct slice part)
{
    const uint64_t length = part.len;
    crypto_generichash_update(state, (const unsigned char *)&length, sizeof length);
    if (part.len > 0)
        crypto_generichash_update(state, (const unsigned char *)part.ptr, part.len);
}

/* The scope of an AWS signature is the sandbox's choice, and reaches the origin. */
static void digest_signature(crypto_generichash_state *state, const struct exchange *exchange)
{
    const struct credential *credential = exchange_credential(exchange);
    struct sigv4_plan plan = {0};
    if (credential != NULL && credential->aws.id.len > 0)
        (void)sigv4_read(exchange_request(exchange), &plan);
    digest_add(state, slice_of(plan.region));
    digest_add(state, slice_of(plan.service));
}

/* HEAD is as the origin gets it, but for the credential. The body counts as it will be sent. */
static void take_digest(struct approval_request *approval, const struct exchange *exchange,
                        const struct head *head, struct slice cause)
{
    const struct inspection_summary *inspected = &exchange->inspected;
    const struct slice parts[] = {
        SLICE("vaultproxy approval 1"),
        cause,
        slice_of(exchange->verdict.credential),
        slice_of(exchange->kind == EXCHANGE_WEBSOCKET ? "websocket" : "request"),
        head->method,
        head->scheme,
        head->authority,
        head->target,
        slice_of(inspected->has_subject ? "subject" : "body"),
        inspected->has_subject ? inspected->subject : buf_slice(&exchange->up.ready),
    };
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof approval->digest);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        digest_add(&state, parts[i]);
    digest_signature(&state, exchange);
    for (size_t i = 0; i < head->count; i++) {
        /* The key is new in each handshake, and an approved WebSocket can carry anything anyway. */
        bool is_nonce = exchange->kind == EXCHANGE_WEBSOCKET &&
                        slice_is_nocase(head->fields[i].name, "sec-websocket-key");
        digest_add(&state, head->fields[i].name);
        digest_add(&state, is_nonce ? SLICE("") : head->fields[i].value);
    }
    crypto_generichash_final(&state, approval->digest, sizeof approval->digest);
}

static void write_preview(struct approval_request *approval, const struct head *head,
                          struct slice body)
{
    for (size_t i = 0; i < head->count; i++) {
        const struct field *field = &head->fields[i];
        buf_printf(&approval->preview, "%.*s: ", SLICE_ARG(field->name));
        if (rewrite_is_auth_field(field->name))
            buf_printf(&approval->preview, "*** (%zu bytes)\n", field->value.len);
        else
            buf_printf(&approval->preview, "%.*s\n", SLICE_ARG(field->value));
    }
    buf_add_byte(&approval->preview, '\n');
    buf_add(&approval->preview, body);
}

/* A masked field changes no action but can carry a document. */
static bool may_hide_data(const struct head *head)
{
    for (size_t i = 0; i < head->count; i++) {
        if (rewrite_is_auth_field(head->fields[i].name))
            return true;
    }
    return false;
}

/* Whether more will leave than a preview of any length would show. */
static bool has_unseen_part(const struct exchange *exchange, const struct head *head)
{
    const struct inspection_summary *inspected = &exchange->inspected;
    return (inspected->has_subject && inspected->subject_omits_data) ||
           exchange->kind != EXCHANGE_REQUEST || (head->has_body && !exchange->up.drained) ||
           ((exchange->verdict.ask & ASK_BY_LABEL) != 0 && may_hide_data(head));
}

static bool mask(struct approval_request *approval, const struct exchange *exchange)
{
    struct buf *texts[] = {&approval->host, &approval->target, &approval->operation,
                           &approval->name, &approval->preview};
    const struct session *session = exchange->session;
    struct secrets *watched = NULL;
    bool ok = watchlist_secrets(session->watchlist, session->keyring, &watched);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (watched != NULL)
            (void)secrets_mask(watched, texts[i]);
        ok &= !texts[i]->failed;
    }
    secrets_release(watched);
    return ok;
}

/* Nothing of a tunnel's CONNECT reaches the origin, so only its place is approved. */
static bool head_to_approve(struct exchange *exchange, struct head *head)
{
    char authority[ENDPOINT_TEXT_SIZE];
    if (exchange->kind != EXCHANGE_PASSTHROUGH)
        return exchange_rewrite(exchange, NULL, head);
    endpoint_authority(&exchange->to, authority);
    head->method = SLICE("CONNECT");
    head->scheme = slice_of(endpoint_scheme(&exchange->to));
    return arena_copy(&head->arena, slice_of(authority), &head->authority);
}

/*
 * BODY is the decoded body, or an inspector's subject. CAUSE says why a person is asked, and is
 * part of what they approve. The session must be loaded. Fails when memory has run out.
 */
static bool approval_request_fill(struct approval_request *approval, struct exchange *exchange,
                                  struct slice body, struct slice cause)
{
    struct head head = {0};
    approval->preview.secret = true;
    bool ok = head_to_approve(exchange, &head);
    if (ok) {
        take_digest(approval, exchange, &head, cause);
        buf_add_text(&approval->host, exchange->to.host.name);
        buf_add(&approval->target, head.target);
        buf_add(&approval->operation, exchange->inspected.operation);
        buf_add(&approval->name, exchange->inspected.name);
        write_preview(approval, &head, body);
        approval->is_cut = has_unseen_part(exchange, &head);
    }
    head_free(&head);
    /* The text is masked before it is cut, so that the cut leaves no start of a secret. */
    ok = ok && mask(approval, exchange);
    size_t size = buf_len(&approval->preview);
    approval->is_cut |= size > IPC_LARGEST_PREVIEW;
    buf_truncate(&approval->preview, size_min(size, IPC_LARGEST_PREVIEW));
    return ok;
}

static void approval_request_free(struct approval_request *approval)
{
    buf_free(&approval->host);
    buf_free(&approval->target);
    buf_free(&approval->operation);
    buf_free(&approval->name);
    buf_free(&approval->preview);
}

static bool may_remember(const struct exchange *exchange, unsigned causes)
{
    const struct verdict *verdict = &exchange->verdict;
    bool may = (causes & (ASK_BY_GLOBAL | ASK_BY_LABEL | ASK_BY_UNLISTED)) == 0 &&
               verdict->rules[0]->remember;
    for (size_t i = 1; i < verdict->rule_count; i++)
        may &= verdict->rules[i]->remember ||
               (verdict->rules[i]->action == ACTION_ALLOW && !exchange->inspected.ask);
    return may && verdict->override == NULL;
}

static void describe_causes(const struct exchange *exchange, unsigned causes, struct buf *out)
{
    static const struct {
        unsigned cause;
        const char *words;
    } known[] = {
        {ASK_BY_GLOBAL, "global.ask"},
        {ASK_BY_RULE, "the rule asks"},
        {ASK_BY_AUTO, "the rule asks for what is not a read"},
        {ASK_BY_UNLISTED, "no rule names this host"},
        {ASK_BY_LABEL, "the rule does not accept every label that the session holds:"},
    };
    const struct labels *held = &exchange->session->held.labels;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if ((causes & known[i].cause) != 0)
            buf_printf(out, "%s%s", buf_len(out) > 0 ? "; " : "", known[i].words);
    }
    for (size_t i = 0; (causes & ASK_BY_LABEL) != 0 && i < held->count; i++)
        buf_printf(out, " %s", held->names[i]);
    if (exchange->kind == EXCHANGE_PASSTHROUGH)
        buf_add_text(out,
                     "; this opens one connection, which can carry anything both ways, unread");
}

static bool on_decision(struct exchange *exchange, const struct ipc_message *answer)
{
    exchange_progress(exchange);
    if (!exchange_accept(exchange, answer_reason(answer, IPC_APPROVAL)))
        return false;
    (void)!slice_to_text(answer->approval.id, exchange->approval.id, sizeof exchange->approval.id);
    exchange->approval.needs_use = answer->approval.remembered == 0;
    if (answer->approval.reason != REASON_HOST_NOT_ALLOWED)
        return exchange_accept(exchange, (enum reason)answer->approval.reason);
    /* This is the refusal that a profile without `unlisted: ask` gives, and that names no rule. */
    exchange->verdict.rule = NULL;
    (void)exchange_refuse(exchange, REASON_HOST_NOT_ALLOWED, "nobody is there to ask");
    return false;
}

/* Nothing is known of an unlisted host, so whatever could make it do more than answer counts. */
static bool is_read(const struct exchange *exchange, unsigned causes)
{
    const struct head *request = exchange_request(exchange);
    if ((causes & ASK_BY_UNLISTED) == 0)
        return exchange_only_reads(exchange);
    return http_method_is_safe(request->method) && !request->has_body &&
           exchange->kind == EXCHANGE_REQUEST && overrides_in_head(request) == 0;
}

static bool on_host_answer(struct exchange *exchange, const struct ipc_message *answer)
{
    bool is_open =
        answer->type == IPC_APPROVAL && answer->approval.reason == REASON_APPROVAL_PENDING;
    return !is_open && on_decision(exchange, answer);
}

/* A request that a standing answer covers goes on as under a rule, and its body is not held. */
static enum step ask_about_host(struct exchange *exchange, unsigned causes)
{
    const struct ipc_ask_host ask = {.session = slice_of(exchange->session->id),
                                     .scheme = slice_of(endpoint_scheme(&exchange->to)),
                                     .host = slice_of(exchange->to.host.name),
                                     .port = exchange->to.port,
                                     .is_read = is_read(exchange, causes)};
    return exchange_ask(exchange, &exchange->approval.host,
                        (struct ipc_message){.type = IPC_ASK_HOST, .ask_host = ask},
                        on_host_answer);
}

/* A secret in the path is not stored or shown, so the approver is told that a part is missing. */
static bool mask_target(struct approval_request *approval, const struct exchange *exchange)
{
    struct buf masked = {0};
    if (path_mask_secrets(&masked, slice_of(exchange->to.host.name),
                          buf_slice(&approval->target))) {
        buf_free(&approval->target);
        approval->target = masked;
        approval->is_cut = true;
    }
    return !approval->target.failed;
}

static bool ask_keeper(struct exchange *exchange, unsigned causes, struct slice body)
{
    struct approval_request approval = {0};
    struct buf words = {0};
    describe_causes(exchange, causes, &words);
    bool ok = approval_request_fill(&approval, exchange, body, buf_slice(&words)) &&
              mask_target(&approval, exchange);
    const struct head *request = exchange_request(exchange);
    struct ipc_ask_approval ask = {
        .session = slice_of(exchange->session->id),
        .request_id = slice_of(exchange->id),
        .digest = slice_make(approval.digest, sizeof approval.digest),
        .rule = slice_of(exchange->verdict.rule),
        .credential = slice_of(exchange->verdict.credential),
        .method = request->method,
        .scheme = slice_of(endpoint_scheme(&exchange->to)),
        .host = buf_slice(&approval.host),
        .port = exchange->to.port,
        .target = buf_slice(&approval.target),
        .operation = buf_slice(&approval.operation),
        .name = buf_slice(&approval.name),
        .cause = buf_slice(&words),
        .preview = buf_slice(&approval.preview),
        .body_size = exchange->up.drained ? exchange->up.seen_total : request->length,
        .is_cut = approval.is_cut,
        .is_read = is_read(exchange, causes),
        .may_remember = may_remember(exchange, causes),
        .by_auto = causes == ASK_BY_AUTO,
        .by_unlisted = (causes & ASK_BY_UNLISTED) != 0,
        /* A name with a secret masked in it could stand for several hosts. */
        .is_for_host = causes == ASK_BY_UNLISTED &&
                       slice_is(buf_slice(&approval.host), exchange->to.host.name),
    };
    if (ok)
        (void)exchange_ask(exchange, &exchange->approval.decision,
                           (struct ipc_message){.type = IPC_ASK_APPROVAL, .ask_approval = ask},
                           on_decision);
    approval_request_free(&approval);
    buf_free(&words);
    return ok;
}

enum step stage_approve(struct exchange *exchange)
{
    unsigned causes = exchange_asks(exchange, &exchange->verdict);
    if (exchange->approval.host == CALL_WAITING || exchange->approval.decision == CALL_WAITING)
        return STEP_WAIT;
    if ((causes & ASK_BY_UNLISTED) != 0 && exchange->approval.host == CALL_UNSENT)
        return ask_about_host(exchange, causes);
    if (causes == ASK_BY_UNLISTED && exchange->approval.host == CALL_GRANTED)
        causes = 0;
    exchange->approval.is_settled = causes == 0 || exchange->approval.decision == CALL_GRANTED;
    if (exchange->approval.is_settled)
        return STEP_NEXT;

    const struct inspection_summary *inspected = &exchange->inspected;
    exchange->rewrite.for_approval = true;
    enum step step = stage_load_session(exchange);
    if (step == STEP_NEXT && !inspected->has_subject)
        step = exchange_hold_readable(exchange);
    if (step == STEP_NEXT && exchange->verdict.tests_fields)
        step = exchange_confirm_verdict(exchange);
    /* A reload may yet take away the reason to ask. */
    exchange->approval.is_settled = exchange->rewrite.for_approval = step == STEP_NEXT;
    if (step != STEP_NEXT)
        return step;
    struct slice body =
        inspected->has_subject ? inspected->subject : buf_slice(&exchange->up.ready);
    exchange->approval.waited = true;
    if (!ask_keeper(exchange, causes, body))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    /* The keeper times the wait for an approval. */
    if (!exchange->in_grace)
        deadline_clear(&exchange->deadline);
    return STEP_WAIT;
}

/* This runs as late as it can, so that an origin that is down does not use the approval up. */
enum step stage_use_approval(struct exchange *exchange)
{
    if (!exchange->approval.needs_use || exchange->approval.use == CALL_GRANTED)
        return STEP_NEXT;
    if (exchange->approval.use != CALL_UNSENT)
        return STEP_WAIT;
    enum step step = stage_check_credential(exchange);
    if (step != STEP_NEXT)
        return step;
    /* A client that has left will try again, and should find the approval unused. */
    if (exchange->client_leg->peer_quit)
        return exchange_refuse(exchange, REASON_CLIENT_CLOSED, NULL);
    struct ipc_message ask = {
        .type = IPC_USE_APPROVAL,
        .ask = {slice_of(exchange->session->id), slice_of(exchange->approval.id)}};
    return exchange_ask(exchange, &exchange->approval.use, ask, NULL);
}
