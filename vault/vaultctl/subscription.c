#include "vault/vaultctl/subscription.h"

#include "base/clock.h"
#include "keeper/credentials/stand_ins.h"
#include "keeper/open.h"
#include "policy/config/config.h"
#include "policy/yaml/node.h"
#include "sandbox/host/texts.h"
#include "vault/credential/lending.h"
#include "vault/vaultctl/put_common.h"
#include "vault/vaultctl/vendor_login/vendor_login.h"

#include <stdlib.h>

static bool check_options(const struct args *args, const struct subscription *subscription,
                          struct error *error)
{
    static const char *const taken[] = {"preset", "device",     "timeout", "owner", "shared",
                                        "json",   "no-browser", "tenant",  NULL};
    int64_t timeout = 0;
    for (const struct command_option *option = args_command(args)->options; option->name != NULL;
         option++) {
        if (args_has(args, option->name) && !is_one_of(option->name, taken))
            return FAIL(error, "--preset says how to log in: leave out --%s", option->name);
    }
    if (args_has(args, "device") && subscription_first(subscription, "device_command") == NULL)
        return FAIL(error, "this login has you paste a code, which works from any device: leave "
                           "out --device");
    if (args_has(args, "timeout") &&
        (!duration_parse(slice_of(args_value(args, "timeout")), &timeout) || timeout == 0))
        return FAIL(error, "--timeout takes a duration, such as 90s or 10m");
    return credential_check_name(args_operand(args, 0), error) &&
           (!args_has(args, "owner") || owner_check(args_value(args, "owner"), error));
}

static bool read_options(const struct args *args, json_t *body, struct error *error)
{
    struct arena arena = {0};
    struct subscription subscription;
    bool ok =
        subscription_load(&subscription, slice_of(args_value(args, "preset")), &arena, error) &&
        check_options(args, &subscription, error);
    if (ok)
        json_put(body, "subscription", json_string(subscription.name));
    json_put(body, "shared", json_boolean(args_has(args, "shared")));
    arena_free(&arena);
    return ok && copy_member_options(args, body, error) &&
           lending_check_owner(body, args_value(args, "owner"), error);
}

static bool is_used(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->profile_count; i++) {
        for (size_t j = 0; j < config->profiles[i]->credential_count; j++) {
            if (strcmp(config->profiles[i]->credentials[j], name) == 0)
                return true;
        }
    }
    return false;
}

static bool check_policy(const struct args *args, const struct subscription *subscription,
                         struct error *error)
{
    const struct paths *paths = args_paths(args);
    const char *name = args_operand(args, 0);
    if (!vault_location_exists(paths))
        return FAIL(error, "there is no vault in %s: run `vaultctl init`, or check --home",
                    paths->home);
    struct config *config = config_load(paths->config, error);
    if (config == NULL)
        return false;
    if (!is_used(config, name))
        diag_log("warning: no rule uses the credential '%s': add `- {use: %s, credential: %s}` to "
                 "a profile in %s",
                 name, subscription_text(subscription, "agent"), name, paths->config);
    if (strcmp(name, subscription->name) != 0 && is_used(config, subscription->name))
        diag_log("the policy's rules use the name '%s': `vaultctl login %s --preset %s` needs no "
                 "change to them",
                 subscription->name, subscription->name, subscription->name);
    config_free(config);
    return true;
}

static json_t *fill_member(const struct node *node, const json_t *account)
{
    if (node->kind == NODE_TEXT)
        return stand_ins_fill(node->text, account);
    json_t *value = node->kind == NODE_LIST ? json_array() : json_object();
    for (const struct node *item = node->first; item != NULL; item = item->next) {
        if (node->kind == NODE_LIST)
            json_push(value, stand_ins_fill(item->text, account));
        else
            json_put(value, item->key->text.ptr, stand_ins_fill(item->text, account));
    }
    return value;
}

static void add_members(const struct subscription *subscription, json_t *body)
{
    for (const struct node *item = subscription_first(subscription, "put"); item != NULL;
         item = item->next)
        json_put(body, item->key->text.ptr, fill_member(item, json_object_get(body, "account")));
    json_put(body, "kind",
             json_string(json_text(body, "token_url") != NULL ? "refresh-token" : "static"));
}

static bool obtain_tokens(const struct args *args, const struct subscription *subscription,
                          const char *program, json_t *body, struct error *error)
{
    struct buf output = {.secret = true, .limit = LARGEST_INPUT};
    if (subscription_text(subscription, "notice") != NULL)
        diag_log("%s", subscription_text(subscription, "notice"));
    diag_log("running %s in a sandbox of its own; open the address that it shows in your browser",
             program);
    bool ok = login_program_run(subscription, args, &output, error) &&
              (login_output_read(subscription, buf_slice(&output), body, error) ||
               FAIL(error, "%s ended, but %s; the vault is as it was", program, error->text));
    buf_free(&output);
    return ok;
}

static bool log_in(const struct args *args, json_t *body, struct error *error)
{
    struct arena arena = {0};
    struct subscription subscription;
    ENSURE(subscription_load(&subscription, slice_of(args_value(args, "preset")), &arena, error));
    char *program = login_program_find(&subscription, error);
    bool ok = program != NULL && check_policy(args, &subscription, error) &&
              login_program_search(&subscription, program, body, error) &&
              obtain_tokens(args, &subscription, program, body, error);
    if (ok)
        add_members(&subscription, body);
    free(program);
    arena_free(&arena);
    return ok;
}

int subscription_login_run(const struct args *args)
{
    static const struct api_command put = {.method = "PUT",
                                           .path = "/v1/credentials/",
                                           .owner_in_query = true,
                                           .read_options = read_options,
                                           .read_input = log_in,
                                           .show = show_change};
    return api_command_run(args, &put);
}
