/*
 * The client of scripts/bench: HTTP/1.1 over TLS, straight or through CONNECT, which no packaged
 * load generator can do. It opens its connections one by one and makes a request on each. Then each
 * line of its input, "MILLISECONDS MOST_REQUESTS", is a round. After either it prints
 * "REQUESTS P50_NS P99_NS". Any reply but a 200 of the expected size ends it with status 1.
 */
#include "base/address.h"
#include "base/file.h"
#include "http/h1.h"
#include "net/stream.h"
#include "net/tls.h"

#include <errno.h>
#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CONNECTION_TAG 0x6c6f6164
#define WINDOW ((size_t)256 << 10)
#define CIPHER "TLS_AES_128_GCM_SHA256"
#define NS_PER_MS 1000000
#define LARGEST_NUMBER ((uint64_t)1 << 40)
#define HEAD_END "\r\n\r\n"

struct connection {
    uint32_t tag;
    enum {
        TUNNELLING,
        SHAKING_HANDS,
        WORKING,
        RESTING
    } phase;
    struct stream *stream;
    struct slice unsent;
    struct h1_parser *parser;
    struct message reply;
    uint64_t received, began;
};

static struct {
    struct address address;
    struct buf request, tunnels;
    struct slice next_tunnels;
    uint64_t reply_size;
    bool reconnects;
    SSL_CTX *tls;
    struct event_base *base;

    uint64_t ends_at, left_to_start, under_way;
    struct buf times; /* of uint64_t */
} load;

static void expect(bool condition, const char *otherwise)
{
    if (condition)
        return;
    diag_log("%s", otherwise);
    exit(EXIT_FAILURE);
}

static uint64_t now(void)
{
    struct timespec time;
    ENSURE(clock_gettime(CLOCK_MONOTONIC, &time) == 0);
    return ((uint64_t)time.tv_sec * 1000 * NS_PER_MS) + (uint64_t)time.tv_nsec;
}

/* Takes a head from REST, or nothing if it is not all there. */
static struct slice take_head(struct slice *rest)
{
    struct slice head = {0};
    (void)!slice_take(rest, slice_search(*rest, SLICE(HEAD_END)) + strlen(HEAD_END), &head);
    return head;
}

static void start_tls(struct connection *connection)
{
    connection->phase = SHAKING_HANDS;
    stream_start_tls(connection->stream, tls_connect(load.tls, "localhost", false, false));
}

static void start_request(struct connection *connection)
{
    static const struct head_limits limits = {.size = 65536, .fields = 256, .target = 16384};
    connection->phase = WORKING;
    connection->unsent = buf_slice(&load.request);
    connection->received = 0;
    connection->parser = h1_parser_for_response(&limits, SLICE("GET"));
    ENSURE(connection->parser != NULL);
    stream_poke(connection->stream);
}

static void on_change(void *owner);

static void dial(struct connection *connection)
{
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(&load.address, &to);
    int fd = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    expect(fd >= 0 && (connect(fd, (struct sockaddr *)&to, size) == 0 || errno == EINPROGRESS),
           "cannot connect");
    connection->stream = stream_new(load.base, fd, WINDOW);
    ENSURE(connection->stream != NULL);
    stream_watch(connection->stream, on_change, connection);
    if (buf_len(&load.tunnels) == 0) {
        start_tls(connection);
        return;
    }
    if (load.next_tunnels.len == 0)
        load.next_tunnels = buf_slice(&load.tunnels);
    connection->phase = TUNNELLING;
    buf_add(stream_output(connection->stream), take_head(&load.next_tunnels));
}

/* Gives an idle connection its next request, if the round has one. */
static void employ(struct connection *connection)
{
    connection->began = now();
    if (load.left_to_start == 0 || connection->began >= load.ends_at)
        return;
    load.left_to_start--;
    load.under_way++;
    (connection->stream == NULL ? dial : start_request)(connection);
}

static void hang_up(struct connection *connection)
{
    if (connection->stream != NULL)
        stream_finish(connection->stream, true);
    stream_free(connection->stream);
    connection->stream = NULL;
}

static void end_request(struct connection *connection)
{
    uint64_t time = now() - connection->began;
    expect(connection->received == load.reply_size, "a reply has the wrong size");
    buf_add(&load.times, slice_make(&time, sizeof time));
    h1_parser_free(connection->parser);
    message_free(&connection->reply);
    connection->phase = RESTING;
    if (load.reconnects)
        hang_up(connection);
    load.under_way--;
    employ(connection);
}

static void read_tunnel_reply(struct connection *connection)
{
    struct buf *input = stream_input(connection->stream);
    struct slice rest = buf_slice(input);
    struct slice head = take_head(&rest);
    if (head.len == 0)
        return;
    expect(slice_starts(head, "HTTP/1.1 200"), "CONNECT was refused");
    buf_drop(input, head.len);
    start_tls(connection);
}

static void check_handshake(struct connection *connection)
{
    SSL *ssl = stream_tls(connection->stream);
    if (!stream_is_secure(connection->stream))
        return;
    expect(strcmp(SSL_get_cipher_name(ssl), CIPHER) == 0 &&
               SSL_get_negotiated_group(ssl) == NID_X25519,
           "the handshake chose another cipher or group");
    start_request(connection);
}

static void work(struct connection *connection)
{
    struct stream *stream = connection->stream;
    while (connection->unsent.len > 0 && stream_has_room(stream) && !stream_is_deaf(stream)) {
        buf_add(stream_output(stream), slice_head(connection->unsent, WINDOW / 2));
        connection->unsent = slice_skip(connection->unsent, WINDOW / 2);
        stream_flush(stream);
    }
    struct slice rest = buf_slice(stream_input(stream));
    enum h1_event event = rest.len > 0 ? H1_HEAD : H1_MORE;
    while (event == H1_HEAD) {
        event = h1_parse(connection->parser, &rest, &connection->reply);
        expect(event != H1_FAULT, "a reply is malformed");
        expect(event != H1_HEAD || connection->reply.head.status == 200, "a reply is not 200");
    }
    connection->received += buf_len(&connection->reply.body);
    buf_free(&connection->reply.body);
    buf_free(stream_input(stream));
    stream_flush(stream);
    if (event == H1_END) {
        expect(connection->unsent.len == 0, "a reply came before its request's end");
        end_request(connection);
    }
}

static void on_change(void *owner)
{
    struct connection *connection = tag_check(owner, CONNECTION_TAG);
    expect(stream_end(connection->stream) == STREAM_OPEN, stream_error(connection->stream));
    if (connection->phase == TUNNELLING)
        read_tunnel_reply(connection);
    else if (connection->phase == SHAKING_HANDS)
        check_handshake(connection);
    else if (connection->phase == WORKING)
        work(connection);
}

static void run(struct connection *connections, size_t count, uint64_t ms, uint64_t most)
{
    load.ends_at = now() + (ms * NS_PER_MS);
    load.left_to_start = most;
    for (size_t i = 0; i < count; i++)
        employ(&connections[i]);
    while (load.under_way > 0)
        ENSURE(event_base_loop(load.base, EVLOOP_ONCE) == 0);
}

static int compare_times(const void *a, const void *b)
{
    const uint64_t *left = a;
    const uint64_t *right = b;
    return (*left > *right) - (*left < *right);
}

static void report(void)
{
    size_t count = buf_len(&load.times) / sizeof(uint64_t);
    expect(count > 0 && !load.times.failed, "the round had no requests, or too many");
    uint64_t *times = (void *)buf_at(&load.times, 0);
    qsort(times, count, sizeof *times, compare_times);
    printf("%zu %llu %llu\n", count, (unsigned long long)times[count / 2],
           (unsigned long long)times[count * 99 / 100]);
    (void)fflush(stdout);
    buf_free(&load.times);
}

static uint64_t number_in(struct slice text)
{
    uint64_t number = 0;
    expect(slice_to_number(text, LARGEST_NUMBER, &number), "that is not a number");
    return number;
}

static void configure(char **argv)
{
    struct buf trust = {0};
    struct error error = {"ADDRESS must be IP:PORT"};
    expect(address_parse_with_port(slice_of(argv[1]), &load.address) &&
               file_read(argv[2], &trust, &error) && file_read(argv[3], &load.tunnels, &error) &&
               file_read(argv[4], &load.request, &error),
           error.text);
    load.reply_size = number_in(slice_of(argv[5]));
    load.reconnects = strcmp(argv[7], "reconnect") == 0;
    tls_init();
    load.tls = tls_client_context(buf_slice(&trust));
    load.base = event_base_new();
    ENSURE(load.base != NULL && SSL_CTX_set_ciphersuites(load.tls, CIPHER) == 1 &&
           SSL_CTX_set1_groups_list(load.tls, "X25519") == 1);
    buf_free(&trust);
}

int main(int argc, char **argv)
{
    diag_set_program("load");
    expect(argc == 8, "usage: load ADDRESS TRUST_FILE CONNECTS_FILE REQUEST_FILE REPLY_SIZE "
                      "CONNECTIONS keep|reconnect");
    configure(argv);
    size_t count = number_in(slice_of(argv[6]));
    struct connection *connections = must_alloc(count * sizeof *connections);
    for (size_t i = 0; i < count; i++) {
        connections[i].tag = CONNECTION_TAG;
        run(&connections[i], 1, 1000, 1);
    }
    report();
    for (char line[64]; fgets(line, sizeof line, stdin) != NULL; report()) {
        struct slice rest = slice_of(line);
        uint64_t ms = number_in(slice_cut(&rest, ' '));
        run(connections, count, ms, number_in(slice_cut(&rest, '\n')));
    }
    for (size_t i = 0; i < count; i++)
        hang_up(&connections[i]);
    free(connections);
    return EXIT_SUCCESS;
}
