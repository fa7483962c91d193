#include "http/coding.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <isa-l/igzip_lib.h>
#include <malloc.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define FREE_OUTPUT ((uint64_t)1 << 20)
#define ZSTD_LONGEST_HEADER 18
#define ZSTD_WINDOW_LOG 23
#define ZLIB_BEFORE_BLOCK 128             /* in `data_type` */
#define ZLIB_FOOTPRINT ((size_t)40 << 10) /* its largest window, and its tables */

struct decoder {
    const struct codec *codec;
    uint64_t ratio_limit, taken, given;
    bool in_stream; /* inside a gzip member, a zstd frame or the one stream of the others */
    bool has_more;
    z_stream zlib;
    struct inflate_state *isal;
    bool in_gzip_header;
    BrotliDecoderState *brotli;
    size_t brotli_footprint;
    ZSTD_DCtx *zstd;
    uint64_t frame_start; /* what had been taken when the zstd frame began */
};

/* One call of a library: what it is offered, and what it did. */
struct step {
    struct slice in;
    uint8_t *out;
    size_t room;
    size_t taken, given;
    bool ended;
};

static enum decoder_status gzip_begin(struct decoder *decoder, uint8_t first)
{
    (void)first;
    int result = decoder->taken == 0 ? inflateInit2(&decoder->zlib, MAX_WBITS + 16)
                                     : inflateReset(&decoder->zlib);
    return result == Z_OK ? DECODER_OK : DECODER_NO_MEMORY;
}

static enum decoder_status deflate_begin(struct decoder *decoder, uint8_t first)
{
    if (decoder->taken > 0)
        return DECODER_CORRUPT;
    /* As bare deflate, the wrapper's first byte would be a stored block with dirty padding. */
    bool wrapped = (first & 0x8f) == Z_DEFLATED;
    int result = inflateInit2(&decoder->zlib, wrapped ? MAX_WBITS : -MAX_WBITS);
    return result == Z_OK ? DECODER_OK : DECODER_NO_MEMORY;
}

static enum decoder_status zlib_inflate(struct decoder *decoder, struct step *step, int flush)
{
    z_stream *zlib = &decoder->zlib;
    zlib->next_in = (const Bytef *)step->in.ptr;
    zlib->avail_in = (uInt)step->in.len;
    zlib->next_out = step->out;
    zlib->avail_out = (uInt)step->room;
    int result = inflate(zlib, flush);
    step->taken = step->in.len - zlib->avail_in;
    step->given = step->room - zlib->avail_out;
    step->ended = result == Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR)
        return DECODER_OK;
    return result == Z_MEM_ERROR ? DECODER_NO_MEMORY : DECODER_CORRUPT;
}

static enum decoder_status zlib_step(struct decoder *decoder, struct step *step)
{
    return zlib_inflate(decoder, step, Z_NO_FLUSH);
}

static enum decoder_status isal_begin(struct decoder *decoder, uint8_t first)
{
    if (decoder->isal == NULL)
        decoder->isal = calloc(1, sizeof *decoder->isal);
    if (decoder->isal == NULL)
        return DECODER_NO_MEMORY;
    isal_inflate_init(decoder->isal);
    decoder->isal->crc_flag = ISAL_GZIP_NO_HDR_VER;
    decoder->in_gzip_header = true;
    return gzip_begin(decoder, first);
}

/* zlib reads and checks a member's header. ISA-L reads its blocks, and checks its trailer. */
static enum decoder_status isal_step(struct decoder *decoder, struct step *step)
{
    if (decoder->in_gzip_header) {
        enum decoder_status status = zlib_inflate(decoder, step, Z_BLOCK);
        decoder->in_gzip_header = (decoder->zlib.data_type & ZLIB_BEFORE_BLOCK) == 0;
        return status;
    }
    struct inflate_state *isal = decoder->isal;
    /* The library only reads its input, but does not declare it const. */
    memcpy((void *)&isal->next_in, (const void *)&step->in.ptr, sizeof isal->next_in);
    isal->avail_in = (uint32_t)step->in.len;
    isal->next_out = step->out;
    isal->avail_out = (uint32_t)step->room;
    int result = isal_inflate(isal);
    step->taken = step->in.len - isal->avail_in;
    step->given = step->room - isal->avail_out;
    step->ended = isal->block_state == ISAL_BLOCK_FINISH;
    return result == ISAL_DECOMP_OK ? DECODER_OK : DECODER_CORRUPT;
}

static void *counted_alloc(void *footprint, size_t size)
{
    void *block = malloc(size);
    *(size_t *)footprint += malloc_usable_size(block);
    return block;
}

static void counted_free(void *footprint, void *block)
{
    *(size_t *)footprint -= malloc_usable_size(block);
    free(block);
}

static enum decoder_status brotli_begin(struct decoder *decoder, uint8_t first)
{
    (void)first;
    if (decoder->brotli != NULL)
        return DECODER_CORRUPT;
    decoder->brotli =
        BrotliDecoderCreateInstance(counted_alloc, counted_free, &decoder->brotli_footprint);
    return decoder->brotli != NULL ? DECODER_OK : DECODER_NO_MEMORY;
}

static enum decoder_status brotli_step(struct decoder *decoder, struct step *step)
{
    const uint8_t *in = (const uint8_t *)step->in.ptr;
    uint8_t *out = step->out;
    size_t left = step->in.len;
    size_t room = step->room;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(decoder->brotli, &left, &in, &room, &out, NULL);
    step->taken = step->in.len - left;
    step->given = step->room - room;
    step->ended = result == BROTLI_DECODER_RESULT_SUCCESS;
    if (result != BROTLI_DECODER_RESULT_ERROR)
        return DECODER_OK;
    BrotliDecoderErrorCode code = BrotliDecoderGetErrorCode(decoder->brotli);
    bool is_alloc = code <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES &&
                    code >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES;
    return is_alloc ? DECODER_NO_MEMORY : DECODER_CORRUPT;
}

static enum decoder_status zstd_begin(struct decoder *decoder, uint8_t first)
{
    /* The library may also read formats from before 1.0, which the window's cap doesn't bind. */
    if (first != (ZSTD_MAGICNUMBER & 0xff) && (first & 0xf0) != (ZSTD_MAGIC_SKIPPABLE_START & 0xf0))
        return DECODER_CORRUPT;
    decoder->frame_start = decoder->taken;
    if (decoder->zstd != NULL)
        return DECODER_OK;
    decoder->zstd = ZSTD_createDCtx();
    if (decoder->zstd == NULL)
        return DECODER_NO_MEMORY;
    size_t result = ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG);
    ENSURE(!ZSTD_isError(result));
    return DECODER_OK;
}

/*
 * A frame's header goes in byte by byte. Given a frame whole, the library takes a short cut with
 * other checks, so the verdict would depend on how the bytes arrived.
 */
static enum decoder_status zstd_step(struct decoder *decoder, struct step *step)
{
    bool in_header = decoder->taken - decoder->frame_start < ZSTD_LONGEST_HEADER;
    ZSTD_inBuffer in = {step->in.ptr, size_min(step->in.len, in_header ? 1 : SIZE_MAX), 0};
    ZSTD_outBuffer out = {step->out, step->room, 0};
    size_t result = ZSTD_decompressStream(decoder->zstd, &out, &in);
    step->taken = in.pos;
    step->given = out.pos;
    step->ended = result == 0;
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return DECODER_NO_MEMORY;
    return ZSTD_isError(result) ? DECODER_CORRUPT : DECODER_OK;
}

static const struct codec {
    /* Called at the start, and whenever more bytes follow the end of a stream. */
    enum decoder_status (*begin)(struct decoder *decoder, uint8_t first);
    enum decoder_status (*step)(struct decoder *decoder, struct step *step);
} codecs[CODING_COUNT] = {
    [CODING_GZIP] = {gzip_begin, zlib_step},
    [CODING_DEFLATE] = {deflate_begin, zlib_step},
    [CODING_BROTLI] = {brotli_begin, brotli_step},
    [CODING_ZSTD] = {zstd_begin, zstd_step},
};

struct decoder *decoder_new(enum coding coding, uint64_t ratio_limit)
{
    ENSURE(coding < CODING_COUNT && codecs[coding].step != NULL);
    struct decoder *decoder = calloc(1, sizeof *decoder);
    if (decoder != NULL) {
        decoder->codec = &codecs[coding];
        decoder->ratio_limit = ratio_limit;
    }
    return decoder;
}

struct decoder *decoder_new_final(enum coding coding, uint64_t ratio_limit)
{
    static const struct codec isal = {isal_begin, isal_step};
    struct decoder *decoder = decoder_new(coding, ratio_limit);
    if (decoder != NULL && coding == CODING_GZIP)
        decoder->codec = &isal;
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (decoder == NULL)
        return;
    (void)inflateEnd(&decoder->zlib);
    free(decoder->isal);
    BrotliDecoderDestroyInstance(decoder->brotli);
    (void)ZSTD_freeDCtx(decoder->zstd);
    free(decoder);
}

bool coding_is_too_dense(uint64_t taken, uint64_t given, uint64_t ratio_limit)
{
    uint64_t earned = 0;
    return given > FREE_OUTPUT && !__builtin_mul_overflow(taken, ratio_limit, &earned) &&
           given - FREE_OUTPUT > earned;
}

static enum decoder_status take_step(struct decoder *decoder, struct step *step)
{
    const struct codec *codec = decoder->codec;
    enum decoder_status status =
        decoder->in_stream ? DECODER_OK : codec->begin(decoder, slice_at(step->in, 0));
    if (status == DECODER_OK)
        status = codec->step(decoder, step);
    if (status != DECODER_OK)
        return status;
    decoder->taken += step->taken;
    decoder->given += step->given;
    decoder->in_stream = !step->ended;
    decoder->has_more = !step->ended && step->given == step->room;
    if (step->in.len > 0 && step->taken == 0 && step->given == 0 && !step->ended)
        return DECODER_CORRUPT;
    return coding_is_too_dense(decoder->taken, decoder->given, decoder->ratio_limit)
               ? DECODER_TOO_DENSE
               : DECODER_OK;
}

enum decoder_status decoder_run(struct decoder *decoder, struct slice *in, struct buf *out)
{
    size_t room = DECODER_STEP;
    while (room > 0 && (in->len > 0 || decoder->has_more)) {
        struct step step = {.in = slice_head(*in, DECODER_STEP), .room = room};
        step.out = (uint8_t *)buf_reserve(out, room);
        if (step.out == NULL)
            return DECODER_NO_MEMORY;
        enum decoder_status status = take_step(decoder, &step);
        if (status != DECODER_OK)
            return status;
        *in = slice_skip(*in, step.taken);
        buf_commit(out, step.given);
        room -= step.given;
    }
    return DECODER_OK;
}

bool decoder_has_more(const struct decoder *decoder)
{
    return decoder->has_more;
}

size_t decoder_footprint(const struct decoder *decoder)
{
    return decoder->brotli_footprint + ZSTD_sizeof_DCtx(decoder->zstd) +
           (decoder->isal != NULL ? sizeof *decoder->isal : 0) +
           (decoder->zlib.state != NULL ? ZLIB_FOOTPRINT : 0);
}

bool decoder_is_complete(const struct decoder *decoder)
{
    return !decoder->in_stream;
}
