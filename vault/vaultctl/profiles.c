/* Profiles that are kept in the store. */
#include "base/file.h"
#include "policy/config/stored_profile.h"
#include "vault/vaultctl/vaultctl.h"

#include <inttypes.h>
#include <unistd.h>

static const struct command_option options[] = {
    {.name = "tenant", .value = "NAME", .help = "the tenant that has it; default: the token's"},
    JSON_OPTION,
    {0},
};

static bool read_source(const struct args *args, json_t *body, struct error *error)
{
    const char *path = args_operand(args, 1);
    struct buf text = {.limit = STORED_PROFILE_LARGEST};
    bool ok = strcmp(path, "-") == 0 ? file_read_fd(STDIN_FILENO, "standard input", &text, error)
                                     : file_read(path, &text, error);
    json_t *source =
        ok ? text_to_json(buf_len(&text) > 0 ? buf_slice(&text) : SLICE(""), "the profile", error)
           : NULL;
    buf_free(&text);
    if (source != NULL)
        json_put(body, "yaml", source);
    return source != NULL;
}

static void show_stored(const json_t *reply)
{
    int64_t rules = json_get_integer(reply, "rules");
    (void)printf("%s profile %s, with %" PRId64 " rule%s\n",
                 json_is_true(json_object_get(reply, "replaced")) ? "replaced" : "stored",
                 json_text(reply, "name"), rules, rules == 1 ? "" : "s");
}

static int put(const struct args *args)
{
    return api_command_run(
        args, &(struct api_command){"PUT", "/v1/profiles/", .tenant_in_query = true,
                                    .stdin_is_taken = strcmp(args_operand(args, 1), "-") == 0,
                                    .read_input = read_source, .show = show_stored});
}

const struct command profile_put_command = {
    .name = "profile put",
    .operands = "NAME FILE",
    .summary = "Check the profile in a YAML or JSON file, and store it.",
    .options = options,
    .works_remotely = true,
    .run = put,
};

/* The YAML parser has refused the control characters that a terminal would obey, but for CR. */
static void show_source(const json_t *reply)
{
    struct slice source = slice_of(json_text(reply, "yaml"));
    if (json_text(reply, "problem") != NULL)
        diag_log("warning: no session can be made of it: %s", json_text(reply, "problem"));
    if (source.len == 0)
        diag_log("warning: its record is damaged: put it again");
    while (source.len > 0) {
        size_t length = slice_find_any(source, "\r\n");
        (void)printf("%.*s\n", SLICE_ARG(slice_head(source, length)));
        source = slice_skip(source, length);
        source = slice_skip(source, slice_starts(source, "\r\n") ? 2 : 1);
    }
}

const struct command profile_show_command = {
    .name = "profile show",
    .operands = "NAME",
    .summary = "Print a stored profile as it was put.",
    .options = options,
    .works_remotely = true,
    CALLS("GET", "/v1/profiles/", .tenant_in_query = true, .show = show_source),
};

static void show_listing(const json_t *reply)
{
    static const struct column columns[] = {
        {"NAME", "name"}, {"TENANT", "tenant"}, {"STATE", "state"}, {"UPDATED", "updated_at"}};
    print_table(reply, columns, COUNT_OF(columns));
}

const struct command profile_list_command = {
    .name = "profile list",
    .summary = "List the stored profiles.",
    .options = options,
    .works_remotely = true,
    CALLS("GET", "/v1/profiles", .tenant_in_query = true, .lists = true, .show = show_listing),
};

static void show_removed(const json_t *reply)
{
    (void)printf("removed profile %s\n", json_text(reply, "name"));
}

const struct command profile_rm_command = {
    .name = "profile rm",
    .operands = "NAME",
    .summary = "Remove a stored profile. Its sessions go on.",
    .options = options,
    .works_remotely = true,
    CALLS("DELETE", "/v1/profiles/", .tenant_in_query = true, .show = show_removed),
};
