/*
 * A digit for the kind of request, and its body. In that, '$' and two digits stand for something
 * to be found and its spelling, '^' and a digit for filling, and '|' ends a member or a chunk.
 * A digit past the last kind stands for the same kinds, with only printable text to be found.
 */
#include "inspect/scan/outbound.h"
#include "inspect/scan/redact.h"
#include "protocol/websocket/frames.h"
#include "protocol/websocket/websocket.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/samples.h"
#include "tests/unit/scanning.h"

#include <jansson.h>

#define LARGEST_BODY 150000

typedef void wrapper(struct buf *out, struct slice part, bool is_first, bool is_last);

static void as_it_is(struct buf *out, struct slice part, bool is_first, bool is_last)
{
    (void)is_first, (void)is_last;
    buf_add(out, part);
}

static void as_gzip(struct buf *out, struct slice part, bool is_first, bool is_last)
{
    (void)is_first, (void)is_last;
    sample_compress(out, CODING_GZIP, part);
}

static void as_chunk(struct buf *out, struct slice part, bool is_first, bool is_last)
{
    (void)is_first;
    if (part.len > 0) {
        buf_printf(out, "%zx;chunk-signature=0\r\n", part.len);
        buf_add(out, part);
        buf_add_text(out, "\r\n");
    }
    buf_add_text(out, is_last ? "0\r\n\r\n" : "");
}

static void as_message(struct buf *out, struct slice part, bool is_first, bool is_last)
{
    (void)is_last;
    struct buf coded = {0};
    sample_compress(&coded, is_first ? CODING_IDENTITY : CODING_GZIP, part);
    buf_add_byte(out, !is_first);
    buf_add_sized(out, 4, buf_slice(&coded));
    buf_free(&coded);
}

static void as_frame(struct buf *out, struct slice part, bool is_first, bool is_last)
{
    ws_write(out, is_first ? WS_BINARY : WS_CONTINUATION, is_last, true, part);
    if (is_last)
        ws_write(out, WS_CLOSE, true, true, SLICE(""));
}

static const struct kind {
    const char *type, *field, *value;
    wrapper *wrap; /* NULL: the input has to do that */
} kinds[] = {
    {"application/json", "accept", "*/*", as_it_is},
    {"multipart/form-data; boundary=b", "accept", "*/*", as_it_is},
    {"text/plain", "content-encoding", "gzip", as_gzip},
    {"text/plain", "content-encoding", "aws-chunked", as_chunk},
    {"application/grpc", "grpc-encoding", "gzip", as_message},
    {"text/plain", "upgrade", "websocket", as_frame},
    {"text/plain", "content-encoding", "aws-chunked", NULL},
    {"text/plain", "content-encoding", "deflate", NULL},
    {"application/grpc", "grpc-encoding", "deflate", NULL},
};

struct trial {
    const struct kind *kind;
    const struct scan_options *options;
    bool is_planted;
};

/* An expression, or a value that is not printable, turns off the shortcuts for base64 and hex. */
static struct scan_options only_text;

static void set_up(void)
{
    struct error error;
    ENSURE(scanning_setup(NULL) == 0);
    const struct scan_value value = {SCAN_CREDENTIAL, "api", buf_slice(&scanning.secret)};
    only_text = scanning.options;
    only_text.patterns = scan_patterns_new(NULL, 0, &error);
    only_text.watched = scan_watched_new(&value, 1);
    ENSURE(only_text.patterns != NULL && only_text.watched != NULL);
}

static void expand(struct trial *trial, struct slice script, size_t room, struct buf *out)
{
    const struct buf *second = trial->options == &only_text ? &scanning.secret : &scanning.phrase;
    const struct buf *sought[] = {&scanning.secret, second, &scanning.token};
    for (uint64_t c; buf_len(out) < room && slice_take_number(&script, 1, &c);) {
        if (c == '$') {
            const struct buf *value = sought[fuzz_choose(&script, COUNT_OF(sought))];
            size_t choice = fuzz_choose(&script, 256);
            sample_seed(choice);
            buf_add_text(out, "\" ");
            spell(out, (enum spelling)(choice % SPELLING_COUNT), buf_slice(value));
            buf_add_text(out, " \"");
            trial->is_planted = true;
        } else if (c == '^') {
            size_t choice = fuzz_choose(&script, 256);
            buf_printf(out, "%*s", (int)(choice * choice), "");
        } else {
            buf_add_byte(out, (uint8_t)c);
        }
    }
}

static void make_body(struct trial *trial, struct slice script, struct buf *body)
{
    wrapper *wrap = trial->kind->wrap != NULL ? trial->kind->wrap : as_it_is;
    for (size_t count = 0, total = 0; script.len > 0; count++) {
        struct buf part = {0};
        expand(trial, slice_cut(&script, '|'), LARGEST_BODY - size_min(total, LARGEST_BODY), &part);
        script = count < 8 ? script : SLICE("");
        total += buf_len(&part);
        wrap(body, buf_slice(&part), count == 0, script.len == 0);
        buf_free(&part);
    }
}

static struct filter *open_filter(struct scan *scan, const struct kind *kind)
{
    static const struct head no_trailers;
    struct head head = {.version = HTTP_2, .method = SLICE("POST"), .has_body = true};
    ENSURE(head_set(&head, "content-type", slice_of(kind->type)) &&
           head_set(&head, kind->field, slice_of(kind->value)));
    bool is_socket = kind->wrap == as_frame;
    ENSURE((is_socket ? scan_messages_open(scan) : scan_body_open(scan, &head)) == SCAN_CLEAN);
    head_free(&head);
    return is_socket ? frames_to_server(scan) : outbound_filter_new(scan, &no_trailers);
}

static void scan_pieces(struct pieces *pieces, void *context, struct buf *outcome)
{
    const struct trial *trial = context;
    struct slice body = pieces->rest;
    struct scan *scan = scan_new(trial->options);
    struct buf out = {0};
    enum filter_status status = fuzz_filter(open_filter(scan, trial->kind), pieces, &out);
    ENSURE(!fuzz_contains(buf_slice(&out), buf_slice(&scanning.secret)));
    if (trial->kind->wrap != NULL && body.len > 0)
        ENSURE(status == FILTER_HAS_SECRET || (status == FILTER_OK && !trial->is_planted));
    /* Frames get a new mask. */
    if (trial->kind->wrap != as_frame) {
        ENSURE_SAME(buf_slice(&out), status == FILTER_OK ? body : slice_head(body, buf_len(&out)));
        buf_printf(outcome, "%zu released, ", buf_len(&out));
    }
    buf_printf(outcome, "status %d", status);
    buf_free(&out);
    scan_free(scan);
}

/* TEXT is sought in a field's value, and read as a host and a target besides. */
static void check_head(const struct trial *trial, struct slice text)
{
    struct head head = {.method = SLICE("GET"),
                        .authority = slice_head(text, slice_find(slice_head(text, 253), '/')),
                        .target = slice_skip(text, slice_find(text, '/'))};
    struct scan *scan = scan_new(trial->options);
    ENSURE(head_set(&head, "note", text));
    ENSURE(scan_head(scan, &head, NULL) == SCAN_FOUND || !trial->is_planted);
    scan_free(scan);
    head_free(&head);
}

static bool is_json(struct slice text)
{
    json_t *root = json_loadb(text.ptr, text.len, JSON_ALLOW_NUL, NULL);
    json_decref(root);
    return root != NULL;
}

/* Redaction keeps the length, keeps JSON valid, and leaves no secret that is plainly spelled. */
static void check_redaction(const struct trial *trial, struct buf *body, enum redact_syntax syntax)
{
    struct redactor *redactor = redactor_new(trial->options, syntax);
    struct redactions made = {0};
    size_t length = buf_len(body);
    bool was_json = syntax == REDACT_JSON && is_json(buf_slice(body));
    while (!redactor_is_done(redactor, body))
        ENSURE(redactor_step(redactor, body, &made));
    ENSURE(buf_len(body) == length && (!was_json || is_json(buf_slice(body))));
    ENSURE(!fuzz_contains(buf_slice(body), buf_slice(&scanning.secret)));
    buf_free(&made.names);
    redactor_free(redactor);
}

bool fuzz_scanner(struct slice input)
{
    if (scanning.options.scratch == NULL)
        set_up();
    const size_t choice = fuzz_choose(&input, 2 * COUNT_OF(kinds));
    struct trial trial = {.kind = &kinds[choice % COUNT_OF(kinds)],
                          .options = choice < COUNT_OF(kinds) ? &scanning.options : &only_text};
    struct buf body = {0};
    struct buf outcome = {0};
    make_body(&trial, input, &body);
    fuzz_any_split(scan_pieces, &trial, buf_slice(&body), &outcome);
    if (trial.kind == kinds && buf_len(&body) < 4096)
        check_head(&trial, buf_slice(&body));
    if (trial.kind->wrap == as_it_is)
        check_redaction(&trial, &body, trial.kind == kinds ? REDACT_JSON : REDACT_MIME);
    buf_free(&body);
    buf_free(&outcome);
    return trial.is_planted;
}
