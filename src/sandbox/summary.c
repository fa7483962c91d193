#include "sandbox/summary.h"

#include "audit/search/usage_sum.h"
#include "base/encode.h"
#include "base/json.h"
#include "cli/draft/rule_text.h"
#include "policy/presets/preset.h"
#include "policy/rules/reason.h"
#include "sandbox/host/texts.h"

#include <stdlib.h>
#include <sys/stat.h>

#define MOST_LISTED 20
#define LONGEST_PATH 120

struct tally {
    const char *session;
    const struct profile *profile;
    size_t requests, denied, denials_unlisted;
    bool lacked_rule;
    const struct prices *prices;
    struct usage_sum usage;
    struct texts hosts, credentials, redacted, denials, remedies, failures;
};

static FILE *open_log(const struct paths *paths)
{
    char *path = paths_in_home(paths, HOME_AUDIT);
    struct stat status;
    FILE *log = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    free(path);
    return log;
}

FILE *summary_begin(const struct paths *paths)
{
    FILE *log = open_log(paths);
    if (log != NULL)
        (void)fseek(log, 0, SEEK_END);
    return log;
}

/* One more is kept than is listed, to show that the list is incomplete. */
static void note(struct texts *texts, const char *text)
{
    if (text != NULL && texts->count <= MOST_LISTED && !texts_have(texts, text))
        texts_add(texts, text);
}

static const char *member(const json_t *line, const char *key)
{
    return json_text(line, key) != NULL ? json_text(line, key) : "";
}

static char *destination_of(const json_t *line)
{
    struct endpoint to = {0};
    (void)!endpoint_set_scheme(&to, slice_of(member(line, "scheme")));
    json_int_t port = json_get_integer(line, "port");
    const char *host = member(line, "host");
    struct buf text = {0};
    if (to.plain || to.service != SERVICE_HTTP)
        buf_printf(&text, "%s://", endpoint_scheme(&to));
    buf_printf(&text, strchr(host, ':') != NULL ? "[%s]" : "%s", host);
    if (to.service != SERVICE_HTTP || port != endpoint_usual_port(&to))
        buf_printf(&text, ":%d", (int)port);
    char *destination = must_strdup(buf_text(&text));
    buf_free(&text);
    return destination;
}

static char *remedy_by_parameter(const struct profile *profile, const char *parameter)
{
    if (param_find(&profile->params, slice_of(parameter)) == profile->params.count)
        return must_format("the preset's parameter '%s' decides this: set it beside the `use`",
                           parameter);
    if (strcmp(parameter, "repo") == 0)
        return must_strdup(
            "the parameter 'repo' does not name this repository: add it with --repo");
    return must_format("the parameter '%s' does not name this repository: set it with --param",
                       parameter);
}

/* A provider's credential has the name of its preset. */
static char *remedy_by_credential(const json_t *line)
{
    const char *name = member(line, "credential");
    struct arena arena = {0};
    struct preset preset;
    struct error ignored;
    bool has_command = json_text(line, "owner") == NULL &&
                       preset_load(&preset, slice_of(name), &arena, &ignored) &&
                       preset.put->count > 0;
    arena_free(&arena);
    if (has_command)
        return must_format("to store its credential: vaultctl put %s --preset %s", name, name);
    return must_format("the rule '%s' needs its credential: see `vaultctl put`",
                       member(line, "rule"));
}

static bool is_forwarded(const struct profile *profile, const json_t *line)
{
    struct endpoint to = {.port = (uint16_t)json_get_integer(line, "port")};
    return endpoint_set_scheme(&to, slice_of(member(line, "scheme"))) &&
           host_parse(slice_of(member(line, "host")), &to.host) &&
           scope_forwards(&(struct scope){.profile = profile}, &to);
}

static char *remedy_for(struct tally *tally, const json_t *line)
{
    if (line_name(line, "parameter") != NULL)
        return remedy_by_parameter(tally->profile, line_name(line, "parameter"));
    struct buf rule = {0};
    char *remedy = NULL;
    bool lacked_rule = rule_text_for_denial(&rule, line, &tally->profile->rules);
    tally->lacked_rule |= lacked_rule;
    if (lacked_rule)
        remedy = must_format("to allow it: - %s", buf_text(&rule));
    else if (strcmp(member(line, "reason"), "credential_missing") == 0)
        remedy = remedy_by_credential(line);
    else if (strcmp(member(line, "reason"), "approval_pending") == 0)
        remedy = must_strdup("it needed approval, and no answer came in time");
    else if (strcmp(member(line, "reason"), "address_not_allowed") == 0 &&
             is_forwarded(tally->profile, line))
        remedy = must_strdup("a port of the proxy's own cannot be forwarded");
    else if (strcmp(member(line, "reason"), "address_not_allowed") == 0 &&
             tally->profile->tenant == NULL && !json_is_true(json_object_get(line, "learned")))
        remedy = must_format("its address is not public; to permit its range: upstream: {private: "
                             "{\"%s\": [RANGE]}}",
                             member(line, "host"));
    else if (strcmp(member(line, "rule"), UNLISTED_RULE_NAME) == 0)
        remedy = must_strdup("no rule names this host: see `vaultctl approval list --all`");
    else if (json_text(line, "rule") != NULL)
        remedy = must_format("decided by the rule '%s'", member(line, "rule"));
    else
        remedy = must_strdup("see REASONS in vaultproxy.yaml(5)");
    buf_free(&rule);
    return remedy;
}

static void count_denial(struct tally *tally, const json_t *line, const char *destination)
{
    struct buf path = {0};
    if (slice_starts(slice_of(member(line, "scheme")), "http") ||
        member(line, "scheme")[0] == '\0') {
        buf_add_byte(&path, ' ');
        json_quote(&path, slice_head(slice_of(member(line, "path")), LONGEST_PATH));
    }
    char *denial = must_format("%s %s%s: %s", member(line, "method"), destination, buf_text(&path),
                               member(line, "reason"));
    buf_free(&path);
    bool is_known = texts_have(&tally->denials, denial);
    tally->denied++;
    if (!is_known && tally->denials.count < MOST_LISTED) {
        texts_add(&tally->denials, denial);
        texts_take(&tally->remedies, remedy_for(tally, line));
    } else if (!is_known) {
        tally->denials_unlisted++;
    }
    free(denial);
}

/* An HTTP client reads why an allowed request failed, but a TCP client sees only the close. */
static void note_failure(struct tally *tally, const json_t *line, const char *destination)
{
    if (slice_starts(slice_of(member(line, "scheme")), "http") ||
        json_get_integer(line, "status") < 400)
        return;
    char *failure = must_format("%s (%s)", destination, member(line, "reason"));
    note(&tally->failures, failure);
    free(failure);
}

static void count_line(struct tally *tally, const json_t *line)
{
    if (strcmp(member(line, "session"), tally->session) != 0)
        return;
    const char *quiet = reason_info(REASON_QUIET_DENY)->code;
    const json_t *reasons = json_object_get(line, "reasons");
    if (json_is_object(reasons)) {
        size_t count = (size_t)(json_get_integer(line, "count") - json_get_integer(reasons, quiet));
        tally->requests += count;
        tally->denied += count;
        tally->denials_unlisted += count;
    }
    if (strcmp(member(line, "event"), "request") != 0 || strcmp(member(line, "reason"), quiet) == 0)
        return;
    char *destination = destination_of(line);
    tally->requests++;
    if (json_is_object(json_object_get(line, "usage")))
        usage_sum_add(&tally->usage, json_object_get(line, "usage"), tally->prices);
    if (strcmp(member(line, "decision"), "allow") == 0) {
        note(&tally->hosts, destination);
        note_failure(tally, line, destination);
        note(&tally->credentials, json_text(line, "credential"));
        const json_t *redacted = json_object_get(line, "redacted");
        for (size_t i = 0; i < json_array_size(redacted); i++)
            note(&tally->redacted, json_string_value(json_array_get(redacted, i)));
    } else {
        count_denial(tally, line, destination);
    }
    free(destination);
}

static void count_file(struct tally *tally, FILE *log)
{
    char *text = NULL;
    size_t size = 0;
    while (getline(&text, &size, log) > 0) {
        json_t *line =
            strstr(text, tally->session) != NULL ? json_loads(text, JSON_ALLOW_NUL, NULL) : NULL;
        count_line(tally, line);
        json_decref(line);
    }
    free(text);
}

static void print_list(const char *title, const struct texts *texts)
{
    struct buf text = {0};
    for (size_t i = 0; i < texts->count; i++)
        buf_printf(&text, "%s%s", i > 0 ? ", " : "",
                   i < MOST_LISTED ? texts->items[i] : "and more");
    if (texts->count > 0)
        diag_log("  %s: %s", title, buf_text(&text));
    buf_free(&text);
}

static void print_tokens(const struct usage_sum *sum, bool has_prices)
{
    if (sum->calls == 0)
        return;
    struct buf text = {0};
    buf_printf(&text, "%ju (%ju input, ", (uintmax_t)usage_sum_total(sum), (uintmax_t)sum->input);
    if (sum->cached > 0)
        buf_printf(&text, "%ju cached, ", (uintmax_t)sum->cached);
    if (sum->cache_write > 0)
        buf_printf(&text, "%ju written to the cache, ", (uintmax_t)sum->cache_write);
    buf_printf(&text, "%ju output)%s", (uintmax_t)sum->output,
               sum->estimated_calls > 0 ? ", in part estimated" : "");
    if (has_prices) {
        buf_add_text(&text, ", cost: ");
        usage_sum_write_cost(&text, sum);
    }
    diag_log("  tokens: %s", buf_text(&text));
    buf_free(&text);
}

static bool is_same_file(FILE *first, FILE *second)
{
    struct stat a;
    struct stat b;
    return first != NULL && fstat(fileno(first), &a) == 0 && fstat(fileno(second), &b) == 0 &&
           a.st_ino == b.st_ino;
}

/* An agent ends by printing a command that resumes it, which would find nothing on the host. */
static void print_how_to_resume(const struct plan *plan)
{
    struct arena arena = {0};
    struct preset preset;
    if (plan->isolated && plan->profile->sandbox.keep_home != KEEP_HOME_NO &&
        preset_load_agent(&preset, plan->command.items[0], &arena))
        diag_log("  conversations are kept in the sandbox: resume them through `vaultproxy run`");
    arena_free(&arena);
}

void summary_print(const struct plan *plan, FILE *log, const char *session)
{
    struct tally tally = {
        .session = session, .profile = plan->profile, .prices = &plan->config->prices};
    FILE *newer = open_log(plan->paths);
    if (log != NULL)
        count_file(&tally, log);
    if (newer != NULL && !is_same_file(log, newer))
        count_file(&tally, newer);
    if (newer != NULL)
        (void)fclose(newer);
    diag_log("session %s: %zu request%s, %zu denied", session, tally.requests,
             tally.requests == 1 ? "" : "s", tally.denied);
    print_tokens(&tally.usage, tally.prices->count > 0);
    print_list("hosts", &tally.hosts);
    print_list("could not connect to", &tally.failures);
    print_list("credentials", &tally.credentials);
    print_list("masked in requests", &tally.redacted);
    for (size_t i = 0; i < tally.denials.count; i++) {
        diag_log("  denied %s", tally.denials.items[i]);
        diag_log("    %s", tally.remedies.items[i]);
    }
    if (tally.denials_unlisted > 0)
        diag_log("  and %zu more denials: see `vaultctl audit tail`", tally.denials_unlisted);
    if (tally.lacked_rule)
        diag_log("  put such a rule first among the rules of '%s' in %s", plan->profile->name,
                 plan->paths->config);
    if (tally.lacked_rule || tally.denials_unlisted > 0)
        diag_log("  `vaultproxy suggest --session %s` drafts the missing rules", session);
    print_how_to_resume(plan);
    texts_free(&tally.hosts);
    texts_free(&tally.credentials);
    texts_free(&tally.redacted);
    texts_free(&tally.denials);
    texts_free(&tally.remedies);
    texts_free(&tally.failures);
}
