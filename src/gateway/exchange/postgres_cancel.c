#include "gateway/exchange/postgres_cancel.h"

#include "gateway/origin/postgres_tls.h"
#include "gateway/session/dial.h"

#include <event2/event.h>
#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>

#define CANCEL_TAG 0x63616e63

struct cancel_entry {
    uint8_t name[crypto_hash_sha256_BYTES];
    struct cancel_target target;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table entries;

/* It is a hash, so that the time of a look-up shows nothing of a key. */
static struct slice name_entry(uint8_t name[crypto_hash_sha256_BYTES],
                               const struct session *session, const struct endpoint *to,
                               struct slice key)
{
    char place[ENDPOINT_TEXT_SIZE];
    crypto_hash_sha256_state state;
    endpoint_format(to, place);
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const uint8_t *)session->id, strlen(session->id) + 1);
    crypto_hash_sha256_update(&state, (const uint8_t *)place, strlen(place) + 1);
    crypto_hash_sha256_update(&state, (const uint8_t *)key.ptr, key.len);
    crypto_hash_sha256_final(&state, name);
    return slice_make(name, crypto_hash_sha256_BYTES);
}

struct cancel_entry *cancel_entry_new(const struct session *session,
                                      const struct cancel_target *target, size_t secret_size,
                                      struct buf *key)
{
    struct cancel_entry *entry = must_alloc(sizeof *entry);
    char bytes[PG_LARGEST_KEY];
    const struct slice ours = slice_make(bytes, PG_PROCESS_ID_SIZE + secret_size);
    struct slice name;
    ENSURE(ours.len <= sizeof bytes);
    entry->target = *target;
    /* Clients compare the process id with those in notifications, so it stays the server's. */
    memcpy(bytes, target->key, PG_PROCESS_ID_SIZE);
    pthread_mutex_lock(&lock);
    do {
        randombytes_buf(&bytes[PG_PROCESS_ID_SIZE], secret_size);
        name = name_entry(entry->name, session, &target->to, ours);
    } while (table_get(&entries, name) != NULL);
    table_put(&entries, name, entry);
    pthread_mutex_unlock(&lock);
    buf_add(key, ours);
    return entry;
}

void cancel_entry_free(struct cancel_entry *entry)
{
    if (entry == NULL)
        return;
    pthread_mutex_lock(&lock);
    (void)table_remove(&entries, slice_make(entry->name, sizeof entry->name));
    pthread_mutex_unlock(&lock);
    free(entry);
}

bool cancel_entry_find(const struct session *session, const struct endpoint *to, struct slice key,
                       struct cancel_target *target)
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    struct slice name = name_entry(hash, session, to, key);
    pthread_mutex_lock(&lock);
    const struct cancel_entry *entry = table_get(&entries, name);
    if (entry != NULL)
        *target = entry->target;
    pthread_mutex_unlock(&lock);
    return entry != NULL;
}

struct cancel_request {
    uint32_t tag;
    LIST_ENTRY(cancel_request) in_worker;
    struct session *session;
    struct cancel_target target;
    struct event *waker, *owners_waker;
    struct deadline deadline;
    struct connector *connector;
    struct postgres_tls tls; /* its stream is NULL until the connector has finished */
    bool is_sent, is_over;
    enum reason failure;
    const char *detail;
};

static void end(struct cancel_request *request)
{
    request->is_over = true;
    if (request->owners_waker != NULL)
        event_active(request->owners_waker, EV_READ, 0);
    else
        cancel_request_free(request);
}

static void wake(void *owner)
{
    struct cancel_request *request = tag_check(owner, CANCEL_TAG);
    event_active(request->waker, EV_READ, 0);
}

/* Returns whether the request is over. The server reads the key before it asks who is there. */
static bool advance(struct cancel_request *request)
{
    static const struct client_cert no_certificate;
    if (request->tls.stream == NULL) {
        struct connection connection;
        if (!connector_poll(request->connector, &no_certificate, &connection))
            return false;
        request->failure = connection.failure;
        request->detail = connection.detail;
        if (connection.stream == NULL)
            return true;
        request->tls.stream = connection.stream;
        stream_watch(connection.stream, wake, request);
    }
    struct stream *stream = request->tls.stream;
    if (!request->is_sent && !request->target.plain) {
        struct buf answer = {0};
        bool is_done = postgres_tls_poll(&request->tls, &answer, &no_certificate, &request->failure,
                                         &request->detail);
        buf_free(&answer);
        if (!is_done || request->failure != REASON_NONE)
            return is_done;
    }
    if (!request->is_sent) {
        pg_write_cancel_request(stream_output(stream),
                                slice_make(request->target.key, request->target.key_size));
        stream_poke(stream);
        request->is_sent = true;
    }
    /* The server closes once it has acted, and a client waits for that before its next query. */
    return stream_end(stream) != STREAM_OPEN;
}

static void on_wake(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct cancel_request *request = tag_check(argument, CANCEL_TAG);
    if (!request->is_over && advance(request))
        end(request);
}

static void on_deadline(void *owner)
{
    struct cancel_request *request = tag_check(owner, CANCEL_TAG);
    request->failure = REASON_UPSTREAM_TIMEOUT;
    request->detail = "the server did not take the request to cancel";
    end(request);
}

struct cancel_request *cancel_request_start(struct session *session,
                                            const struct cancel_target *target, struct event *waker)
{
    struct worker *worker = session->worker;
    const struct limits *limits = worker_limits(worker);
    struct cancel_request *request = must_alloc(sizeof *request);
    *request = (struct cancel_request){.tag = CANCEL_TAG,
                                       .session = session_hold(session),
                                       .target = *target,
                                       .waker = event_new(worker->base, -1, 0, on_wake, request),
                                       .owners_waker = waker,
                                       .tls = {.worker = worker, .host = &request->target.to.host}};
    ENSURE(request->waker != NULL &&
           deadline_init(&request->deadline, worker->base, on_deadline, request));
    LIST_INSERT_HEAD(&worker->cancel_requests, request, in_worker);
    deadline_set(&request->deadline, limits->dial_timeout + limits->handshake_timeout);
    request->connector = session_dial(session, NULL, &target->to, PROTOCOL_RAW, false,
                                      target->public_only, request->waker);
    wake(request);
    return request;
}

bool cancel_request_result(const struct cancel_request *request, enum reason *failure,
                           const char **detail)
{
    *failure = request->failure;
    *detail = request->detail;
    return request->is_over;
}

void cancel_request_free(struct cancel_request *request)
{
    if (request == NULL)
        return;
    LIST_REMOVE(request, in_worker);
    connector_free(request->connector);
    stream_free(request->tls.stream);
    deadline_free(&request->deadline);
    event_free(request->waker);
    session_release(request->session);
    request->tag = 0;
    free(request);
}

void cancel_requests_free_all(struct worker *worker)
{
    struct cancel_request *next = LIST_FIRST(&worker->cancel_requests);
    while (next != NULL) {
        struct cancel_request *request = next;
        next = LIST_NEXT(request, in_worker);
        cancel_request_free(request);
    }
}
