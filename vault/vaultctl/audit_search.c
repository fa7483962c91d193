#include "vault/vaultctl/audit_search.h"

#include "audit/search/show.h"
#include "base/encode.h"
#include "policy/config/audit_output.h"
#include "vault/vaultctl/vaultctl.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct command_option filter_options[] = {AUDIT_FILTER_OPTIONS};

bool audit_filter_from_args(const struct args *args, struct audit_filter *filter,
                            struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(filter_options); i++) {
        const char *name = filter_options[i].name;
        for (size_t n = 0; args_nth(args, name, n) != NULL; n++) {
            if (audit_filter_add(filter, slice_of(name), slice_of(args_nth(args, name, n)), error))
                continue;
            error_format(error, "--%s", error->text);
            return false;
        }
    }
    return true;
}

static bool list_own_files(const struct paths *own, struct audit_paths *paths, struct error *error)
{
    char *replica = paths_in_home(own, HOME_REPLICA);
    if (access(replica, F_OK) == 0)
        diag_log("this covers one replica: for more, name the files of each");
    free(replica);
    if (config_file_audits_to_stdout(own->config))
        diag_log("warning: the policy sends the log to standard output, and those lines are not "
                 "here: name the collector's files");
    return audit_paths_add_directory(paths, own->home, HOME_AUDIT, error) &&
           (paths->count > 0 || FAIL(error,
                                     "%s has no " HOME_AUDIT ": name the log's files, or "
                                     "give another --home",
                                     own->home));
}

bool audit_paths_from_args(const struct args *args, struct audit_paths *paths, struct error *error)
{
    if (args_operand(args, 0) == NULL)
        return list_own_files(args_paths(args), paths, error);
    for (size_t i = 0; args_operand(args, i) != NULL; i++) {
        const char *path = args_operand(args, i);
        size_t before = paths->count;
        struct stat status;
        if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
            audit_paths_add(paths, path);
        else if (!audit_paths_add_directory(paths, path, HOME_AUDIT, error))
            return false;
        if (paths->count == before)
            return FAIL(error, "%s has no " HOME_AUDIT ": name the files in it", path);
    }
    return true;
}

struct printer {
    const struct audit_filter *filter;
    bool as_json;
    struct buf text;
    bool has_printed;
};

static bool print_line(void *context, struct slice line)
{
    struct printer *printer = context;
    if (!printer->as_json && audit_filter_hides_in_text(printer->filter, line))
        return true;
    (printer->as_json ? audit_show_json : audit_show_text)(&printer->text, line);
    struct slice text = buf_slice(&printer->text);
    bool ok = fwrite(text.ptr, 1, text.len, stdout) == text.len;
    buf_truncate(&printer->text, 0);
    printer->has_printed = true;
    return ok;
}

static bool search_files(const struct args *args, const struct audit_filter *filter,
                         audit_line_visit *visit, void *context, struct error *error)
{
    struct audit_paths paths = {0};
    struct audit_read_counts counts = {0};
    bool ok = audit_paths_from_args(args, &paths, error) &&
              audit_read(&paths, filter, visit, context, &counts, error);
    audit_paths_free(&paths);
    (void)fflush(stdout);
    audit_read_report(&counts);
    return ok && (counts.cut_files == 0 || FAIL(error, "not every file was read to its end"));
}

static void add_parameter(struct buf *target, const char *name, const char *value)
{
    if (slice_of(value).len == 0)
        return;
    buf_printf(target, "&%s=", name);
    percent_encode(target, slice_of(value));
}

/* Times are sent as they were understood here, in the user's zone and once for all pages. */
static void write_target(struct buf *target, const struct args *args,
                         const struct audit_filter *filter)
{
    buf_add_text(target, "/v1/audit?order=oldest&limit=1000");
    add_parameter(target, "since", filter->since);
    add_parameter(target, "until", filter->until);
    for (size_t i = 0; i < filter->count; i++)
        add_parameter(target, "q",
                      filter->terms[i].member == AUDIT_ANYWHERE ? filter->terms[i].text : NULL);
    for (size_t i = 0; i < COUNT_OF(filter_options); i++) {
        const char *name = filter_options[i].name;
        bool is_time = strcmp(filter_options[i].value, "TIME") == 0;
        for (size_t n = 0; !is_time && args_nth(args, name, n) != NULL; n++)
            add_parameter(target, name, args_nth(args, name, n));
    }
}

static bool visit_page(const json_t *page, audit_line_visit *visit, void *context)
{
    const json_t *items = json_object_get(page, "items");
    const json_t *warnings = json_object_get(page, "warnings");
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(items); i++) {
        struct buf line = {0};
        json_write(&line, json_array_get(items, i), JSON_COMPACT | JSON_ENSURE_ASCII);
        ok = visit(context, buf_slice(&line));
        buf_free(&line);
    }
    for (size_t i = 0; i < json_array_size(warnings); i++)
        diag_log("warning: %s", json_string_value(json_array_get(warnings, i)));
    return ok;
}

static bool report_replicas(const json_t *replicas, struct error *error)
{
    struct buf covered = {0};
    struct buf missing = {0};
    json_join(&covered, json_object_get(replicas, "covered"));
    json_join(&missing, json_object_get(replicas, "missing"));
    bool ok = buf_len(&covered) > 0 || FAIL(error, "no replica's log was searched");
    (void)fflush(stdout);
    if (ok)
        diag_log("replicas covered: %s; not covered: %s", buf_text(&covered),
                 buf_len(&missing) > 0 ? buf_text(&missing) : "none");
    buf_free(&covered);
    buf_free(&missing);
    return ok;
}

static bool search_remotely(const struct args *args, const struct audit_filter *filter,
                            audit_line_visit *visit, void *context, struct error *error)
{
    json_t *page = NULL;
    do {
        struct buf target = {0};
        write_target(&target, args, filter);
        add_parameter(&target, "after", json_text(page, "next"));
        json_decref(page);
        page = client_call(args_paths(args),
                           &(struct client_request){.method = "GET", .target = buf_text(&target)},
                           error);
        buf_free(&target);
    } while (page != NULL && visit_page(page, visit, context) && json_text(page, "next") != NULL);
    bool ok = page != NULL && report_replicas(json_object_get(page, "replicas"), error);
    json_decref(page);
    return ok;
}

bool audit_visit_from_args(const struct args *args, const struct audit_filter *filter,
                           audit_line_visit *visit, void *context, struct error *error)
{
    bool is_remote = args_paths(args)->control_url != NULL && args_operand(args, 0) == NULL;
    return (is_remote ? search_remotely : search_files)(args, filter, visit, context, error);
}

static int search(const struct args *args)
{
    struct audit_filter filter = {0};
    struct printer printer = {.filter = &filter, .as_json = args_has(args, "json")};
    struct error error;
    int status = EXIT_SUCCESS;
    if (!audit_filter_from_args(args, &filter, &error))
        status = args_misuse(args, "%s", error.text);
    else if (!audit_visit_from_args(args, &filter, print_line, &printer, &error))
        status = command_fail(&error);
    else if (!printer.has_printed)
        diag_log("no line matches%s%s%s%s", filter.since[0] != '\0' ? " from " : "", filter.since,
                 filter.until[0] != '\0' ? " before " : "", filter.until);
    buf_free(&printer.text);
    audit_filter_free(&filter);
    return status;
}

const struct command audit_search_command = {
    .name = "audit search",
    .operands = "[FILE...]",
    .summary = "Find lines in the audit log and its rotated files, oldest first.",
    .options = (const struct command_option[]){AUDIT_FILTER_OPTIONS, JSON_OPTION, {0}},
    .run = search,
    .works_remotely = true,
};
