/* vaultproxy suggest: the least rules that would allow the requests in an audit log. */
#include "cli/args/commands.h"
#include "cli/draft/exact_rules.h"
#include "cli/draft/history.h"
#include "cli/draft/kept_requests.h"
#include "cli/draft/preset_match.h"
#include "cli/draft/rule_text.h"

#include <inttypes.h>
#include <stdlib.h>

#define SUGGEST_TAG 0x73756767
#define MOST_REMARKS 50
#define LONGEST_REMARK 300
/* An excerpt is for requests whose paths add up to this, each counted as a little longer. */
#define EXCERPT_SIZE ((size_t)512 << 10)
#define REQUEST_OVERHEAD 64

struct drafting {
    uint32_t tag;
    bool only_missing, uses_presets;
    struct preset_match preset_match;
    struct scratch *scratch;
    int64_t request_count;
    /* JSON objects serve as maps that keep their order. */
    json_t *profiles;   /* name: {a rule that uses a preset: its note} */
    json_t *with_paths; /* as keys: the profiles that have exact rules */
    struct buf remarks; /* the first few requests that the draft does not allow, and why */
    uint64_t remark_count;
};

static void remark(struct drafting *drafting, const struct logged_request *request, const char *why)
{
    struct buf text = {0};
    buf_printf(&text, "%s: ", why);
    logged_request_describe(&text, request);
    if (buf_len(&text) > LONGEST_REMARK) {
        buf_truncate(&text, LONGEST_REMARK);
        buf_add_text(&text, "...");
    }
    if (scratch_is_new(drafting->scratch, buf_slice(&text)) &&
        ++drafting->remark_count <= MOST_REMARKS)
        buf_printf(&drafting->remarks, "#   %s\n", buf_text(&text));
    buf_free(&text);
}

/* A reviewer must look at what no rule has allowed before, so a note is never taken away. */
static void add_use(struct drafting *drafting, const struct logged_request *request,
                    const char *use)
{
    json_t *uses = json_object_get(drafting->profiles, request->profile);
    const char *note = draft_note(request);
    if (note[0] != '\0' || json_object_get(uses, use) == NULL)
        json_object_set_new(uses, use, json_string(note));
}

static void on_request(void *context, const struct logged_request *request, const json_t *line,
                       bool is_chosen)
{
    struct drafting *drafting = tag_check(context, SUGGEST_TAG);
    (void)line;
    if (!is_chosen)
        return;
    if (json_object_get(drafting->profiles, request->profile) == NULL)
        json_object_set_new(drafting->profiles, request->profile, json_object());
    if (request->reason != REASON_NONE && !logged_request_lacked_rule(request)) {
        remark(drafting, request, reason_info(request->reason)->code);
        return;
    }
    if (drafting->only_missing && request->reason == REASON_NONE && !request->learned &&
        !request->unlisted)
        return;
    const char *use = drafting->uses_presets && !logged_request_is_connection(request)
                          ? preset_match_find(&drafting->preset_match, request)
                          : NULL;
    if (use == NULL && !rule_text_is_possible(request)) {
        remark(drafting, request, "no rule can name it exactly");
        return;
    }
    if (use != NULL)
        add_use(drafting, request, use);
    kept_requests_add(drafting->scratch, ++drafting->request_count, request);
}

/* How SCOPE fails to treat the request as it should be treated, or NULL. */
static const char *shortfall(const struct config *config, const struct scope *scope,
                             const struct logged_request *request)
{
    struct verdict verdict = logged_request_judge(request, config, scope, (struct labels){0});
    const char *credential = verdict.credential;
    if (logged_request_awaits_git_service(request, scope, &verdict))
        credential = logged_request_first_rule(request, scope)->credential;
    else if (verdict.reason != REASON_NONE)
        return "an earlier rule of this draft refuses it";
    if (!slice_equal(slice_of(credential), slice_of(request->credential)))
        return "an earlier rule of this draft changes its credential";
    return logged_request_should_ask(request) && verdict.ask == 0
               ? "an earlier rule of this draft lets it go without asking"
               : NULL;
}

static bool has_paths(const struct drafting *drafting, const char *profile)
{
    return json_object_get(drafting->with_paths, profile) != NULL;
}

/* Writes an entry of `profiles`, and returns how many exact rules it has, unless IS_EXCERPT. */
static uint64_t write_profile(struct drafting *drafting, const char *name, bool is_excerpt,
                              FILE *out)
{
    json_t *uses = json_object_get(drafting->profiles, name);
    bool is_empty = !has_paths(drafting, name) && json_object_size(uses) == 0;
    uint64_t rules = 0;
    (void)fprintf(out, "  \"%s\":\n    rules:%s\n", name, is_empty ? " []" : "");
    if (is_excerpt)
        exact_rules_write_excerpt(drafting->scratch, out);
    else
        rules = exact_rules_write(drafting->scratch, name, out);
    for (void *at = json_object_iter(uses); at != NULL; at = json_object_iter_next(uses, at))
        (void)fprintf(out, DRAFT_ITEM "%s%s\n", json_object_iter_key(at),
                      json_string_value(json_object_iter_value(at)));
    return rules;
}

/* The profile with its presets and the exact rules that were chosen, read as `check` would. */
static struct config *read_excerpt(struct drafting *drafting, const char *profile,
                                   struct error *error)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    ENSURE(out != NULL);
    (void)fputs("profiles:\n", out);
    (void)write_profile(drafting, profile, true, out);
    bool ok = fclose(out) == 0 && size <= POLICY_LARGEST_FILE;
    ok = scratch_check(drafting->scratch, error) &&
         (ok || FAIL(error, "the draft is too large; choose one --session"));
    struct config *config = ok ? config_parse(slice_make(text, size), "the draft", error) : NULL;
    free(text);
    return config;
}

typedef void remedy_function(struct drafting *drafting, const struct logged_request *request,
                             const char *shortfall);

static void add_exact_rule(struct drafting *drafting, const struct logged_request *request,
                           const char *shortfall)
{
    (void)shortfall;
    if (!rule_text_is_possible(request))
        return;
    exact_rules_add(drafting->scratch, request);
    json_object_set_new(drafting->with_paths, request->profile, json_true());
}

/* The requests of a profile whose numbers are above `after`, up to and including `last`. */
struct span {
    const char *profile;
    int64_t after, last;
};

/* Calls REMEDY for each of them that the excerpt does not treat as it should be treated. */
static bool review(struct drafting *drafting, struct span span, remedy_function *remedy,
                   struct error *error)
{
    struct config *config = read_excerpt(drafting, span.profile, error);
    if (config == NULL)
        return false;
    const struct scope scope = {.profile = config_find_profile(config, slice_of(span.profile))};
    struct sqlite3_stmt *kept = kept_requests_after(drafting->scratch, span.profile, span.after);
    struct logged_request request;
    for (int64_t number; (number = kept_requests_next(drafting->scratch, kept, &request)) != 0 &&
                         number <= span.last;) {
        const char *found = shortfall(config, &scope, &request);
        if (found != NULL)
            remedy(drafting, &request, found);
    }
    config_free(config);
    return true;
}

/* Moves SPAN on, and chooses the excerpt for it. Returns false if no request is left. */
static bool span_advance(struct drafting *drafting, struct span *span)
{
    span->after = span->last;
    struct sqlite3_stmt *kept = kept_requests_after(drafting->scratch, span->profile, span->after);
    struct logged_request request;
    for (size_t size = 0; size < EXCERPT_SIZE; size += request.path.len + REQUEST_OVERHEAD) {
        int64_t number = kept_requests_next(drafting->scratch, kept, &request);
        if (number == 0)
            break;
        span->last = number;
        exact_rules_choose(drafting->scratch, &request);
    }
    return span->last > span->after;
}

/*
 * Exact rules are only for what the presets leave, or they would shadow the presets' limits. Even
 * then, two requests that look alike may not both be served, since the first match decides.
 */
static bool complete_profile(struct drafting *drafting, const char *name, struct error *error)
{
    const struct span all = {name, 0, drafting->request_count};
    bool ok = review(drafting, all, add_exact_rule, error);
    if (ok && !has_paths(drafting, name))
        return review(drafting, all, remark, error);
    for (struct span span = {.profile = name}; ok && span_advance(drafting, &span);)
        ok = review(drafting, span, remark, error);
    return ok;
}

static bool complete_profiles(struct drafting *drafting, struct error *error)
{
    json_t *all = drafting->profiles;
    for (void *at = json_object_iter(all); at != NULL; at = json_object_iter_next(all, at)) {
        if (!complete_profile(drafting, json_object_iter_key(at), error))
            return false;
    }
    return scratch_check(drafting->scratch, error);
}

static ssize_t print_and_count(void *size, const char *bytes, size_t count)
{
    *(uint64_t *)size += count;
    return (ssize_t)fwrite(bytes, 1, count, stdout);
}

static void warn_if_large(uint64_t size, uint64_t rules)
{
    struct error unused;
    struct config *defaults = config_parse(SLICE("profiles: {}"), "the defaults", &unused);
    ENSURE(defaults != NULL);
    if (size > defaults->limits.policy_size || rules > defaults->limits.policy_rules)
        diag_log("warning: the draft has %" PRIu64 " bytes and %" PRIu64 " exact rules, which "
                 "passes the default of limits.policy_size or limits.policy_rules: widen its "
                 "paths and hosts, or choose one --session",
                 size, rules);
    config_free(defaults);
}

static void print_draft(struct drafting *drafting, const struct history *history)
{
    json_t *all = drafting->profiles;
    uint64_t size = 0;
    uint64_t rules = 0;
    FILE *out = fopencookie(&size, "w", (cookie_io_functions_t){.write = print_and_count});
    ENSURE(out != NULL);
    (void)fprintf(
        out,
        "# A draft from the audit log. The sandbox chose these hosts and paths: review each.\n"
        "# The log has no queries, headers or bodies, and the draft has none of the old rules'\n"
        "# labels, budgets, or limits such as send, git, graphql and mcp.\nprofiles:%s\n",
        json_object_size(all) > 0 ? "" : " {}");
    for (void *at = json_object_iter(all); at != NULL; at = json_object_iter_next(all, at))
        rules += write_profile(drafting, json_object_iter_key(at), false, out);
    (void)fclose(out);
    if (drafting->remark_count > 0)
        printf("# Requests that this draft does not cover:\n%s", buf_text(&drafting->remarks));
    if (drafting->remark_count > MOST_REMARKS)
        printf("#   and %" PRIu64 " more\n", drafting->remark_count - MOST_REMARKS);
    history_print_gaps(history, "# ");
    warn_if_large(size, rules);
}

static int suggest_run(const struct args *args)
{
    struct drafting drafting = {.tag = SUGGEST_TAG,
                                .only_missing = args_has(args, "missing"),
                                .uses_presets = !args_has(args, "no-presets"),
                                .scratch = scratch_open(),
                                .profiles = json_object(),
                                .with_paths = json_object()};
    struct history history = {.on_request = on_request, .context = &drafting};
    struct error error;
    kept_requests_define(drafting.scratch);
    exact_rules_define(drafting.scratch);
    bool ok = history_read(&history, args, &error) && complete_profiles(&drafting, &error);
    if (ok)
        print_draft(&drafting, &history);
    ok = ok && scratch_check(drafting.scratch, &error);
    preset_match_free(&drafting.preset_match);
    scratch_close(drafting.scratch);
    json_decref(drafting.profiles);
    json_decref(drafting.with_paths);
    buf_free(&drafting.remarks);
    return ok ? EXIT_SUCCESS : command_fail(&error);
}

static const struct command_option options[] = {
    {.name = "session", .value = "ID", .help = "only this session's requests"},
    {.name = "profile", .value = "NAME", .help = "only those of this profile's sessions"},
    {.name = "missing", .help = "only those that had no rule: denied, learned or unlisted"},
    {.name = "no-presets", .help = "write exact paths even where a preset fits"},
    {0},
};

const struct command suggest_command = {
    .name = "suggest",
    .operands = "[FILE...]",
    .summary = "Draft the least rules that would allow the requests in the audit log.",
    .options = options,
    .run = suggest_run,
};
