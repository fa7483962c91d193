/*
 * A body is taken a block at a time, and each block is searched together with the end of the one
 * before. That end is what stays held, so a match is found while all of it is still here.
 *
 *   held ──▶ block ──▶ (aws-chunked) ──▶ stored ──▶ (coding) ──▶ decoded
 *                           └──▶ framing
 */
#include "http/mislabel.h"
#include "inspect/scan/chunks.h"
#include "inspect/scan/search.h"

#include <stdlib.h>

#define SMALLEST_BLOCK ((size_t)128 << 10)
#define ZSTD_BLOCK ((size_t)128 << 10) /* its decoder gives nothing until it has a whole one */
#define LONGEST_WORD 256
#define RPC_PREFIX 5 /* a flag, 1 if the message is compressed, and its length */

/* The latest bytes of a stream. The first `seen` have been searched before. */
struct window {
    struct buf text;
    size_t seen;
};

/* What a request's head says about how to read its body. */
struct layout {
    bool is_chunked; /* aws-chunked, which is outside any coding */
    bool is_rpc;     /* messages that follow a flag and a length, as gRPC and Connect have */
    bool is_mime;
    bool is_labelled;   /* Content-Encoding names something, which the first block may belie */
    bool is_streaming;  /* the origin takes aws-chunked for granted */
    enum coding coding; /* of the body, or of an RPC's compressed messages */
};

struct body {
    struct layout layout;
    struct search search;
    size_t block_size;

    struct buf held;
    size_t fresh; /* the bytes at the end of `held` that are not yet part of a block */
    bool is_last; /* the block under way ends the body or a message */

    bool in_message;    /* of an RPC, past its prefix */
    uint64_t remaining; /* of that message */

    struct chunks chunks;
    struct decoder *decoder;
    struct window framing, stored, decoded;
    size_t undecoded; /* the bytes at the end of `stored` that the decoder has yet to take */
    bool is_decoding;
    uint64_t taken, given; /* by all the decoders so far */
};

/* The coding that the fields of that name list. Sets CHUNKED if aws-chunked is there too. */
static enum coding read_codings(const struct head *request, const char *field, bool *chunked)
{
    enum coding found = CODING_IDENTITY;
    struct head_items items = {.head = request, .name = slice_of(field)};
    for (struct slice name; head_next_item(&items, &name);) {
        if (!*chunked && slice_is_nocase(name, "aws-chunked"))
            *chunked = true;
        else if (name.len > 0 && coding_parse(name) != CODING_IDENTITY && !label_is_no_coding(name))
            found = found == CODING_IDENTITY ? coding_parse(name) : CODING_UNKNOWN;
    }
    return found;
}

/* The field that names the messages' coding, or NULL if TYPE is not an RPC's. */
static const char *rpc_coding_field(struct slice type)
{
    struct slice stem = slice_trim(slice_head(type, slice_find_any(type, "+;")));
    if (slice_is_nocase(stem, "application/grpc") || slice_is_nocase(stem, "application/grpc-web"))
        return "grpc-encoding";
    return slice_is_nocase(stem, "application/connect") ? "connect-content-encoding" : NULL;
}

bool scan_reads_messages(const struct head *request)
{
    return rpc_coding_field(head_value(request, "content-type")) != NULL;
}

/* Fails for a body that cannot be read. An unknown coding fails only once it is used. */
static bool layout_read(struct layout *layout, const struct head *request)
{
    struct slice type = head_value(request, "content-type");
    const char *rpc_field = rpc_coding_field(type);
    *layout = (struct layout){.is_rpc = rpc_field != NULL,
                              .is_mime = slice_starts_nocase(type, "multipart/") ||
                                         slice_starts_nocase(type, "message/")};
    layout->coding = read_codings(request, "content-encoding", &layout->is_chunked);
    /* S3 goes by this field, and some of its clients send no Content-Encoding. */
    layout->is_streaming = slice_starts(head_value(request, "x-amz-content-sha256"), "STREAMING-");
    layout->is_chunked |= layout->is_streaming;
    if (rpc_field == NULL) {
        layout->is_labelled = layout->coding != CODING_IDENTITY ||
                              (coding_of_body(request) != CODING_IDENTITY && !layout->is_chunked);
        return true;
    }
    if (layout->coding != CODING_IDENTITY)
        return false;
    layout->coding = read_codings(request, rpc_field, &layout->is_chunked);
    return !layout->is_chunked;
}

/* Drops all that the next search won't need. A cut in a word would make a false boundary. */
static void window_trim(struct window *window, size_t reach)
{
    struct slice text = buf_slice(&window->text);
    size_t start = text.len - size_min(text.len, reach);
    size_t floor = start - size_min(start, LONGEST_WORD);
    while (start > floor && slice_at(text, start - 1) > ' ' && slice_at(text, start - 1) != '"')
        start--;
    buf_drop(&window->text, start);
    window->seen = buf_len(&window->text);
}

static bool window_search(struct scan *scan, struct window *window, bool is_last)
{
    struct search search = scan->body->search;
    search.open = !is_last;
    if (window->text.failed)
        return scan_fail(scan, SCAN_NO_MEMORY);
    return (!is_last && buf_len(&window->text) == window->seen) ||
           search_text(scan, &search, buf_slice(&window->text));
}

static void window_free(struct window *window)
{
    buf_free(&window->text);
    window->seen = 0;
}

static void reset(struct body *body)
{
    window_free(&body->framing);
    window_free(&body->stored);
    window_free(&body->decoded);
    decoder_free(body->decoder);
    body->decoder = NULL;
    body->in_message = body->is_last = false;
}

void body_free(struct body *body)
{
    if (body == NULL)
        return;
    reset(body);
    buf_free(&body->held);
    free(body);
}

static bool start_decoder(struct scan *scan)
{
    struct body *body = scan->body;
    if (body->layout.coding == CODING_IDENTITY || body->layout.coding == CODING_UNKNOWN)
        return scan_fail(scan, SCAN_UNREADABLE);
    body->decoder = decoder_new(body->layout.coding, scan->ratio_limit);
    return body->decoder != NULL || scan_fail(scan, SCAN_NO_MEMORY);
}

static bool is_idle(const struct scan *scan)
{
    return scan->patterns == NULL && scan->watched == NULL;
}

static enum scan_status open_body(struct scan *scan, struct layout layout, enum scan_place place)
{
    ENSURE(scan->body == NULL);
    struct body *body = scan->body = calloc(1, sizeof *body);
    if (body == NULL) {
        (void)scan_fail(scan, SCAN_NO_MEMORY);
        return scan->status;
    }
    body->layout = layout;
    body->search = (struct search){.place = place, .is_mime = layout.is_mime};
    body->block_size = scan->reach * 2 > SMALLEST_BLOCK ? scan->reach * 2 : SMALLEST_BLOCK;
    return scan->status;
}

enum scan_status scan_body_open(struct scan *scan, const struct head *request)
{
    struct layout layout;
    if (!layout_read(&layout, request) && !is_idle(scan))
        (void)scan_fail(scan, SCAN_UNREADABLE);
    return open_body(scan, layout, layout.is_rpc ? SCAN_IN_MESSAGE : SCAN_IN_BODY);
}

enum scan_status scan_messages_open(struct scan *scan)
{
    return open_body(scan, (struct layout){.coding = CODING_IDENTITY}, SCAN_IN_MESSAGE);
}

bool scan_body_is_messages(const struct scan *scan)
{
    return scan->body != NULL && scan->body->search.place == SCAN_IN_MESSAGE;
}

bool body_is_plain(const struct body *body, bool may_be_mime)
{
    const struct layout *layout = &body->layout;
    return !layout->is_chunked && !layout->is_rpc && !layout->is_labelled &&
           layout->coding == CODING_IDENTITY && (may_be_mime || !layout->is_mime);
}

size_t scan_body_footprint(const struct scan *scan)
{
    const struct body *body = scan->body;
    if (body == NULL)
        return 0;
    return body->held.size + body->framing.text.size + body->stored.text.size +
           body->decoded.text.size + (body->decoder != NULL ? decoder_footprint(body->decoder) : 0);
}

bool scan_body_has_more(const struct scan *scan)
{
    return scan->status == SCAN_CLEAN && scan->body != NULL && scan->body->is_decoding;
}

/* Passes on a block that has been found clean. */
static void release(struct scan *scan, struct buf *out)
{
    struct body *body = scan->body;
    size_t keep = 0;
    if (body->is_last) {
        reset(body);
    } else {
        bool is_zstd = body->decoder != NULL && body->layout.coding == CODING_ZSTD;
        keep = scan->reach + (is_zstd ? ZSTD_BLOCK : 0);
        window_trim(&body->framing, scan->reach);
        window_trim(&body->stored, scan->reach);
    }
    buf_move_front(out, &body->held, buf_len(&body->held) - size_min(buf_len(&body->held), keep));
}

static void decode_step(struct scan *scan, struct buf *out)
{
    static const enum scan_status statuses[] = {[DECODER_CORRUPT] = SCAN_UNREADABLE,
                                                [DECODER_TOO_DENSE] = SCAN_TOO_DENSE,
                                                [DECODER_NO_MEMORY] = SCAN_NO_MEMORY};
    struct body *body = scan->body;
    struct slice stored = buf_slice(&body->stored.text);
    struct slice rest = slice_skip(stored, stored.len - body->undecoded);
    enum decoder_status status = decoder_run(body->decoder, &rest, &body->decoded.text);
    body->taken += body->undecoded - rest.len;
    body->given += buf_len(&body->decoded.text) - body->decoded.seen;
    /* A decoder has this limit too, but each message of an RPC would get its first MiB free. */
    if (status == DECODER_OK && coding_is_too_dense(body->taken, body->given, scan->ratio_limit))
        status = DECODER_TOO_DENSE;
    if (status != DECODER_OK) {
        (void)scan_fail(scan, statuses[status]);
        return;
    }
    body->undecoded = rest.len;
    body->is_decoding = rest.len > 0 || decoder_has_more(body->decoder);
    bool ends = body->is_last && !body->is_decoding;
    if (!window_search(scan, &body->decoded, ends))
        return;
    window_trim(&body->decoded, scan->reach);
    if (ends && !decoder_is_complete(body->decoder))
        (void)scan_fail(scan, SCAN_UNREADABLE);
    else if (!body->is_decoding)
        release(scan, out);
}

/* Whether START may be in CODING. If it is not, what decoding it gives is searched all the same. */
static bool may_be_coded(struct scan *scan, enum coding coding, struct slice start)
{
    struct buf given = {0};
    enum probe probe = mislabel_probe(coding, start, &given);
    if (probe == PROBE_NO_MEMORY)
        (void)scan_fail(scan, SCAN_NO_MEMORY);
    else if (probe == PROBE_FAILS && buf_len(&given) > 0)
        (void)search_text(scan, &scan->body->search, buf_slice(&given));
    buf_free(&given);
    return probe == PROBE_FITS;
}

/* An origin may go by the bytes rather than by their label, so any coding that fits is read. */
static bool choose_decoder(struct scan *scan)
{
    struct layout *layout = &scan->body->layout;
    struct slice start = buf_slice(&scan->body->stored.text);
    /* Chunk framing can fill a block, and leave too little of the content to tell by. */
    bool can_tell = scan->body->is_last || start.len > MISLABEL_PROBE;
    layout->is_labelled = false;
    if (layout->coding == CODING_UNKNOWN)
        return true;
    if (layout->coding != CODING_IDENTITY && can_tell && !may_be_coded(scan, layout->coding, start))
        layout->coding = CODING_IDENTITY;
    static const enum coding tried[] = {CODING_GZIP, CODING_ZSTD, CODING_DEFLATE, CODING_BROTLI};
    bool is_text =
        bytes_are_text(slice_head(start, MISLABEL_PROBE)) && !bytes_start_as_deflate(start);
    for (size_t i = 0; !is_text && layout->coding == CODING_IDENTITY && i < COUNT_OF(tried); i++) {
        if (may_be_coded(scan, tried[i], start))
            layout->coding = tried[i];
    }
    return scan->status == SCAN_CLEAN && (layout->coding == CODING_IDENTITY || start_decoder(scan));
}

/* Only text is sure not to be in a coding that cannot be read. */
static bool check_coding(struct scan *scan)
{
    struct body *body = scan->body;
    if (body->layout.is_labelled && !choose_decoder(scan))
        return false;
    return body->layout.is_rpc || body->layout.coding != CODING_UNKNOWN ||
           bytes_are_text(buf_slice(&body->stored.text)) || scan_fail(scan, SCAN_UNREADABLE);
}

static bool unwrap(struct scan *scan, struct slice block)
{
    struct body *body = scan->body;
    /* A copy of an S3 object may keep this label without the chunks. */
    if (body->layout.is_chunked && !body->layout.is_streaming && block.len > 0) {
        body->layout.is_chunked = body->layout.is_streaming = chunks_may_start(block);
    }
    if (!body->layout.is_chunked) {
        buf_add(&body->stored.text, block);
        return true;
    }
    if (!chunks_read(&body->chunks, block, &body->stored.text, &body->framing.text) ||
        (body->is_last && !chunks_are_complete(&body->chunks)))
        return scan_fail(scan, SCAN_UNREADABLE);
    return window_search(scan, &body->framing, body->is_last);
}

/* Compressed bytes are searched as they are too: gzip and zstd have room for comments. */
static void start_block(struct scan *scan, bool is_last, struct buf *out)
{
    struct body *body = scan->body;
    struct slice block = slice_skip(buf_slice(&body->held), buf_len(&body->held) - body->fresh);
    body->fresh = 0;
    body->is_last = is_last;
    if (!unwrap(scan, block) || !window_search(scan, &body->stored, is_last) || !check_coding(scan))
        return;
    body->undecoded = buf_len(&body->stored.text) - body->stored.seen;
    if (body->decoder != NULL)
        decode_step(scan, out);
    else
        release(scan, out);
}

/* Takes from IN until WANTED bytes are fresh. Returns whether they are. */
static bool fill(struct scan *scan, struct buf *in, size_t wanted)
{
    struct body *body = scan->body;
    size_t count = size_min(buf_len(in), wanted - body->fresh);
    buf_move_front(&body->held, in, count);
    body->fresh += count;
    return body->held.failed ? scan_fail(scan, SCAN_NO_MEMORY) : body->fresh == wanted;
}

static bool start_message(struct scan *scan)
{
    struct body *body = scan->body;
    struct slice prefix = buf_slice(&body->held);
    uint64_t compressed = 0;
    if (!slice_take_number(&prefix, 1, &compressed) || compressed > 1 ||
        !slice_take_number(&prefix, RPC_PREFIX - 1, &body->remaining))
        return scan_fail(scan, SCAN_UNREADABLE);
    body->fresh = 0;
    body->in_message = true;
    return compressed == 0 || start_decoder(scan);
}

static void run_rpc(struct scan *scan, struct buf *in, struct buf *out)
{
    struct body *body = scan->body;
    if (!body->in_message && !(fill(scan, in, RPC_PREFIX) && start_message(scan)))
        return;
    size_t size = size_min(body->block_size, (size_t)body->remaining);
    if (!fill(scan, in, size))
        return;
    body->remaining -= size;
    start_block(scan, body->remaining == 0, out);
}

static enum scan_status outcome(struct scan *scan, const struct buf *out)
{
    if (out->failed)
        (void)scan_fail(scan, SCAN_NO_MEMORY);
    return scan->status;
}

enum scan_status scan_body_run(struct scan *scan, struct buf *in, struct buf *out)
{
    if (scan->status != SCAN_CLEAN)
        return scan->status;
    struct body *body = scan->body;
    ENSURE(body != NULL);
    if (is_idle(scan))
        buf_move(out, in);
    else if (body->is_decoding)
        decode_step(scan, out);
    else if (body->layout.is_rpc)
        run_rpc(scan, in, out);
    else if (fill(scan, in, body->block_size))
        start_block(scan, false, out);
    return outcome(scan, out);
}

enum scan_status scan_body_end(struct scan *scan, struct buf *out)
{
    if (scan->status != SCAN_CLEAN || is_idle(scan))
        return scan->status;
    struct body *body = scan->body;
    ENSURE(body != NULL && !body->is_decoding);
    if (!body->layout.is_rpc)
        start_block(scan, true, out);
    else if (body->in_message || body->fresh > 0)
        (void)scan_fail(scan, SCAN_UNREADABLE);
    return outcome(scan, out);
}
