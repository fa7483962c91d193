#include "audit/proof.h"

#include "audit/diagnostic.h"
#include "audit/diagnostic_check.h"
#include "audit/diagnostic_list.h"
#include "base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

struct walk {
    const struct audit_public_key *key;
    struct audit_proof proof;
    struct audit_span span;
    uint64_t span_seq; /* of the span's first line */
    struct audit_link last;
    struct buf last_text;
    struct diagnostic_check diagnostics;
    char last_time[CLOCK_TEXT_SIZE];
    bool is_running, has_stopped;
    bool claims_start;
};

static bool take_other_line(struct walk *walk, const struct audit_input *input, struct slice text,
                            struct error *error)
{
    if (audit_is_diagnostic(text))
        diagnostic_check_add(&walk->diagnostics, input);
    else if (slice_starts(text, "vaultproxy") && !slice_has(text, '{'))
        walk->proof.unchecked++;
    else if (slice_ends(text, "\r") || slice_starts(text, "\xef\xbb\xbf") ||
             slice_starts(text, "\xff\xfe"))
        return FAIL(error, "this line has a carriage return or a byte order mark, which the proxy "
                           "does not write: save the log byte for byte");
    else if (!slice_starts(text, "{") && slice_search(text, SLICE(" {\"")) < text.len)
        return FAIL(error, "this line was edited, or has a prefix: get the log without "
                           "--timestamps or --prefix");
    else
        return FAIL(error, "this line was edited or inserted: it is neither a version 1 audit line "
                           "nor a diagnostic");
    return true;
}

/* Ends the span, of which the last SIGNED_LINES are proven. */
static void close_span(struct walk *walk, uint64_t signed_lines)
{
    if (signed_lines < walk->span.count && walk->proof.first_unsigned_seq == 0)
        walk->proof.first_unsigned_seq = walk->span_seq;
    diagnostic_check_settle(&walk->diagnostics, signed_lines == walk->span.count);
    walk->proof.signed_lines += signed_lines;
    walk->span.count = 0;
}

static bool check_order(struct walk *walk, const struct audit_line *line, struct error *error)
{
    uint64_t seq = line->link.seq;
    if (strcmp(line->link.chain, walk->last.chain) != 0)
        return FAIL(error,
                    "this line belongs to chain %s, and those before it to %s: one was edited, or "
                    "these are the logs of two replicas, which must be verified apart",
                    line->link.chain, walk->last.chain);
    if (audit_line_restarts(line, &walk->last, walk->last_time)) {
        close_span(walk, 0);
        walk->proof.crashes++;
        walk->is_running = false;
        return true;
    }
    if (seq <= walk->last.seq)
        return FAIL(
            error, "lines were edited, reordered or repeated: seq %" PRIu64 " follows seq %" PRIu64,
            seq, walk->last.seq);
    if (seq > walk->last.seq + 1)
        return FAIL(error,
                    "lines were edited, removed or reordered: seq %" PRIu64 " follows seq %" PRIu64
                    "; if the lines between are in another file, give that too",
                    seq, walk->last.seq);
    return slice_is(line->prev, walk->last.mac) ||
           FAIL(error, "this line or the one before it was edited or replaced");
}

static bool take_signature(struct walk *walk, const struct audit_line *line, struct error *error)
{
    struct audit_signature signature;
    if (!audit_signature_read(line, walk->key, &signature, error))
        return false;
    /* Some of the lines that the first signature covers may have been rotated away. */
    if (signature.lines > walk->proof.lines)
        close_span(walk, 0);
    else if (audit_signature_covers(&signature, &walk->span))
        close_span(walk, signature.lines);
    else
        return FAIL(error,
                    "a line from seq %" PRIu64 " to %" PRIu64
                    " was edited: they are not the lines that this one signed",
                    line->link.seq - signature.lines, line->link.seq - 1);
    walk->proof.signed_lines++;
    return true;
}

static bool has_member(const struct audit_line *line, const char *member)
{
    return slice_search(line->members, slice_of(member)) < line->members.len;
}

static void note_event(struct walk *walk, const struct audit_line *line)
{
    if (slice_is(line->event, "startup")) {
        walk->proof.crashes += walk->is_running;
        walk->is_running = true;
        walk->has_stopped = false;
        walk->proof.has_older_run |= !has_member(line, ",\"" AUDIT_LISTS_DIAGNOSTICS "\":true");
    } else if (slice_is(line->event, AUDIT_DIAGNOSTICS_EVENT)) {
        diagnostic_check_list(&walk->diagnostics, line);
    } else if (slice_is(line->event, "shutdown")) {
        walk->is_running = false;
        walk->has_stopped = true;
    } else if (line->first_seq > 0 && line->first_seq == walk->proof.first_seq) {
        walk->claims_start |= has_member(line, AUDIT_FIRST_RUN);
    }
}

static bool visit(struct walk *walk, const struct audit_input *input, struct error *error)
{
    struct slice text = slice_of(input->text);
    struct audit_line line;
    if (!slice_ends(text, "\n"))
        return slice_starts(text, "\xff\xfe")
                   ? take_other_line(walk, input, text, error)
                   : FAIL(error, "this line is unfinished: it was cut, edited or inserted");
    text.len--;
    if (!audit_line_read(text, &line))
        return take_other_line(walk, input, text, error);
    if (walk->proof.lines == 0)
        walk->proof.first_seq = line.link.seq;
    else if (!check_order(walk, &line, error))
        return false;
    if (!audit_line_is_signature(&line)) {
        if (walk->span.count == 0)
            walk->span_seq = line.link.seq;
        audit_span_add(&walk->span, text);
        note_event(walk, &line);
    } else if (!take_signature(walk, &line, error)) {
        return false;
    }
    walk->proof.lines++;
    walk->last = line.link;
    buf_truncate(&walk->last_text, 0);
    buf_add(&walk->last_text, slice_of(input->text));
    text_format(walk->last_time, sizeof walk->last_time, "%.*s", SLICE_ARG(line.time));
    return true;
}

/* A file is read on while its next line could be the chain's, or is no audit line. */
static bool walk_inputs(struct walk *walk, struct audit_input *inputs, size_t count,
                        struct error *error)
{
    for (struct audit_input *input = audit_input_earliest(inputs, count); input != NULL;) {
        if (!visit(walk, input, error))
            return audit_blame(input->place, error);
        bool was_audit_line = input->seq > 0;
        if (!audit_input_advance(input, NULL, error))
            return false;
        if (!input->has_line || input->seq > walk->last.seq + 1 ||
            (!was_audit_line && walk->proof.lines == 0))
            input = audit_input_earliest(inputs, count);
    }
    return true;
}

static void hash_last_line(struct walk *walk)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    struct slice text = buf_slice(&walk->last_text);
    ENSURE(crypto_hash_sha256(hash, (const unsigned char *)text.ptr, text.len) == 0);
    (void)sodium_bin2hex(walk->proof.last_hash, sizeof walk->proof.last_hash, hash, sizeof hash);
}

static bool conclude(struct walk *walk, struct error *error)
{
    struct audit_proof *proof = &walk->proof;
    proof->unsigned_tail = walk->span.count;
    close_span(walk, 0);
    proof->last_seq = walk->last.seq;
    hash_last_line(walk);
    proof->has_start = proof->first_seq == 1 || walk->claims_start;
    proof->ends_with_shutdown = walk->has_stopped && proof->unsigned_tail == 0;
    if (proof->lines == 0)
        return FAIL(error, "there are no audit lines to verify");
    return proof->signed_lines > 0 ||
           FAIL(error, "no line is signed, so nothing is proven: the signatures were removed, or "
                       "the log is from a version that did not sign and needs the vault to verify");
}

bool audit_prove(const struct audit_public_key *key, const char *const *paths, size_t count,
                 struct audit_proof *proof, struct error *error)
{
    ENSURE(count > 0 && sodium_init() >= 0);
    struct walk *walk = must_alloc(sizeof *walk);
    struct audit_input *inputs = must_alloc(count * sizeof *inputs);
    walk->key = key;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = audit_input_open(&inputs[i], paths[i], NULL, error);
    ok = ok && walk_inputs(walk, inputs, count, error) && conclude(walk, error) &&
         diagnostic_check_finish(&walk->diagnostics, &walk->proof, error);
    for (size_t i = 0; i < count; i++) {
        walk->proof.unchecked += inputs[i].is_torn || inputs[i].may_go_on;
        audit_input_close(&inputs[i]);
    }
    *proof = walk->proof;
    diagnostic_check_free(&walk->diagnostics);
    buf_free(&walk->last_text);
    free(inputs);
    free(walk);
    return ok;
}

bool audit_proof_is_complete(const struct audit_proof *proof)
{
    return proof->signed_lines == proof->lines && proof->has_start && proof->ends_with_shutdown &&
           proof->crashes == 0 && proof->unchecked == 0 &&
           (proof->signed_diagnostics == proof->diagnostics || proof->has_older_run);
}
