/* The commands on credentials that are already stored. */
#include "vault/credential/guard.h"
#include "vault/vaultctl/put_common.h"

static bool is_guard(const json_t *row)
{
    return slice_is(slice_of(json_text(row, "kind")), GUARD_KIND);
}

static json_t *describe_head_place(const json_t *credential)
{
    const char *prefix = json_text(credential, "prefix");
    if (json_text(credential, "host_key") != NULL)
        return json_sprintf("SSH login as %s", json_text(credential, "user"));
    if (json_text(credential, "basic") != NULL)
        return json_sprintf("Basic %s:***", json_text(credential, "basic"));
    if (json_text(credential, "user") != NULL)
        return json_sprintf(
            "user %s%s", json_text(credential, "user"),
            slice_is(slice_of(json_text(credential, "sslmode")), "disable") ? ", without TLS" : "");
    if (json_text(credential, "query") != NULL)
        return json_sprintf("?%s=***", json_text(credential, "query"));
    if (json_text(credential, "header") != NULL)
        return json_sprintf("%s: %s***", json_text(credential, "header"),
                            prefix != NULL ? prefix : "");
    bool signs = json_text(credential, "kind") != NULL && !is_guard(credential) &&
                 json_object_get(credential, "in") == NULL;
    return signs ? json_string("SigV4") : json_null();
}

static json_t *describe_place(const json_t *credential)
{
    json_t *in_head = describe_head_place(credential);
    struct buf text = {0};
    if (json_object_get(credential, "in") == NULL)
        return in_head;
    if (json_is_string(in_head))
        buf_printf(&text, "%s, ", json_string_value(in_head));
    json_join(&text, json_object_get(credential, "in"));
    buf_add_text(&text, json_object_get(credential, "path") != NULL ? " on " : "");
    json_join(&text, json_object_get(credential, "path"));
    json_t *all = json_label(buf_text(&text));
    buf_free(&text);
    json_decref(in_head);
    return all;
}

/* A token's own expiry is the nearer one, as a rule, so it keeps the column. */
static void add_client_cert(json_t *row)
{
    json_t *end = json_object_get(row, "client_cert_expires_at");
    if (end == NULL)
        return;
    const char *place = json_text(row, "place");
    json_put(row, "place",
             slice_is(slice_of(json_text(row, "kind")), "client-cert")
                 ? json_string("client certificate")
                 : json_sprintf("%s, client certificate", place));
    if (json_text(row, "expires_at") == NULL)
        json_put(row, "expires_at", json_incref(end));
}

/* Drops the milliseconds, to keep the table narrow. */
static void shorten_time(json_t *row, const char *key)
{
    struct slice time = slice_of(json_text(row, key));
    if (time.len > 0)
        json_put(row, key,
                 json_sprintf("%.*sZ", SLICE_ARG(slice_head(time, slice_find(time, '.')))));
}

static void warn_of_state(const json_t *credential)
{
    struct slice state = slice_of(json_text(credential, "state"));
    const char *name = json_text(credential, "name");
    if (slice_is(state, "damaged") && is_guard(credential))
        diag_log("warning: the record of guard '%s' was changed or moved, so the sessions that it "
                 "binds are refused: guard it again, or remove it",
                 name);
    else if (slice_is(state, "damaged"))
        diag_log("warning: the record of '%s' was changed or moved, so it is never used: put it "
                 "again, or remove it",
                 name);
    else if (slice_is(state, "needs_login"))
        diag_log("warning: '%s' needs login: log in again, or store a new grant", name);
    else if (json_text(credential, "last_error") != NULL)
        diag_log("warning: '%s' was not renewed: %s", name, json_text(credential, "last_error"));
}

static void show_listing(const json_t *reply)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"OWNER", "owner"},
        {"SHARED", "shared"},
        {"KIND", "kind"},
        {"STATE", "state"},
        {"EXPIRES", "expires_at"},
        {"LAST USE", "last_used_at"},
        {"SENT AS", "place"},
        {"ENV", "env"},
        {"HOSTS", "hosts"},
    };
    for (size_t i = 0; i < json_array_size(reply); i++) {
        json_t *row = json_array_get(reply, i);
        json_put(row, "place", describe_place(row));
        if (json_text(row, "tenant") != NULL)
            json_put(row, "shared", json_sprintf("in %s", json_text(row, "tenant")));
        add_client_cert(row);
        shorten_time(row, "expires_at");
        shorten_time(row, "last_used_at");
    }
    print_table(reply, columns, COUNT_OF(columns));
    for (size_t i = 0; i < json_array_size(reply); i++)
        warn_of_state(json_array_get(reply, i));
}

const struct command list_command = {
    .name = "list",
    .summary = "List the credentials and guards, without their secrets.",
    .options =
        (const struct command_option[]){
            {.name = "owner", .value = "OWNER", .help = "only this owner's"},
            JSON_OPTION,
            {0},
        },
    CALLS("GET", "/v1/credentials", .lists = true, .owner_in_query = true, .show = show_listing),
    .works_remotely = true,
};

const struct command rm_command = {
    .name = "rm",
    .operands = "NAME",
    .summary = "Remove a credential or a guard.",
    .options =
        (const struct command_option[]){
            {.name = "owner", .value = "OWNER", .help = "whose it is"},
            {.name = "revoke", .help = "first revoke its tokens at the provider"},
            JSON_OPTION,
            {0},
        },
    CALLS("DELETE", "/v1/credentials/", .owner_in_query = true, .show = show_change),
    .works_remotely = true,
};

static void show_refreshed(const json_t *reply)
{
    print_change("refreshed", "credential", reply);
}

const struct command refresh_command = {
    .name = "refresh",
    .operands = "NAME",
    .summary = "Get a new token for a credential now, or see why that fails.",
    .options =
        (const struct command_option[]){
            {.name = "owner", .value = "OWNER", .help = "whose it is"},
            JSON_OPTION,
            {0},
        },
    CALLS("POST", "/v1/refresh/", .owner_in_query = true, .show = show_refreshed),
    .works_remotely = true,
};

static void show_owner_removed(const json_t *reply)
{
    const json_t *credentials = json_object_get(reply, "credentials");
    const json_t *guards = json_object_get(reply, "guards");
    const json_t *sessions = json_object_get(reply, "sessions");
    for (size_t i = 0; i < json_array_size(credentials); i++)
        show_change(json_array_get(credentials, i));
    for (size_t i = 0; i < json_array_size(guards); i++)
        show_change(json_array_get(guards, i));
    for (size_t i = 0; i < json_array_size(sessions); i++)
        (void)printf("revoked session %s\n", json_text(json_array_get(sessions, i), "id"));
    if (json_array_size(credentials) + json_array_size(guards) + json_array_size(sessions) == 0)
        (void)printf("%s has no credential and no live session\n", json_text(reply, "owner"));
}

const struct command owner_rm_command = {
    .name = "owner rm",
    .operands = "OWNER",
    .summary = "Remove an owner's credentials and guards, and revoke their sessions.",
    .options =
        (const struct command_option[]){
            {.name = "revoke", .help = "first revoke their tokens, where a provider can"},
            JSON_OPTION,
            {0},
        },
    CALLS("DELETE", "/v1/owners/", .show = show_owner_removed),
    .works_remotely = true,
};
