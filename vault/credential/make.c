/* Checks what a user asked to store, and makes a credential record of it. */
#include "base/clock.h"
#include "http/dest.h"
#include "http/message.h"
#include "vault/credential/client_cert.h"
#include "vault/credential/credential.h"
#include "vault/credential/places.h"
#include "vault/credential/postgres.h"
#include "vault/credential/ssh_key.h"
#include "vault/credential/token.h"
#include "vault/oauth/token.h"

#define MOST_HOSTS 256
#define MOST_FIELDS 16
#define LONGEST_SETTING 256

bool credential_check_name(const char *name, struct error *error)
{
    if (text_is_word(slice_of(name), "_.-") && ascii_is_alnum(name[0]) &&
        strlen(name) < CREDENTIAL_NAME_SIZE)
        return true;
    return FAIL(error,
                "a credential's name is up to %d letters, digits, '_', '.' and '-', and starts "
                "with a letter or a digit",
                CREDENTIAL_NAME_SIZE - 1);
}

bool owner_check(const char *owner, struct error *error)
{
    if (text_is_word(slice_of(owner), "_.-@+:/|=") && strlen(owner) < OWNER_SIZE)
        return true;
    return FAIL(error,
                "an owner is 1 to %d letters, digits and any of _ . - @ + : / | =", OWNER_SIZE - 1);
}

struct slice owner_tenant(const char *owner)
{
    struct slice rest = slice_of(owner);
    return slice_cut(&rest, '/');
}

bool owner_in_tenant(const char *owner, const char *tenant)
{
    return tenant[0] != '\0' && slice_is(owner_tenant(owner), tenant);
}

static bool check_settings(const json_t *record, struct error *error)
{
    static const char *const settings[] = {"header", "prefix", "basic", "query", "env"};
    const char *variable = json_text(record, "env");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (slice_of(json_text(record, settings[i])).len > LONGEST_SETTING)
            return FAIL(error, "%s must be at most %d bytes", settings[i], LONGEST_SETTING);
    }
    return variable == NULL ||
           (text_is_word(slice_of(variable), "_") && !ascii_is_digit(variable[0])) ||
           FAIL(error, "env must be a variable's name alone, such as GITHUB_TOKEN");
}

static bool check_header(const char *header, const char *prefix, struct error *error)
{
    if (!http_is_token(slice_of(header)))
        return FAIL(error, "header must be a field's name alone, such as X-Api-Key");
    if (http_is_structural_field(slice_of(header)))
        return FAIL(error, "%s frames or routes a request, so no credential can go into it",
                    header);
    return prefix == NULL || prefix[0] != ' ' || FAIL(error, "prefix can't start with a space");
}

static bool settle_place(json_t *record, struct error *error)
{
    const char *header = json_text(record, "header");
    const char *prefix = json_text(record, "prefix");
    const char *user = json_text(record, "basic");
    const char *query = json_text(record, "query");
    if ((header != NULL) + (user != NULL) + (query != NULL) > 1)
        return FAIL(error, "a secret goes in one place: give only one of header, basic and query");
    if (header != NULL)
        return check_header(header, prefix, error);
    if (prefix != NULL)
        return FAIL(error, "prefix needs header");
    if (user != NULL)
        return strchr(user, ':') == NULL ||
               FAIL(error, "basic takes the user's name alone, which can't hold ':'");
    if (query != NULL)
        return text_is_word(slice_of(query), "_.-~[]$") ||
               FAIL(error, "query must be a parameter's name alone, such as api_key");
    if (json_object_get(record, "in") != NULL)
        return true;
    json_put(record, "header", json_string("Authorization"));
    json_put(record, "prefix", json_string("Bearer "));
    return true;
}

struct field_names {
    const char *names[MOST_FIELDS + 1];
    size_t count;
};

static bool add_field_name(const char *name, struct field_names *taken, struct error *error)
{
    if (!check_header(name, NULL, error))
        return false;
    for (size_t i = 0; i < taken->count; i++) {
        if (slice_is_nocase(slice_of(taken->names[i]), name))
            return FAIL(error, "the header %s is set twice", name);
    }
    if (taken->count == COUNT_OF(taken->names))
        return FAIL(error, "a credential can set at most %d further headers", MOST_FIELDS);
    taken->names[taken->count++] = name;
    return true;
}

static bool add_field_names(json_t *fields, struct field_names *taken, struct error *error)
{
    for (void *at = json_object_iter(fields); at != NULL; at = json_object_iter_next(fields, at)) {
        const char *name = json_object_iter_key(at);
        struct slice value = slice_of(json_string_value(json_object_iter_value(at)));
        if (!add_field_name(name, taken, error) ||
            !token_check_text("a header's value", value, UINT64_MAX, error))
            return false;
    }
    return true;
}

static bool check_further_fields(const json_t *record, struct error *error)
{
    const char *own =
        json_text(record, "basic") != NULL ? "Authorization" : json_text(record, "header");
    struct field_names taken = {.names = {own}, .count = 1};
    struct place place;
    for (size_t i = 0; credential_place_at(record, i, &place); i++) {
        if (place.kind == PLACE_IN_HEADER && !add_field_name(place.name.ptr, &taken, error))
            return false;
    }
    return add_field_names(json_object_get(record, "headers"), &taken, error) &&
           add_field_names(json_object_get(record, "secret_headers"), &taken, error);
}

bool credential_settle_hosts(json_t *record, struct error *error)
{
    json_t *hosts = json_copy(json_object_get(record, "hosts"));
    json_put(record, "hosts", hosts);
    if (json_array_size(hosts) > MOST_HOSTS)
        return FAIL(error, "there can be at most %d hosts", MOST_HOSTS);
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        struct dest dest;
        char text[ENDPOINT_TEXT_SIZE];
        if (!dest_parse(slice_of(json_string_value(json_array_get(hosts, i))), &dest, error))
            return false;
        if (dest.service == SERVICE_TCP)
            return FAIL(error, "nothing can be added to a tcp:// connection; write postgres:// for "
                               "a database's password, or ssh:// for a key");
        dest_format(&dest, text);
        ENSURE(json_array_set_new(hosts, i, json_string(text)) == 0);
    }
    return true;
}

static bool settle_kind(json_t *record, struct error *error)
{
    enum credential_kind kind = kind_of(record);
    if (kind == KIND_REGISTRATION)
        return FAIL(error, "a client registration is no credential: see `vaultctl client put`");
    if (kind_is_renewed(kind))
        credential_new_version(record);
    return (kind_info(kind)->settle == NULL || kind_info(kind)->settle(record, error)) &&
           (kind_is_aws(kind) || kind == KIND_CLIENT_CERT || kind == KIND_SSH_KEY ||
            credential_is_for_postgres(record) ||
            (settle_place(record, error) && check_further_fields(record, error)));
}

/* lending.h says why "shared" is stored as false beside "tenant". */
static bool settle_sharing(json_t *record, struct error *error)
{
    const char *tenant = json_text(record, "tenant");
    bool is_shared = json_is_true(json_object_get(record, "shared"));
    json_put(record, "shared", json_boolean(is_shared && tenant == NULL));
    if (tenant != NULL && (!owner_check(tenant, error) || strchr(tenant, '/') != NULL))
        return FAIL(error, "a tenant's name is an owner's with no slash, such as acme");
    return tenant == NULL || is_shared ||
           FAIL(error,
                "tenant says where a shared credential is lent: add shared, or leave it out");
}

json_t *credential_make(const json_t *request, uint64_t largest_secret, struct error *error)
{
    json_t *record = kind_read_request(request, largest_secret, error);
    if (record == NULL)
        return NULL;
    json_put(record, "updated_at", json_time(clock_wall()));
    if (settle_sharing(record, error) && credential_settle_postgres(record, error) &&
        credential_settle_places(record, error) && check_settings(record, error) &&
        settle_kind(record, error) && credential_settle_hosts(record, error) &&
        client_cert_settle(record, error) && ssh_key_settle(record, error)) {
        kind_mark_version(record);
        return record;
    }
    json_decref(record);
    return NULL;
}
