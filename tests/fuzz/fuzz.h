/* The fuzz targets, and what they share. docs/internals/fuzzing.md says how to run them. */
#pragma once

#include "base/buf.h"
#include "http/message.h"
#include "inspect/filter.h"

/* Aborts if a property fails. Returns whether the code under test accepted the input. */
typedef bool fuzz_function(struct slice input);

fuzz_function fuzz_coding, fuzz_control, fuzz_dns, fuzz_git, fuzz_github, fuzz_graphql, fuzz_h1,
    fuzz_h2, fuzz_hello, fuzz_ipc, fuzz_json, fuzz_judge, fuzz_mcp, fuzz_place, fuzz_policy,
    fuzz_postgres, fuzz_remote, fuzz_route, fuzz_scanner, fuzz_scrubber, fuzz_socks, fuzz_ssh,
    fuzz_stored, fuzz_terminal, fuzz_token, fuzz_url, fuzz_usage, fuzz_websocket;

struct fuzz_target {
    const char *name; /* its inputs are in corpus/NAME.txt */
    fuzz_function *run;
};

extern const struct fuzz_target fuzz_targets[];
extern const size_t fuzz_target_count;

/* Call first. From here on the process can open no socket, and our code can start no program. */
void fuzz_start(void);

/* Takes a byte, and gives a number below BOUND. The digits stand for themselves. */
size_t fuzz_choose(struct slice *input, size_t bound);

/* Appends TEXT with VALUE in place of each MARK. */
void fuzz_replace(struct buf *out, struct slice text, const char *mark, struct slice value);

bool fuzz_contains(struct slice text, struct slice part);
/* Whether it has only visible ASCII, spaces and line feeds. */
bool fuzz_is_printable(struct slice text);

/* Shows both and aborts, unless they are equal. */
#define ENSURE_SAME(a, b) fuzz_compare((a), (b), __FILE__, __LINE__)
void fuzz_compare(struct slice a, struct slice b, const char *file, int line);

/* An input as it arrives. */
struct pieces {
    struct slice rest;
    size_t largest; /* 0: it comes whole */
    char *copy;
};

/* Each piece has an allocation of its own, which lasts until the next call. */
MUST_USE bool pieces_next(struct pieces *pieces, struct slice *piece);

/* Appends to OUTCOME all that must not depend on how the input was cut. */
typedef void pieces_reader(struct pieces *pieces, void *context, struct buf *outcome);

/* Reads INPUT whole, which gives OUTCOME, then in large and in small pieces, which must agree. */
void fuzz_any_split(pieces_reader *read, void *context, struct slice input, struct buf *outcome);

/* Runs FILTER to its end, as the gateway does, and frees it. */
enum filter_status fuzz_filter(struct filter *filter, struct pieces *pieces, struct buf *out);

/* Moves INPUT past an HTTP/1 request's head, if it starts with one. Free HEAD either way. */
MUST_USE bool fuzz_take_request(struct slice *input, struct head *head);

/* Aborts unless TEXT is a valid policy. */
struct config *fuzz_config(const char *text);
