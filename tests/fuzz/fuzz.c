#include "tests/fuzz/fuzz.h"

#include "base/encode.h"
#include "http/h1.h"
#include "policy/config/config.h"
#include "tests/unit/samples.h"

#include <errno.h>
#include <seccomp.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_PIECES 512

const struct fuzz_target fuzz_targets[] = {
    {"coding", fuzz_coding},
    {"control", fuzz_control},
    {"dns", fuzz_dns},
    {"git", fuzz_git},
    {"github", fuzz_github},
    {"graphql", fuzz_graphql},
    {"h1", fuzz_h1},
    {"h2", fuzz_h2},
    {"hello", fuzz_hello},
    {"ipc", fuzz_ipc},
    {"json", fuzz_json},
    {"judge", fuzz_judge},
    {"mcp", fuzz_mcp},
    {"place", fuzz_place},
    {"policy", fuzz_policy},
    {"postgres", fuzz_postgres},
    {"remote", fuzz_remote},
    {"route", fuzz_route},
    {"scanner", fuzz_scanner},
    {"scrubber", fuzz_scrubber},
    {"ssh", fuzz_ssh},
    {"socks", fuzz_socks},
    {"stored", fuzz_stored},
    {"token", fuzz_token},
    {"url", fuzz_url},
    {"usage", fuzz_usage},
    {"websocket", fuzz_websocket},
    {"terminal", fuzz_terminal},
};
const size_t fuzz_target_count = COUNT_OF(fuzz_targets);

/* An input can store a command. The linker sends our calls here, and not the sanitizers'. */
int refuse_spawn(void) __asm__("__wrap_posix_spawn");
int refuse_spawn_by_name(void) __asm__("__wrap_posix_spawnp");

int refuse_spawn(void)
{
    return EPERM;
}

int refuse_spawn_by_name(void)
{
    return EPERM;
}

void fuzz_start(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    ENSURE(filter != NULL && sodium_init() >= 0);
    ENSURE(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(socket), 0) == 0);
    ENSURE(seccomp_load(filter) == 0);
    seccomp_release(filter);
}

size_t fuzz_choose(struct slice *input, size_t bound)
{
    uint64_t byte = '0';
    (void)!slice_take_number(input, 1, &byte);
    return (uint8_t)(byte - '0') % bound;
}

void fuzz_replace(struct buf *out, struct slice text, const char *mark, struct slice value)
{
    while (text.len > 0) {
        size_t at = slice_search(text, slice_of(mark));
        buf_add(out, slice_head(text, at));
        if (at < text.len)
            buf_add(out, value);
        text = slice_skip(text, at + strlen(mark));
    }
}

bool fuzz_contains(struct slice text, struct slice part)
{
    return slice_search(text, part) < text.len;
}

bool fuzz_is_printable(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = slice_at(text, i);
        if ((c < ' ' && c != '\n') || c > '~')
            return false;
    }
    return true;
}

static void show(struct slice text)
{
    struct buf quoted = {0};
    json_quote(&quoted, slice_head(text, 2000));
    fprintf(stderr, "%zu bytes: %s\n", text.len, buf_text(&quoted));
    buf_free(&quoted);
}

void fuzz_compare(struct slice a, struct slice b, const char *file, int line)
{
    if (slice_equal(a, b))
        return;
    show(a);
    show(b);
    diag_abort("the two are the same", file, line);
}

bool pieces_next(struct pieces *pieces, struct slice *piece)
{
    size_t size = pieces->largest > 0 ? 1 + sample_below(pieces->largest) : SIZE_MAX;
    struct slice next = slice_head(pieces->rest, size);
    pieces->rest = slice_skip(pieces->rest, next.len);
    free(pieces->copy);
    pieces->copy = NULL;
    if (next.len == 0)
        return false;
    pieces->copy = memcpy(must_alloc(next.len), next.ptr, next.len);
    *piece = slice_make(pieces->copy, next.len);
    return true;
}

static void read_cut(pieces_reader *read, void *context, struct pieces pieces, struct buf *outcome)
{
    sample_seed(pieces.rest.len);
    read(&pieces, context, outcome);
    free(pieces.copy);
}

void fuzz_any_split(pieces_reader *read, void *context, struct slice input, struct buf *outcome)
{
    const size_t sizes[] = {1 + input.len / 3, 1 + input.len / MOST_PIECES * 8};
    read_cut(read, context, (struct pieces){.rest = input}, outcome);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct buf again = {0};
        read_cut(read, context, (struct pieces){.rest = input, .largest = sizes[i]}, &again);
        ENSURE_SAME(buf_slice(outcome), buf_slice(&again));
        buf_free(&again);
    }
}

static enum filter_status drain(struct filter *filter, struct buf *in, struct buf *out)
{
    enum filter_status status = FILTER_OK;
    while (status == FILTER_OK && (buf_len(in) > 0 || filter->ops->has_more(filter)))
        status = filter->ops->run(filter, in, out);
    (void)filter->ops->footprint(filter);
    return status;
}

enum filter_status fuzz_filter(struct filter *filter, struct pieces *pieces, struct buf *out)
{
    enum filter_status status = FILTER_OK;
    struct buf in = {0};
    ENSURE(filter != NULL);
    for (struct slice piece; status == FILTER_OK && pieces_next(pieces, &piece);) {
        buf_add(&in, piece);
        status = drain(filter, &in, out);
    }
    if (status == FILTER_OK)
        status = filter->ops->finish(filter, out);
    if (status == FILTER_OK)
        status = drain(filter, &in, out);
    buf_free(&in);
    filter_free(filter);
    return status;
}

bool fuzz_take_request(struct slice *input, struct head *head)
{
    static const struct head_limits limits = {.size = 8192, .fields = 64, .target = 4096};
    struct h1_parser *parser = h1_parser_for_request(&limits);
    struct message message = {0};
    bool ok = h1_parse(parser, input, &message) == H1_HEAD;
    h1_parser_free(parser);
    *head = message.head;
    message.head = (struct head){0};
    message_free(&message);
    return ok;
}

struct config *fuzz_config(const char *text)
{
    struct error error;
    struct config *config = config_parse(slice_of(text), "policy", &error);
    if (config == NULL)
        diag_abort(error.text, __FILE__, __LINE__);
    return config;
}
