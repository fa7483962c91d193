/* audit_verify, of audit.h. */
#include "audit/audit.h"

#include "audit/diagnostic.h"
#include "audit/input.h"
#include "base/clock.h"

#include <inttypes.h>
#include <stdlib.h>

struct walk {
    const struct audit_key *key;
    struct audit_link checkpoint; /* `seq` is 0 if there is none */
    bool met_checkpoint;
    struct audit_summary summary;

    struct audit_place here, first;
    struct audit_link last;
    char last_time[CLOCK_TEXT_SIZE];
    bool head_is_whole;
    /* After a gap, the walk goes on only to learn whether the missing line is further down. */
    struct audit_place gap;
    uint64_t gap_seq;
    bool takes_diagnostics;
};

static bool authenticate(const struct walk *walk, struct slice text, struct audit_line *line,
                         struct error *error)
{
    if (!slice_ends(text, "\n"))
        return FAIL(error, "this line is unfinished: it was cut, edited or inserted");
    if (!audit_line_read(slice_head(text, text.len - 1), line))
        return FAIL(error, "this line was edited or inserted: it is not a version 1 audit line");
    if (line->key_id != walk->key->id)
        return FAIL(error, "this line was edited, or belongs to another vault: it names a key that "
                           "this vault does not have");
    return audit_line_is_authentic(line, walk->key) ||
           FAIL(error, "this line was edited, or belongs to another vault: its MAC is wrong");
}

static bool check_order(struct walk *walk, const struct audit_line *line, struct error *error)
{
    uint64_t seq = line->link.seq;
    if (strcmp(line->link.chain, walk->last.chain) != 0)
        return FAIL(error, "this line belongs to chain %s, and those before it to %s",
                    line->link.chain, walk->last.chain);
    if (audit_line_restarts(line, &walk->last, walk->last_time))
        return true;
    if (seq <= walk->last.seq) {
        if (seq < walk->summary.first_seq && !walk->head_is_whole)
            walk->here = walk->first;
        return FAIL(error, "lines were reordered or repeated: seq %" PRIu64 " follows seq %" PRIu64,
                    seq, walk->last.seq);
    }
    if (seq > walk->last.seq + 1) {
        walk->gap = walk->here;
        walk->gap_seq = seq;
        return true;
    }
    return slice_is(line->prev, walk->last.mac) ||
           FAIL(error,
                "the line before this one was replaced: it is not the one that this follows");
}

static bool take_line(struct walk *walk, const struct audit_line *line, struct error *error)
{
    if (walk->summary.lines == 0) {
        walk->first = walk->here;
        walk->summary.first_seq = line->link.seq;
        walk->head_is_whole = line->link.seq == 1;
    } else if (!check_order(walk, line, error)) {
        return audit_blame(walk->here, error);
    }
    if (walk->gap_seq != 0)
        return true;
    walk->summary.lines++;
    walk->last = line->link;
    text_format(walk->last_time, sizeof walk->last_time, "%.*s", SLICE_ARG(line->time));
    walk->head_is_whole |= line->first_seq == walk->summary.first_seq;
    walk->met_checkpoint |= strcmp(line->link.mac, walk->checkpoint.mac) == 0;
    return true;
}

static bool visit(struct walk *walk, struct slice text, struct error *error)
{
    struct audit_line line;
    bool is_authentic = authenticate(walk, text, &line, error);
    if (walk->gap_seq == 0)
        return is_authentic ? take_line(walk, &line, error) : audit_blame(walk->here, error);
    if (!is_authentic || line.link.seq != walk->last.seq + 1)
        return true;
    error_format(error, "lines were reordered: seq %" PRIu64 " belongs here, and is at %s:%" PRIu64,
                 line.link.seq, walk->here.path, walk->here.line);
    return audit_blame(walk->gap, error);
}

static bool skip_diagnostics(struct walk *walk, struct audit_input *input, struct error *error)
{
    while (walk->takes_diagnostics && input->has_line && input->seq == 0 &&
           slice_ends(slice_of(input->text), "\n") && audit_is_diagnostic(slice_of(input->text))) {
        walk->summary.diagnostics++;
        if (!audit_input_advance(input, walk->key, error))
            return false;
    }
    return true;
}

/*
 * The chain may alternate between files: a proxy can log to standard output, and vaultctl to the
 * file meanwhile.
 */
static bool walk_inputs(struct walk *walk, struct audit_input *inputs, size_t count,
                        struct error *error)
{
    for (struct audit_input *input = audit_input_earliest(inputs, count); input != NULL;) {
        walk->here = input->place;
        if (!visit(walk, slice_of(input->text), error) ||
            !audit_input_advance(input, walk->key, error) || !skip_diagnostics(walk, input, error))
            return false;
        if (!input->has_line || input->seq > walk->last.seq + 1)
            input = audit_input_earliest(inputs, count);
    }
    return true;
}

static bool check_gaps(const struct walk *walk, struct error *error)
{
    if (walk->summary.lines > 0 && !walk->head_is_whole) {
        error_format(error,
                     "lines were removed before this one: it has seq %" PRIu64
                     ", and the proxy began no file there",
                     walk->summary.first_seq);
        return audit_blame(walk->first, error);
    }
    if (walk->gap_seq == 0)
        return true;
    error_format(error,
                 "lines were removed before this one: seq %" PRIu64 " is missing, and the next is "
                 "seq %" PRIu64,
                 walk->last.seq + 1, walk->gap_seq);
    return audit_blame(walk->gap, error);
}

static bool reaches_checkpoint(const struct walk *walk)
{
    return walk->checkpoint.seq > 0 &&
           (walk->met_checkpoint || walk->summary.first_seq > walk->checkpoint.seq);
}

/* A torn line hides nothing if it is past the checkpoint, or the chain goes on in another file. */
static bool check_torn(const struct walk *walk, const struct audit_input *input,
                       struct error *error)
{
    if (!input->is_torn)
        return true;
    if (input->place.path == walk->here.path && !reaches_checkpoint(walk)) {
        error_format(error, "this line is unfinished: it was cut, or the proxy crashed while "
                            "writing it and will repair it when it starts");
        return audit_blame(input->place, error);
    }
    diag_log("warning: %s:%" PRIu64
             ": this line is unfinished, as after a crash, and was not checked",
             input->place.path, input->place.line);
    return true;
}

static bool check_end(const struct walk *walk, struct error *error)
{
    const struct audit_link *checkpoint = &walk->checkpoint;
    if (checkpoint->seq == 0)
        return true;
    if (walk->summary.lines > 0 && strcmp(walk->last.chain, checkpoint->chain) != 0)
        return FAIL(error,
                    "the log was replaced, or is another replica's: it has chain %s, and the "
                    "store's checkpoint has chain %s",
                    walk->last.chain, checkpoint->chain);
    if (reaches_checkpoint(walk))
        return true;
    if (walk->last.seq >= checkpoint->seq)
        return FAIL(error,
                    "the log was replaced: its seq %" PRIu64 " is not the line that the "
                    "store's checkpoint records",
                    checkpoint->seq);
    error_format(error,
                 "the tail was cut: the log ends before this line, at seq %" PRIu64
                 ", and the store's checkpoint is at seq %" PRIu64
                 "; if it was rotated, give all its files",
                 walk->last.seq, checkpoint->seq);
    return audit_blame((struct audit_place){walk->here.path, walk->here.line + 1}, error);
}

bool audit_verify(const struct audit_key *key, struct slice checkpoint, const char *const *paths,
                  size_t count, bool takes_diagnostics, struct audit_summary *summary,
                  struct error *error)
{
    ENSURE(count > 0);
    struct walk walk = {.key = key, .here = {paths[0], 0}, .takes_diagnostics = takes_diagnostics};
    if (checkpoint.len > 0 && !audit_link_read(checkpoint, &walk.checkpoint, error))
        return false;
    struct audit_input *inputs = must_alloc(count * sizeof *inputs);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = audit_input_open(&inputs[i], paths[i], key, error) &&
             skip_diagnostics(&walk, &inputs[i], error);
    ok = ok && walk_inputs(&walk, inputs, count, error) && check_gaps(&walk, error) &&
         check_end(&walk, error);
    for (size_t i = 0; ok && i < count; i++)
        ok = check_torn(&walk, &inputs[i], error);
    for (size_t i = 0; i < count; i++)
        audit_input_close(&inputs[i]);
    free(inputs);
    *summary = walk.summary;
    summary->last_seq = walk.last.seq;
    summary->checkpoint_seq = walk.checkpoint.seq;
    return ok;
}
