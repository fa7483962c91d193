#include "cli/draft/history.h"

#include "audit/gzip.h"
#include "audit/line.h"
#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct reading {
    struct history *history;
    const char *session, *profile; /* NULL: any */
    struct table chosen_sessions;  /* a `denials` line names no profile */
};

static bool is_chosen(const struct reading *reading, const json_t *line)
{
    return line_name(line, "session") != NULL && line_name(line, "profile") != NULL &&
           (reading->session == NULL || slice_is(line_text(line, "session"), reading->session)) &&
           (reading->profile == NULL || slice_is(line_text(line, "profile"), reading->profile));
}

static void take_request(struct reading *reading, const json_t *line)
{
    struct history *history = reading->history;
    struct logged_request request;
    bool chosen = is_chosen(reading, line);
    if (chosen)
        table_put(&reading->chosen_sessions, line_text(line, "session"), reading);
    if (!logged_request_read(&request, line)) {
        history->illegible += chosen;
    } else if (request.session != NULL && request.profile != NULL &&
               !host_is_self_service(&request.to.host)) {
        history->visits += chosen;
        history->on_request(history->context, &request, line, chosen);
    }
}

static bool take_line(struct reading *reading, const json_t *line, struct error *error)
{
    struct history *history = reading->history;
    struct slice event = line_text(line, "event");
    if (event.len == 0)
        return FAIL(error, "this is not an audit line; give a log such as audit.jsonl");
    if (json_get_integer(line, "v") != 1)
        return FAIL(error, "this line is not of version 1; use the vaultproxy that wrote it");
    if (slice_is(event, "request"))
        take_request(reading, line);
    else if (slice_is(event, "session_create") && history->on_session != NULL)
        history->on_session(history->context, line);
    else if (slice_is(event, "denials") &&
             table_get(&reading->chosen_sessions, line_text(line, "session")) != NULL)
        history->unlisted += (uint64_t)json_get_integer(line, "count");
    return true;
}

static bool read_lines(struct reading *reading, gzFile file, const char *path, struct error *error)
{
    char *text = must_alloc(AUDIT_LONGEST_LINE);
    bool ok = true;
    for (uint64_t number = 1; ok && gzgets(file, text, AUDIT_LONGEST_LINE) != NULL; number++) {
        json_t *line = json_loads(text, JSON_ALLOW_NUL, NULL);
        /* An unfinished last line is no fault, since the proxy may be writing it. */
        bool is_unfinished =
            line == NULL && text[0] == '{' && !slice_ends(slice_of(text), "\n") && gzeof(file);
        ok = is_unfinished || take_line(reading, line, error);
        if (!ok)
            error_prefix(error, "%s:%" PRIu64, path, number);
        json_decref(line);
    }
    free(text);
    int code = Z_OK;
    const char *message = gzerror(file, &code);
    return ok && (code == Z_OK || FAIL(error, "cannot read %s", message));
}

static bool read_file(struct reading *reading, const char *path, struct error *error)
{
    gzFile file = audit_gzip_open(path);
    if (file == NULL)
        return FAIL(error, "cannot open %s: %s", path, strerror(errno));
    bool ok = read_lines(reading, file, path, error);
    (void)gzclose(file);
    return ok;
}

bool history_read(struct history *history, const struct args *args, struct error *error)
{
    struct reading reading = {.history = history,
                              .session = args_value(args, "session"),
                              .profile = args_value(args, "profile")};
    char *own = paths_in_home(args_paths(args), HOME_AUDIT);
    bool ok = args_operand(args, 0) != NULL || read_file(&reading, own, error);
    for (size_t i = 0; ok && args_operand(args, i) != NULL; i++)
        ok = read_file(&reading, args_operand(args, i), error);
    free(own);
    table_free(&reading.chosen_sessions, NULL);
    if (ok && history->visits + history->illegible == 0)
        return FAIL(error, "the log has no request%s; if it was rotated, name the older files",
                    reading.session != NULL   ? " of that session"
                    : reading.profile != NULL ? " of that profile"
                                              : "");
    return ok;
}

void history_print_gaps(const struct history *history, const char *prefix)
{
    if (history->illegible > 0)
        printf("%sLeft out as tunnels, or as masked or incomplete in the log: %" PRIu64 "\n",
               prefix, history->illegible);
    if (history->unlisted > 0)
        printf("%sDenials that the log only counts (limits.denial_rate): %" PRIu64 "\n", prefix,
               history->unlisted);
}
