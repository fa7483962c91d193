#include "audit/input.h"

#include "audit/gzip.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>

#define WRITER_GRACE_MS 100

bool audit_blame(struct audit_place place, struct error *error)
{
    error_prefix(error, "%s:%" PRIu64, place.path, place.line);
    return false;
}

/* Only braces and strings count, since jq accepts numbers and escapes that jansson refuses. */
static bool closes_its_object(struct slice text)
{
    size_t depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = slice_at(text, i);
        if (c == '"')
            in_string = !in_string;
        else if (in_string)
            i += c == '\\';
        else if (c == '{')
            depth++;
        else if (c == '}' && --depth == 0)
            return true;
    }
    return false;
}

/* A torn line is one that no reader would accept, or an authentic one that lacks its newline. */
static bool could_be_torn(struct slice text, const struct audit_key *key)
{
    struct audit_line line;
    if (slice_ends(text, "\n") || !audit_line_could_start_with(text))
        return false;
    return !closes_its_object(text) ||
           (key != NULL && audit_line_read(text, &line) && audit_line_is_authentic(&line, key));
}

bool audit_input_advance(struct audit_input *input, const struct audit_key *key,
                         struct error *error)
{
    input->has_line = gzgets(input->file, input->text, AUDIT_LONGEST_LINE) != NULL;
    if (!input->has_line) {
        int code = Z_OK;
        const char *message = gzerror(input->file, &code);
        return code == Z_OK || FAIL(error, "cannot read %s", message);
    }
    struct slice text = slice_of(input->text);
    if (!slice_ends(text, "\n") && gzeof(input->file) && gzdirect(input->file)) {
        /* The proxy may be in the middle of writing it. */
        (void)poll(NULL, 0, WRITER_GRACE_MS);
        gzclearerr(input->file);
        (void)gzgets(input->file, &input->text[text.len], (int)(AUDIT_LONGEST_LINE - text.len));
        text = slice_of(input->text);
    }
    input->is_torn = gzeof(input->file) && could_be_torn(text, key);
    input->has_line = !input->is_torn;
    struct audit_line line;
    input->seq = audit_line_read(slice_cut(&text, '\n'), &line) ? line.link.seq : 0;
    input->place.line++;
    return true;
}

/* gzgets skips whatever follows the compressed data, and zgrep shows it as lines of the log. */
static bool check_gzip(struct audit_input *input, bool is_stdin, struct error *error)
{
    const char *path = input->place.path;
    struct stat status;
    input->may_go_on = is_stdin || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
    if (input->may_go_on) {
        diag_log("warning: %s can be read only once, so whatever follows its compressed data is "
                 "not checked",
                 path);
        return true;
    }
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return FAIL(error, "cannot open %s: %s", path, strerror(errno));
    bool ok = audit_gzip_is_whole(file);
    (void)fclose(file);
    return ok ||
           FAIL(error,
                "cannot read %s: it is damaged, or bytes were added after its compressed data",
                path);
}

bool audit_input_open(struct audit_input *input, const char *path, const struct audit_key *key,
                      struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    input->place.path = is_stdin ? "standard input" : path;
    input->text = must_alloc(AUDIT_LONGEST_LINE);
    input->file = audit_gzip_open(path);
    if (input->file == NULL)
        return FAIL(error, "cannot open %s: %s", path, strerror(errno));
    return (gzdirect(input->file) || check_gzip(input, is_stdin, error)) &&
           audit_input_advance(input, key, error);
}

struct audit_input *audit_input_earliest(struct audit_input *inputs, size_t count)
{
    struct audit_input *best = NULL;
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].has_line && (best == NULL || inputs[i].seq < best->seq))
            best = &inputs[i];
    }
    return best;
}

void audit_input_close(struct audit_input *input)
{
    (void)gzclose(input->file);
    free(input->text);
}
