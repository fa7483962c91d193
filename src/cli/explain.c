/* vaultproxy explain: the policy's verdict on one request, with no network and no vault. */
#include "base/file.h"
#include "cli/args/commands.h"
#include "cli/find_profile.h"
#include "http/coding.h"
#include "http/mislabel.h"
#include "http/wellformed.h"
#include "policy/judge/connection.h"
#include "policy/judge/github.h"
#include "policy/judge/override.h"
#include "policy/judge/rewrite.h"
#include "policy/lint/lint.h"
#include "protocol/git/judge.h"
#include "protocol/graphql/judge.h"
#include "protocol/mcp/judge.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

struct request {
    struct head head;
    bool plain;
    struct dest place; /* of a connection that is not HTTP; otherwise all zero */
    struct buf body;
    const char *labels[2 * LABELS_MOST]; /* those given, then the profile's */
    size_t label_count;
    struct param params[PARAM_MOST];
    size_t param_count;
    struct arena arena;
};

static bool take_params(struct request *request, const struct args *args, struct error *error)
{
    for (const char *pair; (pair = args_nth(args, "param", request->param_count)) != NULL;) {
        struct slice value = slice_of(pair);
        if (!slice_has(value, '='))
            return FAIL(error, "--param takes NAME=VALUE");
        if (request->param_count == PARAM_MOST)
            return FAIL(error, "a profile has at most %d parameters", PARAM_MOST);
        const char *name = arena_must_text(&request->arena, slice_cut(&value, '='));
        request->params[request->param_count++] =
            (struct param){name, arena_must_text(&request->arena, value)};
    }
    return true;
}

static bool take_labels(struct request *request, const struct args *args, struct error *error)
{
    for (const char *label; (label = args_nth(args, "label", request->label_count)) != NULL;) {
        if (!text_is_word(slice_of(label), "-_.") || request->label_count == LABELS_MOST)
            return FAIL(error, "give --label up to %d times, each with one name", LABELS_MOST);
        request->labels[request->label_count++] = label;
    }
    return true;
}

static bool take_headers(struct head *head, const struct args *args, struct error *error)
{
    for (size_t i = 0; args_nth(args, "header", i) != NULL; i++) {
        struct slice value = slice_of(args_nth(args, "header", i));
        if (!slice_has(value, ':'))
            return FAIL(error, "--header takes 'NAME: VALUE'");
        struct slice name = slice_cut(&value, ':');
        const char *fault = head_accept_field(head, name, slice_trim(value));
        if (fault != NULL)
            return FAIL(error, "--header: %s", fault);
    }
    head->has_body = head->has_length;
    return true;
}

static bool take_body(struct request *request, const char *given, struct error *error)
{
    if (given == NULL)
        return true;
    if (given[0] != '@')
        buf_add_text(&request->body, given);
    else if (!file_read(&given[1], &request->body, error))
        return false;
    struct head *head = &request->head;
    head->has_body = head->has_length = true;
    head->length = buf_len(&request->body);
    return head_find(head, "content-type") != NULL ||
           head_set(head, "Content-Type", SLICE("application/json")) ||
           FAIL(error, "out of memory");
}

/* A connection has no method, though the audit log shows it as CONNECT. */
static bool take_connection(struct request *request, const char *url, const struct args *args,
                            struct error *error)
{
    if (!dest_parse(slice_of(url), &request->place, error))
        return false;
    if (request->place.service == SERVICE_SSH)
        request->place.service = SERVICE_TCP;
    const char *method = args_operand(args, 1) != NULL ? args_operand(args, 0) : "CONNECT";
    if (!slice_is_nocase(slice_of(method), "CONNECT") || args_has(args, "header") ||
        args_has(args, "body"))
        return FAIL(error,
                    "such a connection has no method, --header or --body; give its URL alone");
    return take_params(request, args, error) && take_labels(request, args, error);
}

static bool take_request(struct request *request, const struct args *args, struct error *error)
{
    struct head *head = &request->head;
    const char *last = args_operand(args, args_operand(args, 1) != NULL ? 1 : 0);
    struct slice url = slice_of(last);
    struct endpoint scheme = {0};
    if (endpoint_set_scheme(&scheme, slice_head(url, slice_find(url, ':'))) &&
        scheme.service != SERVICE_HTTP)
        return take_connection(request, last, args, error);
    if (args_operand(args, 1) == NULL)
        return FAIL(
            error,
            "give a METHOD and a URL, as in: GET https://example.com/, or tcp://HOST:PORT alone");
    head->method = slice_of(args_operand(args, 0));
    if (!http_is_token(head->method))
        return FAIL(error, "the method comes first, as in: GET https://example.com/");
    if (slice_is_nocase(head->method, "CONNECT"))
        return FAIL(error, "rules judge the requests inside a tunnel; ask about one of those");
    if (!url_split(slice_cut(&url, '#'), &request->plain, &head->authority, &head->target))
        return FAIL(error,
                    "the URL must start with https:// or http://, or else tcp:// or postgres://");
    if (!slice_starts(head->target, "/")) {
        char *target = must_format("/%.*s", SLICE_ARG(head->target));
        head->target = slice_of(arena_must_text(&request->arena, slice_of(target)));
        free(target);
    }
    return take_params(request, args, error) && take_labels(request, args, error) &&
           take_headers(head, args, error) && take_body(request, args_value(args, "body"), error);
}

static json_t *list_labels(const struct verdict *verdict)
{
    json_t *labels = json_array();
    for (size_t i = 0; verdict_label(verdict, i) != NULL; i++)
        json_array_append_new(labels, json_string(verdict_label(verdict, i)));
    return labels;
}

static json_t *list_targets(const struct verdict *verdict)
{
    json_t *hosts = json_array();
    const struct redirects *redirects = verdict->reason == REASON_NONE && verdict->rule_count > 0
                                            ? &verdict->rules[0]->redirects
                                            : NULL;
    for (size_t i = 0; redirects != NULL && i < redirects->host_count; i++) {
        char text[ENDPOINT_TEXT_SIZE];
        dest_format(&redirects->hosts[i], text);
        json_array_append_new(hosts, json_string(text));
    }
    return hosts;
}

/* The fields that `send.headers` drops. */
static json_t *list_dropped(const struct verdict *verdict, const struct head *head)
{
    json_t *names = json_array();
    for (size_t i = 0; i < head->count; i++) {
        struct slice name = head->fields[i].name;
        if (!http_is_structural_field(name) && !verdict_passes_field(verdict, name))
            json_array_append_new(names, json_stringn(name.ptr, name.len));
    }
    return names;
}

/* `auto` is left only where the answer depends on the method alone, or on a tool's pin. */
static const char *decision_of(const struct verdict *verdict)
{
    if (verdict->reason != REASON_NONE)
        return "deny";
    if (verdict->ask == 0)
        return "allow";
    return verdict->ask == ASK_BY_AUTO ? "auto" : "ask";
}

static void print_json(const struct verdict *verdict, const struct head *head)
{
    bool allowed = verdict->reason == REASON_NONE;
    const struct reason_info *info = reason_info(verdict->reason);
    const char *client_auth = verdict->drop_client_auth ? "drop" : "keep";
    json_t *json = json_pack(
        "{ss ss? ss? so? ss? ss? ss? ss? so so so}", "decision", decision_of(verdict), "reason",
        allowed ? NULL : info->code, "message", allowed ? NULL : info->message, "detail",
        verdict->detail[0] != '\0' ? json_string(verdict->detail) : NULL, "rule", verdict->rule,
        "credential", verdict->credential, "client_auth", allowed ? client_auth : NULL, "label",
        verdict->label, "labels", list_labels(verdict), "dropped", list_dropped(verdict, head),
        "redirects", list_targets(verdict));
    json_dumpf(json, stdout, 0);
    putchar('\n');
    json_decref(json);
}

/* Prints each of NAMES after TITLE, and frees NAMES. */
static void print_names(const char *title, json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        printf("  %s: %s\n", title, json_string_value(json_array_get(names, i)));
    json_decref(names);
}

static void print_text(const struct verdict *verdict, const struct head *head, const char *file)
{
    const struct reason_info *info = reason_info(verdict->reason);
    if (verdict->reason == REASON_NONE)
        puts(decision_of(verdict));
    else
        printf("deny: %s (%u)\n  %s\n", info->code, info->status, info->message);
    if (verdict->detail[0] != '\0')
        printf("  detail: %s\n", verdict->detail);
    if (verdict->rule != NULL)
        printf("  rule: %s (%s:%u)\n", verdict->rule, file, verdict->rule_line);
    if (verdict->reason == REASON_NONE && (verdict->ask & ASK_BY_UNLISTED) != 0)
        puts("  no rule names this host: it is denied unless a person, or a standing answer, "
             "agrees");
    if (verdict->credential != NULL)
        printf("  credential: %s\n", verdict->credential);
    if (verdict->drop_client_auth)
        puts("  the client's own authentication is dropped");
    if (verdict->override != NULL)
        printf("  also allowed as %s, which its method override names\n", verdict->override);
    print_names("gives label", list_labels(verdict));
    print_names("drops field", list_dropped(verdict, head));
    print_names("may redirect to", list_targets(verdict));
}

/* Runs the inspectors that apply, as the gateway does. CALLS_TOOL says that pins would be next. */
static struct inspection inspect(const struct verdict *verdict, const struct scope *scope,
                                 const struct head *head, struct slice body, bool *calls_tool)
{
    struct git_push push = {0};
    struct graphql_summary summary = {0};
    struct mcp_request messages = {0};
    struct inspection sum = {.reason = REASON_NONE};
    if (git_applies(verdict))
        inspection_add(&sum, git_judge(verdict, scope, head, body, true, &push));
    if (graphql_applies(verdict))
        inspection_add(&sum, graphql_judge(verdict, head, body, &summary));
    if (mcp_applies(verdict))
        inspection_add(&sum, mcp_judge_http(verdict, head, body, &messages));
    for (size_t i = 0; i < messages.count; i++)
        *calls_tool |= messages.messages[i].calls_tool;
    git_push_free(&push);
    buf_free(&summary.names);
    mcp_request_free(&messages);
    return sum;
}

static void judge_protocols(struct verdict *verdict, const struct scope *scope,
                            const struct request_facts *facts, struct slice body)
{
    struct head sent = {0};
    bool calls_tool = false;
    ENSURE(rewrite_request(&(struct rewrite){.verdict = verdict}, facts->head, facts->to, NULL,
                           &sent));
    struct inspection inspection = inspect(verdict, scope, &sent, body, &calls_tool);
    if (inspection.reason != REASON_NONE) {
        *verdict = (struct verdict){
            .reason = inspection.reason, .rule = verdict->rule, .rule_line = verdict->rule_line};
        text_format(verdict->detail, sizeof verdict->detail, "%s", inspection.detail);
    } else if (calls_tool) {
        verdict->ask |= inspection.ask ? ASK_BY_RULE : 0;
        diag_log("note: the tool must also match its pin, and `auto` lets it pass unasked if the "
                 "pin says that it only reads");
    } else if (inspection.risk != RISK_BY_METHOD) {
        bool auto_asks = (verdict->ask & ASK_BY_AUTO) != 0 &&
                         !request_only_reads(verdict, &sent, inspection.risk);
        verdict->ask &= ~(unsigned)ASK_BY_AUTO;
        verdict->ask |= inspection.ask || auto_asks ? ASK_BY_RULE : 0;
    }
    head_free(&sent);
}

static void check_names(struct verdict *verdict, const struct head *head)
{
    struct error detail;
    if (rewrite_check(&(struct rewrite){.verdict = verdict}, head, &detail))
        return;
    if (verdict->drop_client_auth)
        diag_log("note: a name that is the place of a stored credential is not refused");
    *verdict = (struct verdict){
        .reason = REASON_RESERVED_NAME, .rule = verdict->rule, .rule_line = verdict->rule_line};
    text_format(verdict->detail, sizeof verdict->detail, "%s", detail.text);
}

/* The body is given decoded. Fails where the gateway could not decode it. */
static bool remove_coding(struct head *head)
{
    if (label_coding(head) == CODING_UNKNOWN)
        return false;
    head_remove(head, "content-encoding");
    return true;
}

/* Tells of the rules that would allow a refused request once a reply has led the session to it. */
static void note_indirect_rules(const struct config *config, const struct scope *scope,
                                struct request_facts facts)
{
    const struct ruleset *set = &scope->profile->rules;
    bool has_aliases = false;
    for (size_t i = 0; i < set->count; i++) {
        has_aliases |= set->rules[i].github_aliases;
        if (!redirects_list(&set->rules[i].redirects, facts.to))
            continue;
        facts.referral =
            (struct referral){.scopes = 1, .rules = {i}, .was_unlabelled = facts.labels.count == 0};
        if (policy_judge(config, scope, &facts).reason == REASON_NONE)
            diag_log("note: this is allowed once a reply under rule '%s' has given this very URL",
                     set->rules[i].name);
    }
    if (has_aliases && github_id_prefix(facts.path).len > 0)
        diag_log("note: once a reply has shown a repository's number, `aliases` judges this as "
                 "its path below /repos/OWNER/NAME; ask about that");
}

static struct verdict judge_request(const struct config *config, const struct scope *scope,
                                    struct request *request)
{
    struct head *head = &request->head;
    const struct slice body = buf_slice(&request->body);
    struct endpoint to;
    struct error advice;
    if (!endpoint_parse(head->authority, request->plain, &to))
        return (struct verdict){.reason = REASON_BAD_HOST};
    struct request_facts facts = {.to = &to,
                                  .method = head->method,
                                  .path = head_path(head),
                                  .websocket = head_has_token(head, "upgrade", SLICE("websocket")),
                                  .labels = {request->labels, request->label_count},
                                  .head = head,
                                  .body_overrides = overrides_in_body(head, body)};
    struct verdict verdict = policy_judge(config, scope, &facts);
    if (verdict.needs_body && head->length > config->limits.held_body)
        return (struct verdict){.reason = REASON_BODY_TOO_LARGE};
    if (verdict.needs_body && !coding_is_aws_chunked(head) && !remove_coding(head))
        return (struct verdict){.reason = REASON_UNREADABLE_REQUEST};
    if (verdict.needs_body && body.len > 0) {
        facts.body = &body;
        verdict = policy_judge(config, scope, &facts);
    }
    if (verdict.needs_body)
        diag_log("note: the verdict depends on the body; give it with --body");
    else if (verdict.reason != REASON_NONE)
        note_indirect_rules(config, scope, facts);
    if (verdict.reason == REASON_NONE && (graphql_applies(&verdict) || mcp_applies(&verdict)) &&
        body.len > config->limits.held_body)
        return (struct verdict){.reason = REASON_BODY_TOO_LARGE};
    bool is_decoded =
        graphql_applies(&verdict) || (git_applies(&verdict) && git_request_of(head) == GIT_PUSH &&
                                      coding_of_body(head) == CODING_GZIP);
    if (verdict.reason == REASON_NONE && is_decoded && !remove_coding(head))
        return (struct verdict){.reason = REASON_UNREADABLE_REQUEST};
    if (verdict.reason == REASON_NONE)
        judge_protocols(&verdict, scope, &facts, body);
    if (verdict.reason == REASON_NONE)
        check_names(&verdict, head);
    if (verdict.reason == REASON_NONE && lint_host_is_refused(config, &to.host, &advice))
        diag_log("warning: %s", advice.text);
    return verdict;
}

static struct verdict judge_connection(const struct config *config, const struct scope *scope,
                                       const struct request *request)
{
    const struct endpoint to = dest_endpoint(&request->place);
    struct error advice;
    struct verdict verdict = policy_judge_connection(
        config, scope, to, (struct labels){request->labels, request->label_count});
    if (verdict.reason == REASON_NONE && lint_host_is_refused(config, &to.host, &advice))
        diag_log("warning: %s", advice.text);
    return verdict;
}

static int explain(const struct args *args, const struct config *config, struct request *request,
                   struct profile **stored)
{
    struct error error;
    struct scope scope;
    const struct profile *profile =
        find_profile(args_paths(args), config, args_value(args, "profile"),
                     args_value(args, "owner"), stored, &error);
    if (profile == NULL || !scope_bind(&scope, profile, request->params, request->param_count,
                                       &request->arena, &error))
        return command_fail(&error);
    for (size_t i = 0; i < profile->labels.count; i++)
        request->labels[request->label_count++] = profile->labels.names[i];
    struct verdict verdict = request->place.service != SERVICE_HTTP
                                 ? judge_connection(config, &scope, request)
                                 : judge_request(config, &scope, request);
    if (args_has(args, "json"))
        print_json(&verdict, &request->head);
    else
        print_text(&verdict, &request->head, args_paths(args)->config);
    return verdict.reason == REASON_NONE ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int explain_run(const struct args *args)
{
    struct request request = {0};
    struct error error;
    int status = 0;
    if (take_request(&request, args, &error)) {
        struct config *config = config_load(args_paths(args)->config, &error);
        struct profile *stored = NULL;
        status = config != NULL ? explain(args, config, &request, &stored) : command_fail(&error);
        profile_free(stored);
        config_free(config);
    } else {
        status = args_misuse(args, "%s", error.text);
    }
    head_free(&request.head);
    buf_free(&request.body);
    arena_free(&request.arena);
    return status;
}

static const struct command_option options[] = {
    {.name = "profile", .value = "NAME", .help = "the session's profile", .required = true},
    {.name = "owner", .value = "OWNER", .help = "the session's owner, for a tenant's profile"},
    {.name = "param", .value = "NAME=VALUE", .help = "a parameter of the profile", .repeats = true},
    {.name = "label", .value = "NAME", .help = "a label that the session holds", .repeats = true},
    {.name = "header", .value = "'NAME: VALUE'", .help = "a header field", .repeats = true},
    {.name = "body",
     .value = "TEXT|@FILE",
     .help = "the body; JSON unless a header says otherwise"},
    {.name = "json", .help = "print the verdict as JSON"},
    {0},
};

const struct command explain_command = {
    .name = "explain",
    .operands = "[METHOD] URL",
    .summary = "Show the verdict on a request and the rule behind it, without sending it.",
    .options = options,
    .run = explain_run,
};
