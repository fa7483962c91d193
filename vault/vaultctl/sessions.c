#include "keeper/sessions/family.h"
#include "os/socket.h"
#include "policy/profiles/tags.h"
#include "policy/rules/param.h"
#include "vault/vaultctl/put_common.h"

#include <stdlib.h>
#include <unistd.h>

static void print_export(const char *name, const char *value)
{
    (void)printf("export %s='", name);
    for (; *value != '\0'; value++) {
        if (*value == '\'')
            (void)fputs("'\\''", stdout);
        else
            (void)putchar(*value);
    }
    (void)puts("'");
}

/* No comment comes first: an unquoted `eval $(...)` would join all that follows to it. */
static void show_created(const json_t *reply)
{
    json_t *env = json_object_get(reply, "env");
    for (void *at = json_object_iter(env); at != NULL; at = json_object_iter_next(env, at))
        print_export(json_object_iter_key(at), json_string_value(json_object_iter_value(at)));
    if (json_text(reply, "pod") != NULL)
        diag_log("session %s is for pod %s, until %s at the latest", json_text(reply, "id"),
                 json_text(reply, "pod"), json_text(reply, "renewable_until"));
    else
        diag_log("session %s expires at %s", json_text(reply, "id"),
                 json_text(reply, "expires_at"));
    if (json_text(reply, "listen") != NULL)
        diag_log("its own listener is %s", json_text(reply, "listen"));
}

static bool read_param(struct slice text, json_t *params, struct error *error)
{
    if (!slice_has(text, '='))
        return FAIL(error, "--param takes NAME=VALUE");
    struct slice name = slice_cut(&text, '=');
    return param_json_add(params, name, text, error);
}

/* The keeper has another working directory than we do. */
static bool copy_listen(const struct args *args, json_t *body, struct error *error)
{
    struct slice path = slice_of(args_nth(args, "listen", 0));
    if (!slice_take_prefix(&path, UNIX_PREFIX) || path.len == 0 || slice_starts(path, "/"))
        return copy_option(args, "listen", body, error);
    char *here = get_current_dir_name();
    json_t *absolute = here != NULL ? json_sprintf(UNIX_PREFIX "%s/%s", here, path.ptr) : NULL;
    free(here);
    return json_object_set_new(body, "listen", absolute) == 0 ||
           FAIL(error, "give --listen an absolute path, in UTF-8");
}

static bool copy_key(const struct args *args, json_t *body, struct error *error)
{
    const char *key = args_value(args, "idempotency-key");
    return key == NULL || json_object_set_new(body, "idempotency_key", json_string(key)) == 0 ||
           FAIL(error, "--idempotency-key must be ASCII");
}

static bool read_request(const struct args *args, json_t *body, struct error *error)
{
    if (!args_has(args, "profile") && !args_has(args, "parent"))
        return FAIL(error, "--profile is required, unless --parent is given");
    json_t *params = json_object();
    json_put(body, "params", params);
    bool ok = copy_option(args, "profile", body, error) &&
              copy_option(args, "owner", body, error) && copy_option(args, "ttl", body, error) &&
              copy_option(args, "parent", body, error) && copy_option(args, "pod", body, error) &&
              copy_option(args, "project", body, error) &&
              copy_list(args, "label", body, "labels", error) && copy_listen(args, body, error) &&
              copy_list(args, "source", body, "sources", error) && copy_key(args, body, error);
    for (size_t i = 0; ok && args_nth(args, "tag", i) != NULL; i++)
        ok = tags_add_option(body, args_nth(args, "tag", i), error);
    for (size_t i = 0; ok && args_nth(args, "param", i) != NULL; i++)
        ok = read_param(slice_of(args_nth(args, "param", i)), params, error);
    return ok;
}

const struct command session_create_command = {
    .name = "session create",
    .summary = "Start a session, and print its environment as shell exports.",
    .options =
        (const struct command_option[]){
            {.name = "profile", .value = "NAME", .help = "its scope in the policy"},
            {.name = "parent",
             .value = "ID",
             .help = "make it this session's child, which can do no more"},
            {.name = "project", .value = "NAME", .help = "whose standing answers it has"},
            {.name = "label",
             .value = "LABEL",
             .help = "start it with this label",
             .repeats = true},
            {.name = "tag", .value = "K=V", .help = "put this on its audit lines", .repeats = true},
            {.name = "owner", .value = "OWNER", .help = "whose credentials it uses"},
            {.name = "ttl", .value = "DURATION", .help = "how long it lasts, such as 30m"},
            {.name = "param", .value = "K=V", .help = "a profile's parameter", .repeats = true},
            {.name = "listen",
             .value = "ADDRESS",
             .help = "its own listener, needing no token: IP:PORT or unix:PATH"},
            {.name = "source",
             .value = "RANGE",
             .help = "accept it only from this address or range",
             .repeats = true},
            {.name = "pod",
             .value = "POD",
             .help = "give it to a pod that waits: NAMESPACE/SERVICE_ACCOUNT/UID"},
            {.name = "idempotency-key",
             .value = "KEY",
             .help = "with the same KEY again, print the same session"},
            JSON_OPTION,
            {0},
        },
    CALLS("POST", "/v1/sessions", .read_options = read_request, .show = show_created),
    .works_remotely = true,
};

static void show_listing(const json_t *reply)
{
    static const struct column columns[] = {
        {"ID", "id"},         {"STATE", "state"},        {"PROFILE", "profile"},
        {"OWNER", "owner"},   {"EXPIRES", "expires_at"}, {"PARENT", "parent"},
        {"LABELS", "labels"}, {"PARAMS", "params"},
    };
    print_table(reply, columns, COUNT_OF(columns));
}

const struct command session_list_command = {
    .name = "session list",
    .summary = "List the live sessions.",
    .options =
        (const struct command_option[]){
            {.name = "all", .help = "also those that have lately expired or been revoked"},
            {.name = "owner", .value = "OWNER", .help = "only this owner's"},
            JSON_OPTION,
            {0},
        },
    CALLS("GET", "/v1/sessions", .lists = true, .owner_in_query = true, .show = show_listing),
    .works_remotely = true,
};

/* "USED/LIMIT", or "USED" if there is no limit. */
static void put_fraction(json_t *budget, const char *measure)
{
    const json_t *used = json_object_get(json_object_get(budget, "used"), measure);
    const json_t *limit = json_object_get(json_object_get(budget, "limits"), measure);
    if (limit != NULL)
        json_put(budget, measure,
                 json_sprintf("%lld/%lld", json_integer_value(used), json_integer_value(limit)));
    else
        json_put(budget, measure,
                 used != NULL
                     ? json_incref((json_t *)used)
                     : json_label(json_object_get(budget, "used") == NULL ? "damaged" : NULL));
}

static void print_budgets(const json_t *budgets)
{
    static const struct column columns[] = {
        {"BUDGET", "level"},      {"SESSION", "session"}, {"RULE", "rule"},
        {"REQUESTS", "requests"}, {"UPLOAD", "upload"},   {"DOWNLOAD", "download"},
        {"TOKENS", "tokens"},     {"RATE", "rate"},       {"RESETS", "resets_at"},
    };
    for (size_t i = 0; i < json_array_size(budgets); i++) {
        put_fraction(json_array_get(budgets, i), "requests");
        put_fraction(json_array_get(budgets, i), "upload");
        put_fraction(json_array_get(budgets, i), "download");
        put_fraction(json_array_get(budgets, i), "tokens");
    }
    print_table(budgets, columns, COUNT_OF(columns));
}

static void print_label_sources(const json_t *entries)
{
    static const struct column columns[] = {
        {"LABEL", "label"}, {"SINCE", "at"}, {"BROUGHT BY", "words"}};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        struct buf words = {0};
        label_explain(json_array_get(entries, i), &words);
        json_put(json_array_get(entries, i), "words", json_label(buf_text(&words)));
        buf_free(&words);
    }
    print_table(entries, columns, COUNT_OF(columns));
}

static void show_session(const json_t *reply)
{
    static const struct {
        const char *key;
        void (*print)(const json_t *rows);
    } tables[] = {{"label_sources", print_label_sources}, {"budgets", print_budgets}};
    json_t *details = json_deep_copy(reply);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        (void)json_object_del(details, tables[i].key);
    print_details(details);
    json_decref(details);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        const json_t *rows = json_object_get(reply, tables[i].key);
        if (json_array_size(rows) > 0) {
            (void)putchar('\n');
            tables[i].print(rows);
        }
    }
}

const struct command session_show_command = {
    .name = "session show",
    .operands = "ID",
    .summary = "Show a session, its labels and its budgets, without its token.",
    .options = json_only,
    CALLS("GET", "/v1/sessions/", .show = show_session),
    .works_remotely = true,
};

static void show_renewed(const json_t *reply)
{
    (void)printf("session %s expires at %s\n", json_text(reply, "id"),
                 json_text(reply, "expires_at"));
}

static bool read_ttl(const struct args *args, json_t *body, struct error *error)
{
    return copy_option(args, "ttl", body, error);
}

const struct command session_renew_command = {
    .name = "session renew",
    .operands = "ID",
    .summary = "Let a session last longer, up to its profile's ttl from its start.",
    .options =
        (const struct command_option[]){
            {.name = "ttl",
             .value = "DURATION",
             .help = "from now; default: as when it was created"},
            JSON_OPTION,
            {0},
        },
    CALLS("POST", "/v1/sessions/", .suffix = "/renew", .read_options = read_ttl,
          .show = show_renewed),
    .works_remotely = true,
};

static void show_revoked(const json_t *reply)
{
    const json_t *descendants = json_object_get(reply, "descendants");
    (void)printf("revoked session %s\n", json_text(reply, "id"));
    for (size_t i = 0; i < json_array_size(descendants); i++)
        (void)printf("revoked its descendant %s\n",
                     json_text(json_array_get(descendants, i), "id"));
}

const struct command session_revoke_command = {
    .name = "session revoke",
    .operands = "ID",
    .summary = "End a session and its descendants now, and cut their open streams.",
    .options = json_only,
    CALLS("DELETE", "/v1/sessions/", .show = show_revoked),
    .works_remotely = true,
};

static void show_reset(const json_t *reply)
{
    const char *owner = json_text(reply, "owner");
    (void)printf(json_is_true(json_object_get(reply, "was_used"))
                     ? "reset the budget of %s\n"
                     : "nothing has been charged to a budget of %s\n",
                 owner != NULL ? owner : "sessions with no owner");
}

static void show_tenant_reset(const json_t *reply)
{
    (void)printf(json_is_true(json_object_get(reply, "was_used"))
                     ? "reset the budget of tenant %s\n"
                     : "nothing has been charged to a budget of tenant %s\n",
                 json_text(reply, "tenant"));
}

static int run_budget_reset(const struct args *args)
{
    const struct api_command of_owner = {"DELETE", "/v1/budget", .owner_in_query = true,
                                         .show = show_reset};
    const struct api_command of_tenant = {"DELETE", "/v1/tenants/", "/budget",
                                          args_value(args, "tenant"), .show = show_tenant_reset};
    if (args_has(args, "tenant") && args_has(args, "owner"))
        return args_misuse(args, "give only one of --owner and --tenant");
    return api_command_run(args, args_has(args, "tenant") ? &of_tenant : &of_owner);
}

const struct command budget_reset_command = {
    .name = "budget reset",
    .summary = "Let an owner's or a tenant's budget start again from nothing used.",
    .options =
        (const struct command_option[]){
            {.name = "owner", .value = "OWNER", .help = "whose it is"},
            {.name = "tenant", .value = "TENANT", .help = "the one over all this tenant's owners"},
            JSON_OPTION,
            {0},
        },
    .run = run_budget_reset,
    .works_remotely = true,
};
