#include "vault/credential/postgres.h"

#include "http/dest.h"
#include "vault/credential/kind.h"

#define LONGEST_USER 63

static bool names_postgres(struct slice host)
{
    struct endpoint to = {0};
    size_t end = slice_search(host, SLICE("://"));
    return end < host.len && endpoint_set_scheme(&to, slice_head(host, end)) &&
           to.service == SERVICE_POSTGRES;
}

static struct slice host_at(const json_t *record, size_t index)
{
    return slice_of(json_string_value(json_array_get(json_object_get(record, "hosts"), index)));
}

bool credential_is_for_postgres(const json_t *record)
{
    for (size_t i = 0; i < json_array_size(json_object_get(record, "hosts")); i++) {
        if (names_postgres(host_at(record, i)))
            return true;
    }
    return false;
}

static bool read_options(json_t *record, struct slice query, struct error *error)
{
    while (query.len > 0) {
        struct slice value = slice_cut(&query, '&');
        struct slice key = slice_cut(&value, '=');
        const char *name = slice_is(key, "sslmode") ? "sslmode" : "require_auth";
        if (!slice_is(key, name))
            return FAIL(error, "a postgres:// destination takes only sslmode and require_auth");
        if (json_text(record, name) != NULL && !slice_is(value, json_text(record, name)))
            return FAIL(error, "%s is given twice", name);
        json_put(record, name, json_stringn(value.ptr, value.len));
    }
    return true;
}

static bool settle_hosts(json_t *record, struct error *error)
{
    json_t *hosts = json_array();
    struct slice options = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(json_object_get(record, "hosts")); i++) {
        struct slice query = host_at(record, i);
        struct slice host = slice_cut(&query, '?');
        ok = names_postgres(host) && (i == 0 || slice_equal(query, options));
        options = query;
        json_push(hosts, json_stringn(host.ptr, host.len));
    }
    ok = ok ? read_options(record, options, error)
            : FAIL(error, "a database's credential takes only postgres:// hosts, all with the same "
                          "options: store one for each of the others");
    json_put(record, "hosts", hosts);
    return ok;
}

static bool check_options(const json_t *record, struct error *error)
{
    static const char *const methods[] = {"scram-sha-256", "password", "md5"};
    struct slice mode = slice_of(json_text(record, "sslmode"));
    struct slice method = slice_of(json_text(record, "require_auth"));
    if (mode.ptr != NULL && !slice_is(mode, "verify-full") && !slice_is(mode, "disable"))
        return FAIL(error, "sslmode must be verify-full, which is the default, or disable; to "
                           "trust a private CA, set upstream.ca_file in the policy");
    if (slice_is(mode, "disable") && json_text(record, "client_cert") != NULL)
        return FAIL(error, "a client certificate needs TLS: leave out sslmode=disable");
    return method.ptr == NULL || slice_matches_any(method, slice_is, methods, COUNT_OF(methods)) ||
           FAIL(error, "require_auth must be scram-sha-256, password or md5");
}

static const char *first_present(const json_t *record, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (json_object_get(record, names[i]) != NULL)
            return names[i];
    }
    return NULL;
}

bool credential_settle_postgres(json_t *record, struct error *error)
{
    static const char *const own[] = {"user", "sslmode", "require_auth"};
    static const char *const places[] = {"header", "prefix", "basic",   "query",
                                         "in",     "path",   "headers", "secret_headers"};
    if (!credential_is_for_postgres(record)) {
        const char *stray = first_present(record, own, COUNT_OF(own));
        return stray == NULL || !kind_yields_password(kind_of(record)) ||
               FAIL(error,
                    "%s is for a postgres:// host; for HTTP, name the user with basic; an ssh:// "
                    "host takes a credential of kind ssh-key, from `vaultctl put`",
                    stray);
    }
    const char *place = first_present(record, places, COUNT_OF(places));
    struct slice user = slice_of(json_text(record, "user"));
    if (!kind_yields_password(kind_of(record)))
        return FAIL(error, "a postgres:// host needs a password, which this kind does not have");
    if (place != NULL)
        return FAIL(error, "%s is for HTTP: leave it out for a postgres:// host", place);
    if (user.len == 0 || user.len > LONGEST_USER || slice_trim(user).len < user.len)
        return FAIL(error,
                    "a postgres:// host needs a user, such as --user app: the name of a role, "
                    "of up to %d bytes with no space at either end",
                    LONGEST_USER);
    return settle_hosts(record, error) && check_options(record, error);
}
