#include "vault/credential/kind.h"

#include "base/clock.h"
#include "src/base/secret_text.h"
#include "vault/fetch/url.h"
#include "vault/oauth/jwt.h"
#include "vault/oauth/token.h"
#include "vault/oauth/webhook_signature.h"

#define LONGEST_TEXT 4096
#define MOST_ITEMS 500
#define VERSION_WITH_PLACES "/2"

/* These are sets of kinds, for the table of members. */
enum {
    STATIC = 1 << KIND_STATIC,
    REFRESH = 1 << KIND_REFRESH_TOKEN,
    MACHINE = 1 << KIND_CLIENT_CREDENTIALS,
    JWT = 1 << KIND_JWT_BEARER,
    GITHUB = 1 << KIND_GITHUB_APP,
    EXCHANGE = 1 << KIND_TOKEN_EXCHANGE,
    PUSHED = 1 << KIND_PUSHED,
    AWS = 1 << KIND_AWS,
    ROLE = 1 << KIND_AWS_WEB_IDENTITY,
    FROM_FILE = 1 << KIND_FILE,
    COMMAND = 1 << KIND_COMMAND,
    CERT = 1 << KIND_CLIENT_CERT,
    SSH = 1 << KIND_SSH_KEY,
    REGISTRATION = 1 << KIND_REGISTRATION,
    OAUTH = REFRESH | MACHINE | EXCHANGE,
    PLACED = STATIC | OAUTH | JWT | GITHUB | PUSHED | FROM_FILE | COMMAND,
    ANY = PLACED | AWS | ROLE | CERT,
};

static const json_type shape_types[MEMBER_COUNT] = {
    [MEMBER_TEXT] = JSON_STRING,        [MEMBER_URL] = JSON_STRING,
    [MEMBER_PATH] = JSON_STRING,        [MEMBER_FLAG] = JSON_TRUE,
    [MEMBER_SECONDS] = JSON_INTEGER,    [MEMBER_LIST] = JSON_ARRAY,
    [MEMBER_MAP] = JSON_OBJECT,         [MEMBER_SECRET] = JSON_STRING,
    [MEMBER_SECRET_MAP] = JSON_OBJECT,  [MEMBER_PRIVATE_KEY] = JSON_STRING,
    [MEMBER_WEBHOOK_KEY] = JSON_STRING, [MEMBER_PEM] = JSON_STRING,
};

static const struct member {
    const char *name;
    enum member_shape shape;
    unsigned needed_by, optional_for;
} members[] = {
    {"kind", MEMBER_TEXT, 0, ANY | SSH | REGISTRATION},
    {"secret", MEMBER_SECRET, STATIC | PUSHED | AWS, REFRESH},
    {"hosts", MEMBER_LIST, ANY | SSH, 0},
    {"header", MEMBER_TEXT, 0, PLACED},
    {"prefix", MEMBER_TEXT, 0, PLACED},
    {"basic", MEMBER_TEXT, 0, PLACED},
    {"query", MEMBER_TEXT, 0, PLACED},
    {"in", MEMBER_LIST, 0, PLACED},
    {"path", MEMBER_LIST, 0, PLACED},
    {"headers", MEMBER_MAP, 0, PLACED},
    {"secret_headers", MEMBER_SECRET_MAP, 0, PLACED},
    {"env", MEMBER_TEXT, 0, PLACED},
    {"user", MEMBER_TEXT, SSH, PLACED},
    {"sslmode", MEMBER_TEXT, 0, PLACED},
    {"require_auth", MEMBER_TEXT, 0, PLACED},
    {"subscription", MEMBER_TEXT, 0, STATIC | REFRESH},
    {"account", MEMBER_MAP, 0, STATIC | REFRESH},
    {"shared", MEMBER_FLAG, 0, ANY | SSH},
    {"tenant", MEMBER_TEXT, 0, ANY | SSH},
    {"expires_in", MEMBER_SECONDS, 0, REFRESH | PUSHED},
    {"expires_at", MEMBER_TEXT, 0, REFRESH | PUSHED},
    {"refresh_token", MEMBER_SECRET, 0, REFRESH},
    {"client", MEMBER_TEXT, 0, OAUTH | PUSHED},
    {"token_url", MEMBER_URL, OAUTH | JWT, ROLE | REGISTRATION},
    {"token_format", MEMBER_TEXT, 0, REFRESH},
    {"client_id", MEMBER_TEXT, REFRESH | MACHINE, EXCHANGE | REGISTRATION},
    {"client_secret", MEMBER_SECRET, MACHINE, OAUTH | REGISTRATION},
    {"client_auth", MEMBER_TEXT, 0, OAUTH | REGISTRATION},
    {"revoke_url", MEMBER_URL, 0, OAUTH | JWT | REGISTRATION},
    {"webhook_url", MEMBER_URL, 0, PUSHED | REGISTRATION},
    {"webhook_secret", MEMBER_WEBHOOK_KEY, 0, PUSHED | REGISTRATION},
    {"scope", MEMBER_TEXT, JWT, OAUTH},
    {"resource", MEMBER_TEXT, 0, OAUTH},
    {"audience", MEMBER_TEXT, 0, OAUTH},
    {"private_key", MEMBER_PRIVATE_KEY, JWT | GITHUB, 0},
    {"key_id", MEMBER_TEXT, 0, JWT},
    {"issuer", MEMBER_TEXT, JWT, 0},
    {"subject", MEMBER_TEXT, 0, JWT},
    {"app_id", MEMBER_TEXT, GITHUB, 0},
    {"installation_id", MEMBER_TEXT, GITHUB, 0},
    {"api_url", MEMBER_URL, 0, GITHUB},
    {"repositories", MEMBER_LIST, 0, GITHUB},
    {"permissions", MEMBER_MAP, 0, GITHUB},
    {"token_file", MEMBER_PATH, EXCHANGE | ROLE, 0},
    {"token_type", MEMBER_TEXT, 0, EXCHANGE},
    {"access_key_id", MEMBER_TEXT, AWS, 0},
    {"session_token", MEMBER_SECRET, 0, AWS},
    {"role_arn", MEMBER_TEXT, ROLE, 0},
    {"role_session_name", MEMBER_TEXT, 0, ROLE},
    {"file", MEMBER_PATH, FROM_FILE, 0},
    {"command", MEMBER_LIST, COMMAND, 0},
    {"ttl", MEMBER_TEXT, 0, COMMAND | ROLE},
    {"client_cert", MEMBER_PEM, CERT, ANY},
    {"client_key", MEMBER_PEM, 0, ANY},
    {"ssh_key", MEMBER_PEM, SSH, 0},
    {"host_key", MEMBER_PEM, SSH, 0},
};

static const char *text_or(json_t *record, const char *name, const char *fallback)
{
    if (json_text(record, name) == NULL)
        json_put(record, name, json_string(fallback));
    return json_text(record, name);
}

static bool settle_given_token(json_t *record, struct error *error)
{
    const char *end_text = json_text(record, "expires_at");
    int64_t life = json_get_integer(record, "expires_in") * SECOND_MS;
    int64_t now = clock_wall();
    int64_t end = life != 0 ? now + life : 0;
    if (json_text(record, "secret") == NULL && json_text(record, "refresh_token") == NULL)
        return FAIL(error, "\"refresh_token\" is missing");
    if (end_text != NULL && life != 0)
        return FAIL(error, "give only one of expires_in and expires_at");
    if (end_text != NULL && (!token_parse_time(slice_of(end_text), &end) || end <= 0))
        return FAIL(error, "expires_at must be a time such as 2030-01-02T03:04:05Z");
    if (end_text != NULL && end <= now && kind_of(record) == KIND_PUSHED)
        return FAIL(error, "the token has expired already: push a new one");
    (void)json_object_del(record, "expires_in");
    json_put(record, "obtained_at", json_integer(now));
    json_put(record, "expires_at", json_integer(end));
    return true;
}

static bool settle_github_app(json_t *record, struct error *error)
{
    struct slice api = slice_of(text_or(record, "api_url", "https://api.github.com"));
    const json_t *repositories = json_object_get(record, "repositories");
    uint64_t installation = 0;
    if (!slice_to_number(slice_of(json_text(record, "installation_id")), INT64_MAX, &installation))
        return FAIL(error, "installation_id must be a number");
    for (size_t i = 0; i < json_array_size(repositories); i++) {
        if (!text_is_word(slice_of(json_string_value(json_array_get(repositories, i))), "_.-"))
            return FAIL(error, "name each repository without its owner: app, not acme/app");
    }
    if (slice_has(api, '?'))
        return FAIL(error, "api_url must have no query");
    json_put(record, "api_url", json_stringn(api.ptr, api.len - slice_ends(api, "/")));
    json_put(record, "token_url",
             json_sprintf("%s/app/installations/%llu/access_tokens", json_text(record, "api_url"),
                          (unsigned long long)installation));
    return true;
}

static bool settle_role(json_t *record, struct error *error)
{
    int64_t ttl = 0;
    (void)text_or(record, "token_url", "https://sts.amazonaws.com/");
    (void)text_or(record, "role_session_name", "vaultproxy");
    return (duration_parse(slice_of(text_or(record, "ttl", "1h")), &ttl) && ttl >= 15 * MINUTE_MS &&
            ttl <= 12 * HOUR_MS) ||
           FAIL(error, "STS takes a ttl between 15m and 12h");
}

static bool settle_aws(json_t *record, struct error *error)
{
    return text_is_word(slice_of(json_text(record, "access_key_id")), "_.-") ||
           FAIL(error, "access_key_id must be letters, digits, '_', '.' and '-'");
}

static bool settle_command(json_t *record, struct error *error)
{
    struct slice program =
        slice_of(json_string_value(json_array_get(json_object_get(record, "command"), 0)));
    int64_t ttl = 0;
    if (program.len == 0 || (slice_has(program, '/') && !slice_starts(program, "/")))
        return FAIL(error, "the command must be an absolute path, or a name in the proxy's PATH");
    return (duration_parse(slice_of(text_or(record, "ttl", "5m")), &ttl) && ttl >= SECOND_MS) ||
           FAIL(error, "ttl must be a duration of a second or more, such as 90s or 15m");
}

static const struct kind_info kinds[KIND_COUNT] = {
    [KIND_UNKNOWN] = {.name = ""},
    [KIND_STATIC] = {"static", RENEW_NEVER, .remote_may_store = true},
    [KIND_REFRESH_TOKEN] = {"refresh-token", RENEW_BY_GRANT, .remote_may_store = true,
                            .revoke_member = "revoke_url", .settle = settle_given_token},
    [KIND_CLIENT_CREDENTIALS] = {"client-credentials", RENEW_BY_GRANT, .remote_may_store = true,
                                 .revoke_member = "revoke_url"},
    [KIND_JWT_BEARER] = {"jwt-bearer", RENEW_BY_GRANT, .remote_may_store = true,
                         .revoke_member = "revoke_url"},
    [KIND_GITHUB_APP] = {"github-app", RENEW_BY_GRANT, .remote_may_store = true,
                         .revoke_member = "api_url", .settle = settle_github_app},
    [KIND_TOKEN_EXCHANGE] = {"token-exchange", RENEW_BY_GRANT, .revoke_member = "revoke_url"},
    [KIND_PUSHED] = {"pushed", RENEW_BY_PUSH, .remote_may_store = true,
                     .settle = settle_given_token},
    [KIND_AWS] = {"aws", RENEW_NEVER, .signs_aws = true, .remote_may_store = true,
                  .settle = settle_aws},
    [KIND_AWS_WEB_IDENTITY] = {"aws-web-identity", RENEW_BY_GRANT, .signs_aws = true,
                               .settle = settle_role},
    [KIND_FILE] = {"file", .renewal = RENEW_FROM_FILE},
    [KIND_COMMAND] = {"command", RENEW_BY_COMMAND, .settle = settle_command},
    [KIND_CLIENT_CERT] = {"client-cert", RENEW_NEVER, .remote_may_store = true},
    [KIND_SSH_KEY] = {"ssh-key", RENEW_NEVER, .remote_may_store = true},
    [KIND_REGISTRATION] = {.name = "client"},
};

const struct kind_info *kind_info(enum credential_kind kind)
{
    return &kinds[kind];
}

enum credential_kind kind_of(const json_t *record)
{
    for (enum credential_kind kind = KIND_STATIC; kind < KIND_COUNT; kind++) {
        struct slice rest = slice_of(json_text(record, "kind"));
        if (slice_take_prefix(&rest, kinds[kind].name) &&
            (rest.len == 0 || slice_is(rest, VERSION_WITH_PLACES)))
            return kind;
    }
    return KIND_UNKNOWN;
}

bool kind_yields_password(enum credential_kind kind)
{
    return (PLACED & 1U << kind) != 0;
}

void kind_mark_version(json_t *record)
{
    if (json_object_get(record, "in") != NULL)
        json_put(record, "kind",
                 json_sprintf("%s" VERSION_WITH_PLACES, kinds[kind_of(record)].name));
}

static const struct member *find_member(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (slice_is(name, members[i].name))
            return &members[i];
    }
    return NULL;
}

bool kind_has_member(const char *name)
{
    return find_member(slice_of(name)) != NULL;
}

enum member_shape kind_member_shape(struct slice name)
{
    const struct member *member = find_member(name);
    return member != NULL ? member->shape : MEMBER_TEXT;
}

const char *kind_next_member(enum member_shape shape, size_t *cursor)
{
    while (*cursor < COUNT_OF(members)) {
        const struct member *member = &members[(*cursor)++];
        if (member->shape == shape)
            return member->name;
    }
    return NULL;
}

static bool takes(enum credential_kind kind, const struct member *member)
{
    return ((member->needed_by | member->optional_for) & 1U << kind) != 0;
}

static bool check_text(const char *name, const json_t *value, struct error *error)
{
    if (!json_is_string(value))
        return FAIL(error, "each of the %s must be a string", name);
    struct slice text = slice_of(json_string_value(value));
    bool is_sound = text.len <= LONGEST_TEXT;
    for (size_t i = 0; i < text.len; i++)
        is_sound &= slice_at(text, i) >= ' ' && slice_at(text, i) != 0x7f;
    return is_sound || FAIL(error, "%s must be at most %d bytes, with no control character", name,
                            LONGEST_TEXT);
}

static bool check_items(const struct member *member, json_t *value, uint64_t largest,
                        struct error *error)
{
    size_t count = json_array_size(value) + json_object_size(value);
    /* To GitHub, an empty list of repositories or permissions would mean all of them. */
    if (count == 0 || count > MOST_ITEMS)
        return FAIL(error, "a credential needs between 1 and %d %s", MOST_ITEMS, member->name);
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!check_text(member->name, json_array_get(value, i), error))
            return false;
    }
    for (void *at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at)) {
        const json_t *item = json_object_iter_value(at);
        if (member->shape == MEMBER_SECRET_MAP
                ? !token_check_text("a secret header", slice_of(json_string_value(item)), largest,
                                    error)
                : !check_text(member->name, item, error))
            return false;
    }
    return true;
}

static bool check_value(const struct member *member, json_t *value, uint64_t largest,
                        struct error *error)
{
    struct slice text = slice_of(json_string_value(value));
    struct url url;
    char what[32];
    text_format(what, sizeof what, "the %s", member->name);
    switch (member->shape) {
    case MEMBER_TEXT:
        return check_text(member->name, value, error) && secret_text_check_line(what, text, error);
    case MEMBER_URL:
        return url_parse(text, &url, error) || FAIL(error, "%s: %s", member->name, error->text);
    case MEMBER_PATH:
        return slice_starts(text, "/") ? check_text(member->name, value, error)
                                       : FAIL(error, "%s must be an absolute path", member->name);
    case MEMBER_SECONDS:
        return (json_integer_value(value) > 0 &&
                json_integer_value(value) <= TOKEN_LONGEST_LIFE_S) ||
               FAIL(error, "%s must be between a second and ten years", member->name);
    case MEMBER_SECRET:
        return token_check_text(what, text, largest, error) &&
               secret_text_check_unquoted(what, text, error);
    case MEMBER_PRIVATE_KEY:
        return jwt_check_key(text, error);
    case MEMBER_WEBHOOK_KEY:
        return secret_text_check_line(what, text, error) && webhook_check_secret(text, error);
    case MEMBER_FLAG:
    case MEMBER_PEM:
        return true;
    default:
        return check_items(member, value, largest, error);
    }
}

static bool check_members(const json_t *request, enum credential_kind kind, struct error *error)
{
    struct json_member taken[COUNT_OF(members)];
    size_t count = 0;
    for (const struct member *member = members; member < &members[COUNT_OF(members)]; member++) {
        if (takes(kind, member))
            taken[count++] = (struct json_member){member->name, shape_types[member->shape],
                                                  (member->needed_by & 1U << kind) != 0};
        else if (json_object_get(request, member->name) != NULL)
            return FAIL(error, "kind %s takes no %s", kinds[kind].name, member->name);
    }
    return json_check(request, taken, count, error);
}

static bool refuse_kind(struct error *error)
{
    error_format(error, "kind must be one of");
    for (enum credential_kind kind = KIND_STATIC; kind < KIND_REGISTRATION; kind++)
        error_format(error, "%s %s", error->text, kinds[kind].name);
    return false;
}

static bool check_pairs(const json_t *record, struct error *error)
{
    struct slice auth = slice_of(json_text(record, "client_auth"));
    struct slice format = slice_of(json_text(record, "token_format"));
    if (auth.ptr != NULL && !slice_is(auth, "basic") && !slice_is(auth, "post"))
        return FAIL(error, "client_auth must be basic or post");
    if (format.ptr != NULL && !slice_is(format, "form") && !slice_is(format, "json"))
        return FAIL(error, "token_format must be form or json");
    if (json_text(record, "client_secret") != NULL && json_text(record, "client_id") == NULL)
        return FAIL(error, "client_secret needs client_id");
    return (json_text(record, "webhook_url") != NULL) ==
               (json_text(record, "webhook_secret") != NULL) ||
           FAIL(error, "webhook_url and webhook_secret go together");
}

json_t *kind_read_request(const json_t *request, uint64_t largest_secret, struct error *error)
{
    enum credential_kind kind = json_text(request, "kind") != NULL ? kind_of(request) : KIND_STATIC;
    bool ok = kind != KIND_UNKNOWN ? check_members(request, kind, error) : refuse_kind(error);
    json_t *record = json_object();
    json_put(record, "kind", json_string(kinds[kind].name));
    for (size_t i = 0; ok && i < COUNT_OF(members); i++) {
        json_t *value = json_object_get(request, members[i].name);
        if (value == NULL || json_is_null(value))
            continue;
        ok = check_value(&members[i], value, largest_secret, error);
        json_put(record, members[i].name, json_incref(value));
    }
    if (ok && check_pairs(record, error))
        return record;
    json_decref(record);
    return NULL;
}

static json_t *names_in(json_t *map)
{
    json_t *names = json_array();
    for (void *at = json_object_iter(map); at != NULL; at = json_object_iter_next(map, at))
        json_push(names, json_string(json_object_iter_key(at)));
    return names;
}

void kind_describe(const json_t *record, json_t *view)
{
    enum credential_kind kind = kind_of(record);
    for (const struct member *member = members; member < &members[COUNT_OF(members)]; member++) {
        json_t *value = json_object_get(record, member->name);
        if (member->shape == MEMBER_SECRET_MAP && takes(kind, member))
            json_put(view, member->name, names_in(value));
        else if (member->shape < MEMBER_SECRET && value != NULL)
            json_put(view, member->name, json_incref(value));
        else if (member->shape < MEMBER_SECONDS && takes(kind, member))
            json_put(view, member->name, json_null());
    }
    if (kind != KIND_UNKNOWN)
        json_put(view, "kind", json_string(kinds[kind].name));
}

static bool is_registered(const struct member *member)
{
    return takes(KIND_REGISTRATION, member) && strcmp(member->name, "kind") != 0;
}

void kind_add_registration(json_t *record, const json_t *registration)
{
    for (const struct member *member = members; member < &members[COUNT_OF(members)]; member++) {
        json_t *value = json_object_get(registration, member->name);
        if (value != NULL && is_registered(member) && takes(kind_of(record), member))
            json_put(record, member->name, json_incref(value));
    }
}

const char *kind_drop_registration(json_t *record)
{
    const char *dropped = NULL;
    for (const struct member *member = members; member < &members[COUNT_OF(members)]; member++) {
        if (is_registered(member) && strcmp(member->name, "token_url") != 0 &&
            json_text(record, member->name) != NULL && json_object_del(record, member->name) == 0)
            dropped = member->name;
    }
    return dropped;
}

bool credential_is_local(const json_t *record)
{
    bool is_local = json_object_get(record, "command") != NULL;
    size_t cursor = 0;
    for (const char *member; (member = kind_next_member(MEMBER_PATH, &cursor)) != NULL;)
        is_local |= json_object_get(record, member) != NULL;
    return is_local;
}
