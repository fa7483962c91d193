#include "gateway/exchange/record.h"

#include "base/encode.h"
#include "gateway/exchange/answer.h"
#include "gateway/exchange/usage.h"
#include "gateway/session/session.h"
#include "http/path_secrets.h"
#include "http/trace.h"
#include "ipc/channel.h"

/* This is more than the log keeps of a method, an operation or a name, and fits the channel. */
#define LONGEST_WORD 4096
#define LONGEST_DROPPED_NAME 64

/* A record points into these copies of what a sandbox wrote, in which secrets are masked. */
struct masked {
    struct buf method, host, path, operation, name, labels, redacted, dropped, model, message;
    struct buf short_path, short_name; /* without the secrets that their shapes give away */
    char detector[160];
};

void record_new_id(struct worker *worker, char id[REQUEST_ID_SIZE])
{
    /* An id is random, so that it reveals no other session's traffic. Batches spare calls. */
    const size_t length = REQUEST_ID_SIZE - 1;
    if (worker->id_stock_left < length) {
        random_hex(worker->id_stock, sizeof worker->id_stock);
        worker->id_stock_left = sizeof worker->id_stock - 1;
    }
    worker->id_stock_left -= length;
    memcpy(id, &worker->id_stock[worker->id_stock_left], length);
    id[length] = '\0';
}

static struct slice mask(const struct secrets *secrets, struct buf *copy, struct slice text)
{
    if (secrets == NULL || !secrets_occur(secrets, text))
        return text;
    buf_add(copy, text);
    (void)secrets_mask(secrets, copy);
    return buf_slice(copy);
}

static void describe_session(struct ipc_record *record, const struct session *session)
{
    if (session == NULL)
        return;
    record->session = slice_of(session->id);
    record->owner = slice_of(session->owner);
    record->pod = slice_of(session->pod);
    record->tags = session->tags;
    if (session->scope.profile != NULL)
        record->profile = slice_of(session->scope.profile->name);
}

static void describe_client(struct ipc_record *record, struct client *client)
{
    if (client->peer_text[0] == '\0' &&
        (client->peer.family == AF_INET || client->peer.family == AF_INET6)) {
        struct address plain = address_unmap(client->peer);
        address_format(&plain, client->peer_text);
    }
    record->client = slice_of(client->peer_text);
}

static void describe_endpoint(struct ipc_record *record, const struct endpoint *to)
{
    record->scheme = slice_of(endpoint_scheme(to));
    record->host = slice_of(to->host.name);
    record->port = to->port;
}

/* Whether TEXT, the request's host or path, holds something that must not be logged. */
static bool would_leak(const struct exchange *exchange, enum scan_place place, struct slice text)
{
    struct session *session = exchange->session;
    if (text.len == 0 || session == NULL)
        return false;
    if (exchange->scan != NULL && scan_finding(exchange->scan) == NULL &&
        !watchlist_admits_guard(session->watchlist, &exchange->to))
        return false;
    /*
     * Search again: a refusal may precede the scan, which also skips exempt values and stops at its
     * first finding.
     */
    return watchlist_finds(session->watchlist, exchange->worker, session->keyring, place, text);
}

/* A host or a path that holds a match is left out whole, since that may be in any encoding. */
static void describe_findings(struct ipc_record *record, const struct exchange *exchange,
                              struct masked *masked)
{
    const char *place = NULL;
    const struct labels *labels =
        exchange->session != NULL ? &exchange->session->held.labels : NULL;
    for (size_t i = 0; labels != NULL && i < labels->count; i++)
        ipc_list_add(&masked->labels, slice_of(labels->names[i]));
    record->labels = buf_slice(&masked->labels);
    if (exchange_describe_finding(exchange, masked->detector, sizeof masked->detector, &place)) {
        record->detector = slice_of(masked->detector);
        record->place = slice_of(place);
    }
    if (would_leak(exchange, SCAN_IN_HOST, record->host))
        record->host = SLICE("***");
    if (would_leak(exchange, SCAN_IN_PATH, record->path))
        record->path = SLICE("/***");
}

/* What was masked in a request that is then refused has gone nowhere, so it is not recorded. */
static void describe_redactions(struct ipc_record *record, const struct exchange *exchange,
                                struct masked *masked)
{
    const struct redactions *made = &exchange->redaction.made;
    if (!exchange->sent && exchange->reason != REASON_NONE)
        return;
    for (struct slice rest = buf_slice(&made->names); rest.len > 0;)
        ipc_list_add(&masked->redacted, slice_cut(&rest, '\0'));
    record->redacted = buf_slice(&masked->redacted);
    record->redactions = made->count;
}

/* A word may come from far into a body, where the request's own scan has not yet been. */
static struct slice mask_word(const struct exchange *exchange, struct buf *copy, struct slice word)
{
    const struct session *session = exchange->session;
    if (word.len == 0)
        return word;
    if (watchlist_finds(session->watchlist, exchange->worker, session->keyring, SCAN_IN_PATH, word))
        return SLICE("***");
    return mask(exchange->secrets, copy, word);
}

/*
 * The scanner has not seen what was dropped. A name is searched as a field's name would be, without
 * regard to case, and a long one is left out whole.
 */
static void describe_dropped(struct ipc_record *record, struct exchange *exchange,
                             struct masked *masked)
{
    const struct head *names = &exchange->rewrite.dropped;
    const struct session *session = exchange->session;
    if (!exchange->sent || exchange->kind == EXCHANGE_PASSTHROUGH)
        return;
    rewrite_note_request(&exchange->rewrite, exchange_request(exchange));
    for (size_t i = 0; i < names->count; i++) {
        struct slice name = names->fields[i].name;
        struct buf copy = {0};
        struct buf lower = {0};
        if (name.len > LONGEST_DROPPED_NAME)
            name = SLICE("***");
        else if (!rewrite_is_auth_field(name) && !rewrite_is_auth_key(name))
            name = watchlist_finds(session->watchlist, exchange->worker, session->keyring,
                                   SCAN_IN_HOST, name)
                       ? SLICE("***")
                       : mask_word(exchange, &copy, name);
        for (size_t at = 0; at < name.len; at++)
            buf_add_byte(&lower, (uint8_t)ascii_lower(name.ptr[at]));
        ipc_list_add(&masked->dropped, buf_slice(&lower));
        buf_free(&copy);
        buf_free(&lower);
    }
    record->dropped = buf_slice(&masked->dropped);
}

/* A secret may be 32 hexadecimal digits too. */
static void describe_trace(struct ipc_record *record, const struct exchange *exchange)
{
    struct slice id =
        exchange->knows_secrets ? head_trace_id(exchange_request(exchange)) : SLICE("");
    struct buf copy = {0};
    if (id.len > 0 && slice_equal(mask_word(exchange, &copy, id), id))
        record->trace_id = id;
    buf_free(&copy);
}

/* A detail quotes nothing of a request. That of a database's refusal quotes the server's reply. */
static void describe_refusal(struct ipc_record *record, const struct exchange *exchange,
                             struct masked *masked)
{
    if (exchange->reason == REASON_NONE)
        return;
    struct refusal refusal = {.reason = exchange->reason, .approval = exchange->approval.id};
    struct slice detail = slice_of(exchange->detail);
    struct buf copy = {0};
    if (exchange->reason != REASON_POSTGRES_LOGIN_FAILED &&
        (!exchange->knows_secrets || slice_equal(mask_word(exchange, &copy, detail), detail)))
        refusal.detail = exchange->detail;
    refusal_write_message(&masked->message, &refusal);
    record->message = slice_head(buf_slice(&masked->message), LONGEST_WORD);
    buf_free(&copy);
}

/* This comes last, since a secret that has been cut can no longer be found. */
static void shorten(struct ipc_record *record, const struct exchange *exchange,
                    struct masked *masked)
{
    struct slice host = slice_of(exchange->located ? exchange->to.host.name : "");
    if (path_mask_secrets(&masked->short_path, host, record->path))
        record->path = buf_slice(&masked->short_path);
    if (path_mask_secrets(&masked->short_name, SLICE(""), record->name))
        record->name = buf_slice(&masked->short_name);
    record->method = slice_head(record->method, LONGEST_WORD);
    record->operation = slice_head(record->operation, LONGEST_WORD);
    record->name = slice_head(record->name, LONGEST_WORD);
}

static struct ipc_record describe(struct exchange *exchange, struct masked *masked)
{
    const struct head *request = exchange_request(exchange);
    struct ipc_record record = {
        .request_id = slice_of(exchange->id),
        .rule = slice_of(exchange->verdict.rule),
        .credential = slice_of(exchange->verdict.credential),
        .approval = slice_of(exchange->approval.id),
        .parameter = slice_of(exchange->verdict.parameter),
        .websocket = exchange->kind == EXCHANGE_WEBSOCKET,
        .learned = exchange->verdict.learned,
        .reason = exchange->reason,
        /* A request that was cut after it was sent had been allowed. */
        .allowed =
            exchange->allowed && (exchange->sent || !reason_info(exchange->reason)->is_denial),
    };
    const char *unused = NULL;
    if (!exchange->located && exchange->client_leg->has_head)
        (void)exchange_locate(exchange, &unused);
    describe_session(&record, exchange->session);
    describe_client(&record, exchange->client);
    describe_trace(&record, exchange);
    if (exchange->located)
        describe_endpoint(&record, &exchange->to);
    record.host = mask(exchange->secrets, &masked->host, record.host);
    if (exchange->client_leg->has_head)
        record.method = mask(exchange->secrets, &masked->method, request->method);
    /* Without the session's secrets there is no telling what in a path must be masked. */
    if (exchange->knows_secrets)
        record.path = mask(exchange->secrets, &masked->path, head_path(request));
    record.operation = mask_word(exchange, &masked->operation, exchange->inspected.operation);
    record.name = mask_word(exchange, &masked->name, exchange->inspected.name);
    record.denied_requests = exchange->inspected.denied_requests;
    describe_findings(&record, exchange, masked);
    describe_redactions(&record, exchange, masked);
    shorten(&record, exchange, masked);
    return record;
}

static void masked_free(struct masked *masked)
{
    buf_free(&masked->method);
    buf_free(&masked->host);
    buf_free(&masked->path);
    buf_free(&masked->operation);
    buf_free(&masked->name);
    buf_free(&masked->labels);
    buf_free(&masked->redacted);
    buf_free(&masked->dropped);
    buf_free(&masked->message);
    buf_free(&masked->model);
    buf_free(&masked->short_path);
    buf_free(&masked->short_name);
}

void record_labels(struct exchange *exchange, struct slice labels)
{
    struct masked masked = {0};
    struct ipc_record record = describe(exchange, &masked);
    struct ipc_message ask = {.type = IPC_ADD_LABELS,
                              .add_labels = {record.session, labels, record.request_id, record.rule,
                                             record.method, record.host, record.path}};
    (void)exchange_ask(exchange, &exchange->labels_stored, ask, NULL);
    masked_free(&masked);
}

static bool only_reads(const struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    return exchange->kind == EXCHANGE_REQUEST && verdict_is_safe(&exchange->verdict, request) &&
           !request->has_body;
}

enum step stage_record_start(struct exchange *exchange)
{
    if (exchange->start_logged == CALL_GRANTED || only_reads(exchange))
        return STEP_NEXT;
    if (exchange->start_logged == CALL_UNSENT) {
        struct masked masked = {0};
        struct ipc_message ask = {.type = IPC_RECORD_START, .record = describe(exchange, &masked)};
        (void)exchange_ask(exchange, &exchange->start_logged, ask, NULL);
        masked_free(&masked);
    }
    return STEP_WAIT;
}

static enum ipc_outcome outcome_of(const struct exchange *exchange)
{
    if (!exchange->sent)
        return IPC_OUTCOME_NOT_SENT;
    if (exchange->down.whole)
        return IPC_OUTCOME_COMPLETE;
    bool heard = exchange->origin_leg != NULL && exchange->origin_leg->has_head;
    return exchange->up.whole && !heard ? IPC_OUTCOME_UNKNOWN : IPC_OUTCOME_CUT;
}

static void send_line(struct worker *worker, struct ipc_record record)
{
    channel_send(worker->channel,
                 &(struct ipc_message){.type = IPC_RECORD_REQUEST, .record = record});
}

void record_finish(struct exchange *exchange)
{
    if (!exchange->allowed && exchange->reason == REASON_NONE)
        return;
    struct masked masked = {0};
    struct ipc_record record = describe(exchange, &masked);
    describe_dropped(&record, exchange, &masked);
    describe_refusal(&record, exchange, &masked);
    record.status = exchange->status;
    record.bytes_up = exchange->up.bytes;
    record.bytes_down = exchange->down.bytes;
    record.duration_ms = (uint64_t)(clock_steady() - exchange->started);
    record.outcome = outcome_of(exchange);
    record.usage = usage_describe(exchange);
    record.added_include_usage = exchange->sent && exchange->usage.was_added;
    record.usage.model = mask_word(exchange, &masked.model, record.usage.model);
    if (exchange->session != NULL)
        log_credit_charge(exchange->session, record.operation.len + record.name.len +
                                                 record.dropped.len + record.message.len);
    /* Refusals and writes are sent at once, so that they are not lost if the gateway dies. */
    bool is_routine = exchange->reason == REASON_NONE && only_reads(exchange);
    (is_routine ? channel_send_batched : channel_send)(
        exchange->worker->channel,
        &(struct ipc_message){.type = IPC_RECORD_REQUEST, .record = record});
    masked_free(&masked);
}

void record_failed_tunnel(struct client *client, enum reason reason)
{
    char id[REQUEST_ID_SIZE];
    record_new_id(client->worker, id);
    struct ipc_record record = {
        .request_id = slice_of(id), .method = SLICE("CONNECT"), .reason = reason};
    const struct session *session = client->tunnel.session;
    describe_session(&record, session);
    describe_client(&record, client);
    describe_endpoint(&record, &client->tunnel.to);
    if (session != NULL && watchlist_finds(session->watchlist, client->worker, session->keyring,
                                           SCAN_IN_HOST, record.host))
        record.host = SLICE("***");
    send_line(client->worker, record);
}

void record_turned_away(struct worker *worker, enum reason reason, char id[REQUEST_ID_SIZE])
{
    record_new_id(worker, id);
    send_line(worker, (struct ipc_record){.request_id = slice_of(id),
                                          .reason = reason,
                                          .status = reason_info(reason)->status});
}
