#include "state/environment.h"

#include "policy/rules/tcp_rule.h"
#include "src/base/json.h"
#include "state/paths.h"

#include <stdlib.h>

#define OWN_LOOPBACK "localhost,127.0.0.1,::1"
/* Policies for earlier releases had to set this one themselves, so it is not reserved. */
#define MAMBA_TRUST "MAMBA_SSL_VERIFY"
#define JAVA_LOOPBACK "localhost|127.0.0.1|[::1]"

static const char *const proxy_variables[] = {
    "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy",
};

static const char *const trust_variables[] = {
    "SSL_CERT_FILE",     "CURL_CA_BUNDLE",    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",    "PIP_CERT",          "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile", "CARGO_HTTP_CAINFO", MAMBA_TRUST,
    "AWS_CA_BUNDLE",     "DENO_CERT",         "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

static const struct {
    const char *name, *value;
} fixed_variables[] = {
    {"NO_PROXY", OWN_LOOPBACK},   {"no_proxy", OWN_LOOPBACK},
    {"NODE_USE_ENV_PROXY", "1"},  {"GIT_HTTP_PROXY_AUTHMETHOD", "basic"},
    {"GIT_TERMINAL_PROMPT", "0"},
};

static const char *const system_variables[] = {
    "PATH", "HOME", "SHELL", "IFS", "LD_PRELOAD", "LD_LIBRARY_PATH",
};

void proxy_access_url(const struct proxy_access *proxy, struct buf *out)
{
    const char *host = proxy->at.host.name;
    buf_printf(out, "%s://", scheme_name(proxy->at.plain));
    if (proxy->user != NULL)
        buf_printf(out, "%s:%s@", proxy->user, proxy->password);
    buf_printf(out, strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u", host, proxy->at.port);
}

/* The JVM splits its options at white space. It knows both kinds of quotes, and no escapes. */
static void add_java_word(struct buf *out, struct slice word)
{
    for (size_t i = 0; i < word.len; i++) {
        char c = (char)slice_at(word, i);
        if (slice_has(SLICE(" \t\n\v\f\r'\""), c))
            buf_printf(out, c == '"' ? "'%c'" : "\"%c\"", c);
        else
            buf_add_byte(out, (uint8_t)c);
    }
}

static void add_java_proxy(struct buf *out, const char *scheme, const struct proxy_access *proxy)
{
    buf_printf(out, " -D%s.proxyHost=%s -D%s.proxyPort=%u", scheme, proxy->at.host.name, scheme,
               proxy->at.port);
    if (proxy->user != NULL)
        buf_printf(out, " -D%s.proxyUser=%s -D%s.proxyPassword=%s", scheme, proxy->user, scheme,
                   proxy->password);
}

static json_t *java_options(const struct proxy_access *proxy, const char *home)
{
    struct buf text = {.secret = true};
    buf_add_text(&text, "-Djavax.net.ssl.trustStoreType=PKCS12 -Djavax.net.ssl.trustStore=");
    add_java_word(&text, slice_of(home));
    buf_add_text(&text, "/" HOME_TRUST_STORE);
    /* Java speaks no TLS to a proxy, and would send the token in the clear. */
    if (proxy->at.plain) {
        add_java_proxy(&text, "http", proxy);
        add_java_proxy(&text, "https", proxy);
        buf_add_text(&text, " -Dhttp.nonProxyHosts=" JAVA_LOOPBACK);
    }
    if (proxy->at.plain && proxy->user != NULL)
        buf_add_text(&text, " -Djdk.http.auth.tunneling.disabledSchemes=");
    json_t *options = json_string(buf_text(&text));
    buf_free(&text);
    return options;
}

json_t *environment_make(const struct proxy_access *proxy, const char *home)
{
    json_t *environment = json_object();
    struct buf url = {.secret = true};
    proxy_access_url(proxy, &url);
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        json_put(environment, proxy_variables[i], json_string(buf_text(&url)));
    buf_free(&url);
    for (size_t i = 0; i < COUNT_OF(fixed_variables); i++)
        json_put(environment, fixed_variables[i].name, json_string(fixed_variables[i].value));
    for (size_t i = 0; i < COUNT_OF(trust_variables); i++)
        json_put(environment, trust_variables[i], json_sprintf("%s/" HOME_BUNDLE, home));
    json_put(environment, "APT_CONFIG", json_sprintf("%s/" HOME_APT_CONFIG, home));
    json_put(environment, "SYSTEM_WGETRC", json_sprintf("%s/" HOME_WGETRC, home));
    json_put(environment, "JAVA_TOOL_OPTIONS", java_options(proxy, home));
    return environment;
}

void environment_add_stand_in(json_t *environment, const char *variable, const char *credential)
{
    char *value = must_format("vaultproxy-stand-in-%s", credential);
    if (json_object_get(environment, variable) == NULL)
        json_put(environment, variable, json_string(value));
    free(value);
}

void environment_add_aws_stand_ins(json_t *environment, const char *credential)
{
    environment_add_stand_in(environment, "AWS_ACCESS_KEY_ID", credential);
    environment_add_stand_in(environment, "AWS_SECRET_ACCESS_KEY", credential);
}

bool environment_is_reserved(const char *variable)
{
    json_t *ours = environment_make(&(struct proxy_access){0}, "");
    bool reserved = json_object_get(ours, variable) != NULL && strcmp(variable, MAMBA_TRUST) != 0;
    json_decref(ours);
    for (size_t i = 0; i < COUNT_OF(system_variables); i++)
        reserved |= strcmp(variable, system_variables[i]) == 0;
    return reserved;
}

/* Without these, libpq would ask for the user and the database of the sandbox's login name. */
static void add_postgres(json_t *environment)
{
    json_t *defaults =
        json_pack("{ss ss sO*}", "PGUSER", POSTGRES_STAND_IN, "PGDATABASE", POSTGRES_STAND_IN,
                  "PGSSLROOTCERT", json_object_get(environment, "SSL_CERT_FILE"));
    ENSURE(json_object_update_missing(environment, defaults) == 0);
    json_decref(defaults);
}

void environment_add_profile(json_t *environment, const struct profile *profile)
{
    for (size_t i = 0; i < profile->env.count; i++) {
        const struct pair *variable = &profile->env.items[i];
        if (json_object_get(environment, variable->name) == NULL)
            json_put(environment, variable->name, json_string(variable->value));
    }
    if (ruleset_has_postgres(&profile->rules))
        add_postgres(environment);
}

bool environment_check_profiles(const struct config *config, const char *file, struct error *error)
{
    for (size_t i = 0; i < config->profile_count; i++) {
        const struct pairs *env = &config->profiles[i]->env;
        for (size_t j = 0; j < env->count; j++) {
            const struct pair *variable = &env->items[j];
            if (environment_is_reserved(variable->name))
                return FAIL(error,
                            "%s:%u:%u: the proxy or the system sets %s; remove it from 'env'", file,
                            variable->at.line, variable->at.column, variable->name);
        }
    }
    return true;
}
