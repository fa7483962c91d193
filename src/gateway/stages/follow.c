/* The stages that note where a reply sends a session, and recognise a request which follows. */
#include "gateway/stages/stages.h"

#include "base/json.h"
#include "gateway/core/locations.h"
#include "gateway/session/session.h"
#include "http/coding.h"
#include "policy/judge/github.h"

#include <stdlib.h>

#define LARGEST_BATCH ((size_t)1 << 20)

/* Appends TEXT without its fragment, and escapes what cannot stand in a request line. */
static void add_target(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.len && slice_at(text, i) != '#'; i++) {
        uint8_t c = slice_at(text, i);
        if (c <= ' ' || c > '~')
            buf_printf(out, "%%%02X", c);
        else
            buf_add_byte(out, c);
    }
}

/* Resolves URL against the exchange's request. */
static bool resolve(const struct exchange *exchange, struct slice url, struct endpoint *to,
                    struct buf *target)
{
    struct slice base = head_path(exchange_request(exchange));
    struct slice authority = SLICE("");
    bool plain = exchange->to.plain;
    *to = exchange->to;
    if (slice_take_prefix(&url, "//")) {
        authority = slice_head(url, slice_find_any(url, "/?"));
        url = slice_skip(url, authority.len);
    } else if (slice_find(url, ':') < slice_find_any(url, "/?") &&
               !url_split(url, &plain, &authority, &url)) {
        return false;
    }
    if (authority.len > 0)
        base = SLICE("/");
    while (!slice_starts(url, "?") && base.len > 0 && !slice_ends(base, "/"))
        base.len--;
    if (!slice_starts(url, "/"))
        buf_add(target, base);
    add_target(target, url);
    return !target->failed && (authority.len == 0 || endpoint_parse(authority, plain, to));
}

/* FIELDS is NULL for a redirect, and otherwise has those that an LFS batch gave with the URL. */
static void note_target(const struct exchange *exchange, enum location_kind kind, struct slice url,
                        const struct buf *fields)
{
    const struct verdict *verdict = &exchange->verdict;
    struct referral referral = {.was_unlabelled = verdict->followed
                                                      ? exchange->follow.referral.was_unlabelled
                                                      : exchange->judged.labels == 0};
    struct endpoint to;
    struct buf target = {0};
    bool is_resolved = resolve(exchange, url, &to, &target);
    for (size_t i = 0; is_resolved && i < verdict->rule_count; i++) {
        const struct rule *rule = verdict->rules[i];
        if (redirects_list(&rule->redirects, &to) &&
            (fields == NULL || rule->redirects.lfs != LFS_NONE)) {
            referral.scopes |= 1U << i;
            referral.rules[i] = rule->number;
        }
    }
    if (referral.scopes != 0)
        locations_put(&(struct location_key){exchange->session->id, kind, &to, buf_slice(&target)},
                      &(struct location){referral, buf_slice(&target),
                                         fields != NULL ? buf_slice(fields) : SLICE("")});
    else if (is_resolved && fields == NULL && slice_has(buf_slice(&target), '?'))
        locations_put(&(struct location_key){exchange->session->id, LOCATION_UNLISTED, &to,
                                             buf_slice(&target)},
                      &(struct location){0});
    buf_free(&target);
}

/* Learns a repository's number from URL, if that is the request's own path by number. */
static void note_repository(const struct exchange *exchange, struct slice url)
{
    struct slice path = head_path(exchange_request(exchange));
    struct slice name = exchange->follow.repository;
    struct endpoint to;
    struct buf target = {0};
    if (name.len == 0 && resolve(exchange, url, &to, &target) &&
        endpoint_equal(&to, &exchange->to)) {
        struct slice rest = buf_slice(&target);
        struct slice linked = slice_cut(&rest, '?');
        name = github_name_prefix(path, linked);
        path = linked;
    }
    if (name.len > 0)
        locations_put(&(struct location_key){exchange->session->id, LOCATION_REPOSITORY,
                                             &exchange->to, github_id_prefix(path)},
                      &(struct location){.text = name});
    buf_free(&target);
}

void exchange_note_locations(const struct exchange *exchange, const struct head *reply)
{
    bool redirects =
        reply->status / 100 == 3 && reply->status != 304 && head_count(reply, "location") == 1;
    /* Only the first link counts, since the request's query is echoed after its path. */
    struct slice link = head_value(reply, "link");
    if (redirects)
        note_target(exchange, LOCATION_READ, head_value(reply, "location"), NULL);
    if (exchange->verdict.rules[0]->github_aliases && reply->status == 200 &&
        slice_take_prefix(&link, "<"))
        note_repository(exchange, slice_cut(&link, '>'));
}

static void note_action(const struct exchange *exchange, enum location_kind kind, json_t *action)
{
    json_t *header = json_object_get(action, "header");
    struct buf fields = {0};
    for (void *at = json_object_iter(header); at != NULL; at = json_object_iter_next(header, at)) {
        const char *value = json_string_value(json_object_iter_value(at));
        if (value != NULL)
            buf_printf(&fields, "%s:%s\n", json_object_iter_key(at), value);
    }
    if (json_text(action, "href") != NULL && !fields.failed)
        note_target(exchange, kind, slice_of(json_text(action, "href")), &fields);
    buf_free(&fields);
}

static void note_batch(const struct exchange *exchange, struct slice body)
{
    struct error ignored;
    json_t *batch = json_read(body, &ignored);
    const json_t *objects = json_object_get(batch, "objects");
    for (size_t i = 0; i < json_array_size(objects); i++) {
        const json_t *actions = json_object_get(json_array_get(objects, i), "actions");
        note_action(exchange, LOCATION_READ, json_object_get(actions, "download"));
        note_action(exchange, LOCATION_UPLOAD, json_object_get(actions, "upload"));
        note_action(exchange, LOCATION_UPLOAD, json_object_get(actions, "verify"));
    }
    json_decref(batch);
}

/* Holds an LFS batch back until its URLs are known, since the client follows them at once. */
struct batch_filter {
    struct filter filter;
    struct filter *inner; /* may be NULL */
    const struct exchange *exchange;
    struct buf held;
    bool ended;
};

static enum filter_status batch_settle(struct batch_filter *batch, enum filter_status status,
                                       struct buf *out)
{
    if (status != FILTER_OK)
        return status;
    if (batch->held.failed || buf_len(&batch->held) > LARGEST_BATCH)
        return FILTER_UNREADABLE;
    if (batch->ended && !filter_has_more(batch->inner)) {
        note_batch(batch->exchange, buf_slice(&batch->held));
        buf_move(out, &batch->held);
    }
    return out->failed ? FILTER_NO_MEMORY : FILTER_OK;
}

static enum filter_status batch_run(struct filter *filter, struct buf *in, struct buf *out)
{
    struct batch_filter *batch = (struct batch_filter *)filter;
    enum filter_status status = FILTER_OK;
    if (batch->inner != NULL)
        status = batch->inner->ops->run(batch->inner, in, &batch->held);
    else
        buf_move(&batch->held, in);
    return batch_settle(batch, status, out);
}

static enum filter_status batch_finish(struct filter *filter, struct buf *out)
{
    struct batch_filter *batch = (struct batch_filter *)filter;
    batch->ended = true;
    return batch_settle(batch,
                        batch->inner != NULL ? batch->inner->ops->finish(batch->inner, &batch->held)
                                             : FILTER_OK,
                        out);
}

static bool batch_has_more(const struct filter *filter)
{
    return filter_has_more(((const struct batch_filter *)filter)->inner);
}

static size_t batch_footprint(const struct filter *filter)
{
    const struct batch_filter *batch = (const struct batch_filter *)filter;
    return buf_len(&batch->held) + filter_footprint(batch->inner);
}

static void batch_free(struct filter *filter)
{
    struct batch_filter *batch = (struct batch_filter *)filter;
    filter_free(batch->inner);
    buf_free(&batch->held);
    free(batch);
}

enum step stage_read_lfs_batch(struct exchange *exchange)
{
    static const struct filter_ops ops = {batch_run, batch_has_more, batch_footprint, batch_finish,
                                          batch_free};
    const struct head *head = &exchange->origin_leg->in.head;
    bool is_batch = false;
    for (size_t i = 0; i < exchange->verdict.rule_count; i++)
        is_batch |= exchange->verdict.rules[i]->redirects.lfs != LFS_NONE;
    if (!is_batch || head->status != 200 || !head->has_body)
        return STEP_NEXT;
    if (coding_of_body(head) != CODING_IDENTITY ||
        (head->has_length && head->length > LARGEST_BATCH))
        return exchange_refuse(exchange, REASON_UNREADABLE_CODING,
                               "the rule has 'lfs', which reads a batch of at most 1 MiB with no "
                               "coding: send no Accept-Encoding, or lower lfs.transfer.batchSize");
    struct batch_filter *batch = must_alloc(sizeof *batch);
    *batch = (struct batch_filter){{&ops}, exchange->down.filter, exchange, {0}, false};
    exchange->down.filter = &batch->filter;
    return STEP_NEXT;
}

static bool is_given(struct slice lines, const struct field *field)
{
    while (lines.len > 0) {
        struct slice value = slice_cut(&lines, '\n');
        if (slice_equal_nocase(slice_cut(&value, ':'), field->name) &&
            slice_equal(value, field->value))
            return true;
    }
    return false;
}

static bool has_own_auth(const struct head *request, struct slice given)
{
    for (size_t i = 0; i < request->count; i++) {
        if (lfs_field_is_servers(request->fields[i].name) && !is_given(given, &request->fields[i]))
            return true;
    }
    return false;
}

/* Spares the requests to all other hosts the lock of the table. */
static bool is_a_target(const struct scope *scope, const struct endpoint *to)
{
    while (scope != NULL && !ruleset_redirects_to(&scope->profile->rules, to))
        scope = scope->parent;
    return scope != NULL;
}

enum step stage_recall_location(struct exchange *exchange)
{
    struct head *request = &exchange->client_leg->in.head;
    struct location_key key = {exchange->session->id, LOCATION_REPOSITORY, &exchange->to,
                               github_id_prefix(head_path(request))};
    struct location location;
    if (!session_load(exchange->session))
        return STEP_WAIT;
    if (key.target.len > 0 && locations_get(&key, &exchange->arena, &location))
        exchange->follow.repository = location.text;
    key.kind = http_method_is_safe(request->method) ? LOCATION_READ : LOCATION_UPLOAD;
    key.target = request->target;
    if (exchange->kind != EXCHANGE_REQUEST || !is_a_target(&exchange->session->scope, key.to) ||
        !locations_get(&key, &request->arena, &location))
        return STEP_NEXT;
    exchange->follow.referral = location.referral;
    exchange->follow.referral.has_own_auth = has_own_auth(request, location.fields);
    /* The origin's spelling is judged and sent, since a choice of escapes could carry data. */
    request->target = location.text;
    return STEP_NEXT;
}

bool exchange_has_given_query(const struct exchange *exchange)
{
    struct slice target = exchange_request(exchange)->target;
    return exchange->follow.referral.scopes != 0 ||
           (slice_has(target, '?') &&
            locations_have(&(struct location_key){exchange->session->id, LOCATION_UNLISTED,
                                                  &exchange->to, target}));
}
