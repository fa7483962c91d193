/* vaultproxy replay: what a policy would change about the requests in an audit log. */
#include "base/json.h"
#include "cli/args/commands.h"
#include "cli/draft/history.h"
#include "cli/draft/rejudge.h"
#include "cli/draft/scratch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define REPLAY_TAG 0x72706c79

struct replay {
    uint32_t tag;
    struct rejudge rejudge;
    struct param params[PARAM_MOST];
    struct scratch *scratch; /* has each change once, as JSON, with a count */
    uint64_t unchanged, changed, unknown, unjudged;
};

static const char *fate_name(enum fate fate, bool learned)
{
    static const char *const names[] = {[FATE_DENY] = "deny",
                                        [FATE_ALLOW] = "allow",
                                        [FATE_ASK] = "ask",
                                        [FATE_UNKNOWN] = "unknown"};
    return fate == FATE_ALLOW && learned ? "learn" : names[fate];
}

static void add_change(struct replay *replay, const struct logged_request *request,
                       const struct finding *finding)
{
    struct buf text = {0};
    logged_request_describe(&text, request);
    json_t *change = json_pack(
        "{ss ss ss ss ss? ss? ss? ss?}", "profile", request->profile, "request", buf_text(&text),
        "before", fate_name(finding->before, request->learned), "after",
        fate_name(finding->after, finding->learned), "rule", finding->rule, "why", finding->why,
        "credential_before", request->credential, "credential_after", finding->credential);
    char *key = json_dumps(change, 0);
    ENSURE(key != NULL);
    struct scratch_digest digest = scratch_digest(replay->scratch, slice_of(key));
    (void)scratch_run(replay->scratch,
                      "INSERT INTO changes VALUES (?, ?, ?, 1) "
                      "ON CONFLICT (high, low) DO UPDATE SET count = count + 1",
                      SCRATCH_VALUES(SCRATCH_NUMBER(digest.high), SCRATCH_NUMBER(digest.low),
                                     SCRATCH_BYTES(slice_of(key))));
    json_decref(change);
    free(key);
    buf_free(&text);
}

static bool is_unchanged(const struct logged_request *request, const struct finding *finding)
{
    return finding->before == finding->after &&
           (finding->after == FATE_DENY ||
            (request->learned == finding->learned &&
             /* The line of a refused request names no credential. */
             (request->reason != REASON_NONE ||
              slice_equal(slice_of(request->credential), slice_of(finding->credential)))));
}

static void on_request(void *context, const struct logged_request *request, const json_t *line,
                       bool is_chosen)
{
    struct replay *replay = tag_check(context, REPLAY_TAG);
    struct finding finding;
    /* A request that the filters leave out can still give its family a label. */
    bool judged = rejudge_judge(&replay->rejudge, request, line, &finding);
    if (!is_chosen)
        return;
    if (!judged) {
        replay->unjudged++;
    } else if (is_unchanged(request, &finding)) {
        replay->unchanged++;
    } else {
        ++*(finding.after == FATE_UNKNOWN ? &replay->unknown : &replay->changed);
        add_change(replay, request, &finding);
    }
}

static void on_session(void *context, const json_t *line)
{
    struct replay *replay = tag_check(context, REPLAY_TAG);
    rejudge_start_session(&replay->rejudge, line);
}

static void print_changes(const struct replay *replay, void (*print)(const json_t *change),
                          const char *between)
{
    struct sqlite3_stmt *rows =
        scratch_query(replay->scratch, "SELECT json, count FROM changes ORDER BY rowid", NULL);
    for (const char *before = ""; scratch_next(replay->scratch, rows); before = between) {
        json_t *change = json_loads(scratch_bytes(rows, 0).ptr, 0, NULL);
        ENSURE(change != NULL);
        json_put(change, "count", json_integer(scratch_number(rows, 1)));
        (void)fputs(before, stdout);
        print(change);
        json_decref(change);
    }
}

static void print_change(const json_t *change)
{
    struct slice before = line_text(change, "credential_before");
    struct slice after = line_text(change, "credential_after");
    printf("%-5.*s -> %-7.*s %5" PRId64 "  %.*s\n    profile %.*s",
           SLICE_ARG(line_text(change, "before")), SLICE_ARG(line_text(change, "after")),
           json_get_integer(change, "count"), SLICE_ARG(line_text(change, "request")),
           SLICE_ARG(line_text(change, "profile")));
    if (line_text(change, "rule").len > 0)
        printf(", rule %.*s", SLICE_ARG(line_text(change, "rule")));
    if (line_text(change, "why").len > 0)
        printf(": %.*s", SLICE_ARG(line_text(change, "why")));
    else if (!slice_equal(before, after))
        printf(": credential %s -> %s", before.len > 0 ? before.ptr : "(none)",
               after.len > 0 ? after.ptr : "(none)");
    putchar('\n');
}

static void print_text(const struct replay *replay, const struct history *history)
{
    print_changes(replay, print_change, "");
    printf("%s%" PRIu64 " changed, %" PRIu64 " unknown, %" PRIu64 " unchanged.\n",
           replay->changed + replay->unknown > 0 ? "\n" : "", replay->changed, replay->unknown,
           replay->unchanged);
    if (replay->unjudged > 0)
        printf("Left out as refused by something other than the rules: %" PRIu64 "\n",
               replay->unjudged);
    history_print_gaps(history, "");
    puts("The log has no queries, header fields, bodies or session parameters. The scanner, "
         "budgets,\n"
         "addresses and the vault are not replayed, nor what a sandbox would have done next.");
}

static void print_change_as_json(const json_t *change)
{
    json_dumpf(change, stdout, JSON_ENSURE_ASCII);
}

static void print_json(const struct replay *replay, const struct history *history)
{
    printf("{\"changed\": %" PRIu64 ", \"unknown\": %" PRIu64 ", \"unchanged\": %" PRIu64
           ", \"unjudged\": %" PRIu64 ", \"illegible\": %" PRIu64 ", \"unlisted\": %" PRIu64
           ", \"changes\": [",
           replay->changed, replay->unknown, replay->unchanged, replay->unjudged,
           history->illegible, history->unlisted);
    print_changes(replay, print_change_as_json, ", ");
    puts("]}");
}

/* Some profile must declare the parameter, and every one that does must accept the value. */
static bool check_param(const struct config *config, const struct param *param, struct error *error)
{
    bool declared = false;
    for (size_t i = 0; i < config->profile_count; i++) {
        const struct param_specs *specs = &config->profiles[i]->params;
        size_t index = param_find(specs, slice_of(param->name));
        declared |= index < specs->count;
        if (index < specs->count &&
            !param_check(&specs->items[index], slice_of(param->value), error))
            return false;
    }
    return declared || FAIL(error, "no profile declares the parameter '%s'", param->name);
}

static bool take_options(struct replay *replay, const struct args *args, struct error *error)
{
    struct rejudge *rejudge = &replay->rejudge;
    rejudge->params = replay->params;
    for (const char *pair; (pair = args_nth(args, "param", rejudge->param_count)) != NULL;) {
        struct slice value = slice_of(pair);
        if (!slice_has(value, '=') || rejudge->param_count == PARAM_MOST)
            return FAIL(error, "give --param up to %d times, each with NAME=VALUE", PARAM_MOST);
        struct param *param = &replay->params[rejudge->param_count++];
        param->name = arena_must_text(&rejudge->arena, slice_cut(&value, '='));
        param->value = arena_must_text(&rejudge->arena, value);
        if (!check_param(rejudge->config, param, error))
            return false;
    }
    if (!args_has(args, "as"))
        return true;
    rejudge->profile =
        config_require_profile(rejudge->config, slice_of(args_value(args, "as")), error);
    return rejudge->profile != NULL;
}

static int replay_run(const struct args *args)
{
    struct error error;
    struct config *config = config_load(args_paths(args)->config, &error);
    struct replay replay = {.tag = REPLAY_TAG, .rejudge.config = config, .scratch = scratch_open()};
    struct history history = {
        .on_session = on_session, .on_request = on_request, .context = &replay};
    scratch_define(replay.scratch,
                   "CREATE TABLE changes (high, low, json, count, UNIQUE (high, low))");
    bool ok = config != NULL && take_options(&replay, args, &error) &&
              history_read(&history, args, &error) && scratch_check(replay.scratch, &error);
    if (ok)
        (args_has(args, "json") ? print_json : print_text)(&replay, &history);
    ok = ok && scratch_check(replay.scratch, &error);
    scratch_close(replay.scratch);
    rejudge_free(&replay.rejudge);
    config_free(config);
    if (!ok)
        return command_fail(&error);
    return args_has(args, "strict") && replay.changed + replay.unknown > 0 ? EXIT_FAILURE
                                                                           : EXIT_SUCCESS;
}

static const struct command_option options[] = {
    {.name = "session", .value = "ID", .help = "only this session's requests"},
    {.name = "profile", .value = "NAME", .help = "only those of this profile's sessions"},
    {.name = "as", .value = "NAME", .help = "judge by this profile, not the one that was logged"},
    {.name = "param",
     .value = "NAME=VALUE",
     .help = "a parameter of the sessions",
     .repeats = true},
    {.name = "strict", .help = "fail if anything changes or is unknown"},
    {.name = "json", .help = "print the result as JSON"},
    {0},
};

const struct command replay_command = {
    .name = "replay",
    .operands = "[FILE...]",
    .summary = "Show what the policy would change about the requests in the audit log.",
    .options = options,
    .run = replay_run,
};
