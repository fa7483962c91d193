#include "vault/vaultctl/vaultctl.h"

static void print_scope(const char *verb, const json_t *halt)
{
    const char *owner = json_text(halt, "owner");
    const char *credential = json_text(halt, "credential");
    (void)printf("%s%s", verb, owner == NULL && credential == NULL ? " everything" : "");
    if (credential != NULL)
        (void)printf(" credential %s%s", credential, owner != NULL ? " of" : "");
    if (owner != NULL)
        (void)printf(" owner %s", owner);
    if (json_text(halt, "tenant") != NULL)
        (void)printf(" for tenant %s", json_text(halt, "tenant"));
    if (json_is_true(json_object_get(halt, "by_tenant")))
        (void)fputs(", by the tenant", stdout);
}

static json_t *row_for(const json_t *write)
{
    char url[4096];
    const char *host = json_text(write, "host");
    bool is_ipv6 = slice_has(slice_of(host), ':');
    text_format(url, sizeof url, "%.*s://%s%.*s%s:%lld%.*s",
                SLICE_ARG(slice_of(json_text(write, "scheme"))), is_ipv6 ? "[" : "",
                SLICE_ARG(slice_of(host)), is_ipv6 ? "]" : "",
                (long long)json_get_integer(write, "port"),
                SLICE_ARG(slice_of(json_text(write, "path"))));
    json_t *row = json_deep_copy(write);
    json_put(row, "url", json_label(url));
    return row;
}

static void print_unknown(const json_t *halt)
{
    static const struct column columns[] = {
        {"REQUEST", "request_id"}, {"SESSION", "session"}, {"CREDENTIAL", "credential"},
        {"METHOD", "method"},      {"URL", "url"},
    };
    const json_t *writes = json_object_get(halt, "unknown");
    long long count = json_get_integer(halt, "unknown_count");
    if (count == 0) {
        (void)puts("no write was left unanswered");
        return;
    }
    (void)printf("outcome unknown: %lld %s sent and not answered; check at the origin\n", count,
                 count == 1 ? "write was" : "writes were");
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(writes); i++)
        json_push(rows, row_for(json_array_get(writes, i)));
    print_table(rows, columns, COUNT_OF(columns));
    if ((size_t)count > json_array_size(rows))
        (void)puts("the audit log has the rest, with \"outcome\":\"unknown\"");
    json_decref(rows);
}

static void show_halt(const json_t *halt)
{
    print_scope("halted", halt);
    if (json_text(halt, "halted_at") != NULL)
        (void)printf(" at %s", json_text(halt, "halted_at"));
    (void)putchar('\n');
    print_unknown(halt);
}

static void show_resumed(const json_t *reply)
{
    const json_t *resumed = json_object_get(reply, "resumed");
    const json_t *remaining = json_object_get(reply, "remaining");
    if (json_is_object(resumed))
        print_scope("resumed", resumed);
    else
        (void)fputs("there was no such halt", stdout);
    (void)putchar('\n');
    for (size_t i = 0; i < json_array_size(remaining); i++) {
        print_scope("still halted:", json_array_get(remaining, i));
        (void)puts(" (resume it with the options that halted it)");
    }
}

static bool read_scope(const struct args *args, json_t *body, struct error *error)
{
    return copy_option(args, "owner", body, error) &&
           copy_option(args, "credential", body, error) && copy_option(args, "tenant", body, error);
}

static const struct command_option scope_options[] = {
    {.name = "owner", .value = "OWNER", .help = "only this owner's sessions and credentials"},
    {.name = "credential", .value = "NAME", .help = "only the credentials of this name"},
    {.name = "tenant", .value = "TENANT", .help = "only this tenant's sessions"},
    JSON_OPTION,
    {0},
};

const struct command halt_command = {
    .name = "halt",
    .summary = "Stop everything now, and list the writes whose outcome is unknown.",
    .options = scope_options,
    CALLS("POST", "/v1/halt", .read_options = read_scope, .show = show_halt),
    .works_remotely = true,
};

static bool read_resumed(const struct args *args, json_t *body, struct error *error)
{
    if (args_has(args, "by-tenant"))
        json_put(body, "by_tenant", json_true());
    return read_scope(args, body, error);
}

const struct command resume_command = {
    .name = "resume",
    .summary = "Lift the halt that was made with the same options.",
    .options =
        (const struct command_option[]){
            {.name = "owner", .value = "OWNER", .help = "the halt of this owner"},
            {.name = "credential",
             .value = "NAME",
             .help = "the halt of the credentials of this name"},
            {.name = "tenant", .value = "TENANT", .help = "the halt of this tenant"},
            {.name = "by-tenant", .help = "the one that the tenant made, and not the operator's"},
            JSON_OPTION,
            {0},
        },
    CALLS("POST", "/v1/resume", .read_options = read_resumed, .show = show_resumed),
    .works_remotely = true,
};

static void show_halts(const json_t *reply)
{
    if (json_array_size(reply) == 0)
        (void)puts("nothing is halted");
    for (size_t i = 0; i < json_array_size(reply); i++)
        show_halt(json_array_get(reply, i));
}

const struct command halts_command = {
    .name = "halts",
    .summary = "List the halts in force, each with its unanswered writes.",
    .options = json_only,
    CALLS("GET", "/v1/halts", .lists = true, .show = show_halts),
    .works_remotely = true,
};
