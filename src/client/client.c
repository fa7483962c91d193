#include "client/client.h"

#include "base/encode.h"
#include "base/file.h"
#include "client/client_tls.h"
#include "http/h1.h"
#include "keeper/api/api.h"
#include "keeper/open.h"
#include "os/harden.h"
#include "state/state_lock.h"
#include "vault/credential/guard.h"

#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

#define OUTCOME_TAG 0x6f757463
#define PATIENCE_MS MINUTE_MS
#define PAGE_ITEMS 200
#define MOST_ATTEMPTS 3

static const struct head_limits head_limits = {.size = 16384, .fields = 64, .target = 2048};

struct result {
    uint32_t tag;
    unsigned status;
    json_t *body;
    bool unread; /* the keeper stopped before it had read the request, so nothing was done */
};

static void on_answer(void *context, unsigned status, json_t *body)
{
    struct result *outcome = tag_check(context, OUTCOME_TAG);
    outcome->status = status;
    outcome->body = json_incref(body);
}

static bool call_in_process(const struct paths *paths, int lock,
                            const struct client_request *request, struct slice body,
                            struct result *outcome, struct error *error)
{
    struct vault_options options = {.mode = STORE_WRITE,
                                    .source = {.stdin_is_taken = request->stdin_is_taken,
                                               .never_prompts = request->never_prompts,
                                               .known = request->master}};
    struct keeper *keeper = keeper_open(paths, lock, options, error);
    if (keeper == NULL)
        return false;
    api_call(keeper, geteuid(), slice_of(request->method), slice_of(request->target), body,
             on_answer, outcome);
    while (outcome->body == NULL)
        ENSURE(event_base_loop(keeper->base, EVLOOP_ONCE) == 0);
    keeper_close(keeper);
    return true;
}

/* AUTHORIZATION may be empty. */
static void write_request(struct buf *out, const struct client_request *request, struct slice body,
                          const char *authority, struct slice authorization)
{
    struct field field = {.name = SLICE("Authorization"), .value = authorization};
    struct head head = {
        .method = slice_of(request->method),
        .authority = slice_of(authority),
        .target = slice_of(request->target),
        .has_body = body.len > 0,
        .has_length = body.len > 0,
        .length = body.len,
        .fields = &field,
        .count = authorization.len > 0,
    };
    h1_write_head(out, &head, true);
    buf_add(out, body);
}

static bool send_request(int fd, const struct client_request *request, struct slice body)
{
    struct buf out = {.secret = true};
    write_request(&out, request, body, "localhost", SLICE(""));
    bool ok = !out.failed && file_write_fd(fd, buf_slice(&out));
    buf_free(&out);
    return ok;
}

static bool fail_unanswered(struct error *error)
{
    return FAIL(error, "the proxy gave no answer, so the command may or may not have taken "
                       "effect: check, and run it again if not");
}

static bool parse_reply(struct slice bytes, const char *method, struct result *outcome)
{
    struct h1_parser *parser = h1_parser_for_response(&head_limits, slice_of(method));
    struct message reply = {.body.secret = true};
    struct error ignored;
    if (parser != NULL && h1_parse(parser, &bytes, &reply) == H1_HEAD &&
        h1_parse(parser, &bytes, &reply) == H1_END) {
        outcome->status = reply.head.status;
        outcome->body = json_read(buf_slice(&reply.body), &ignored);
    }
    h1_parser_free(parser);
    message_free(&reply);
    return outcome->body != NULL;
}

static bool call_keeper(int fd, const struct client_request *request, struct slice body,
                        struct result *outcome, struct error *error)
{
    struct timeval patience = clock_timeval(PATIENCE_MS);
    (void)setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct buf in = {.secret = true};
    bool sent = send_request(fd, request, body);
    bool reset = !file_read_fd(fd, "the control socket", &in, error) && errno == ECONNRESET;
    outcome->unread = (!sent || reset) && buf_len(&in) == 0;
    bool ok = parse_reply(buf_slice(&in), request->method, outcome);
    buf_free(&in);
    close(fd);
    return ok || fail_unanswered(error);
}

static bool call_listener(const struct paths *paths, const struct client_request *request,
                          struct slice body, struct result *outcome, struct error *error)
{
    struct control_target target = {0};
    struct buf authorization = {.secret = true};
    struct buf out = {.secret = true};
    struct buf in = {.secret = true};
    bool ok = control_target_read(&target, paths->control_url, paths->control_ca,
                                  paths->control_token_file, error);
    if (ok) {
        char authority[ENDPOINT_TEXT_SIZE];
        endpoint_authority(&target.at, authority);
        buf_printf(&authorization, "Bearer %s", buf_text(&target.token));
        write_request(&out, request, body, authority, buf_slice(&authorization));
        ok = control_target_exchange(&target, buf_slice(&out), &in, error) &&
             (parse_reply(buf_slice(&in), request->method, outcome) || fail_unanswered(error));
    }
    buf_free(&in);
    buf_free(&out);
    buf_free(&authorization);
    control_target_free(&target);
    return ok;
}

/* A running proxy gets PAGE in place of REQUEST. Here, each page would open the vault anew. */
static bool attempt(const struct paths *paths, const struct client_request *request,
                    const struct client_request *page, struct slice body, struct result *outcome,
                    struct error *error)
{
    struct state_entry entry;
    outcome->unread = false;
    if (paths->control_url != NULL)
        return call_listener(paths, page, body, outcome, error);
    if (!state_enter(paths, &entry, error))
        return false;
    return entry.keeper >= 0 ? call_keeper(entry.keeper, page, body, outcome, error)
                             : call_in_process(paths, entry.lock, request, body, outcome, error);
}

static json_t *call(const struct paths *paths, const struct client_request *request,
                    const struct client_request *page, unsigned *status, struct error *error)
{
    process_harden();
    struct buf body = {.secret = true};
    if (request->body != NULL)
        json_write(&body, request->body, JSON_COMPACT);
    ENSURE(!body.failed);
    struct result outcome = {.tag = OUTCOME_TAG};
    for (int i = 0; i < MOST_ATTEMPTS; i++) {
        if (attempt(paths, request, page, buf_slice(&body), &outcome, error) || !outcome.unread)
            break;
    }
    buf_free(&body);
    *status = outcome.status;
    if (outcome.body == NULL || outcome.status < 300)
        return outcome.body;
    error_format(error, "%.*s", SLICE_ARG(slice_of(json_text(outcome.body, "message"))));
    json_decref(outcome.body);
    return NULL;
}

json_t *client_call(const struct paths *paths, const struct client_request *request,
                    struct error *error)
{
    unsigned status = 0;
    return call(paths, request, request, &status, error);
}

/* Returns the page after PREVIOUS, which is NULL for the first, or else the whole array. */
static json_t *next_page(const struct paths *paths, const struct client_request *request,
                         const json_t *previous, struct error *error)
{
    struct buf target = {0};
    buf_printf(&target, "%s%climit=%d", request->target,
               strchr(request->target, '?') != NULL ? '&' : '?', PAGE_ITEMS);
    if (previous != NULL) {
        buf_add_text(&target, "&after=");
        percent_encode(&target, slice_of(json_text(previous, "next")));
    }
    struct client_request page = *request;
    page.target = buf_text(&target);
    unsigned status = 0;
    json_t *reply = call(paths, request, &page, &status, error);
    buf_free(&target);
    /* A proxy that has run since before an upgrade may know no pages. */
    return status == 400 ? client_call(paths, request, error) : reply;
}

json_t *client_list(const struct paths *paths, const struct client_request *request,
                    struct error *error)
{
    json_t *items = json_array();
    json_t *page = next_page(paths, request, NULL, error);
    while (json_is_object(page)) {
        (void)json_array_extend(items, json_object_get(page, "items"));
        json_t *next = json_text(page, "next") != NULL ? next_page(paths, request, page, error)
                                                       : json_incref(items);
        json_decref(page);
        page = next;
    }
    json_decref(items);
    return page;
}

json_t *client_list_credentials(const struct paths *paths, struct error *error)
{
    struct client_request request = {
        .method = "GET", .target = "/v1/credentials", .never_prompts = true};
    json_t *listing = client_list(paths, &request, error);
    for (size_t i = json_array_size(listing); i-- > 0;) {
        if (slice_is(slice_of(json_text(json_array_get(listing, i), "kind")), GUARD_KIND))
            ENSURE(json_array_remove(listing, i) == 0);
    }
    return listing;
}
