#include "http/endpoint.h"

#define LONGEST_LABEL 63

/* Of two names for one scheme, the first is the one that we write. */
static const struct scheme {
    const char *name;
    enum service service;
    bool plain;
    uint16_t port;
} schemes[] = {
    {"https", SERVICE_HTTP, false, 443},
    {"http", SERVICE_HTTP, true, 80},
    {"tcp", SERVICE_TCP, false, 0},
    {"postgres", SERVICE_POSTGRES, false, 5432},
    {"postgresql", SERVICE_POSTGRES, false, 5432},
    {"ssh", SERVICE_SSH, false, 22},
};

static bool label_is_valid(struct slice label)
{
    return text_is_word(label, "-_") && label.len <= LONGEST_LABEL;
}

static bool label_is_number(struct slice label)
{
    bool hex = slice_starts_nocase(label, "0x");
    for (size_t i = hex ? 2 : 0; i < label.len; i++) {
        uint8_t c = slice_at(label, i);
        if (hex ? ascii_hex_value(c) < 0 : !ascii_is_digit(c))
            return false;
    }
    return true;
}

static bool name_is_valid(struct slice name)
{
    if (slice_ends(name, "."))
        return false;
    struct slice label;
    do {
        label = slice_cut(&name, '.');
        if (!label_is_valid(label))
            return false;
    } while (name.len > 0);
    return !label_is_number(label);
}

bool host_parse(struct slice text, struct host *host)
{
    if (slice_starts(text, "[") && slice_ends(text, "]") && slice_has(text, ':'))
        text = slice_head(slice_skip(text, 1), text.len - 2);
    else if (slice_ends(text, ".") && !slice_has(text, ':'))
        text.len--;

    struct address address;
    host->is_address = address_parse(text, &address);
    if (host->is_address) {
        address = address_unmap(address);
        address_format(&address, host->name);
        return true;
    }
    if (!name_is_valid(text) || !slice_to_text(text, host->name, sizeof host->name))
        return false;
    for (size_t i = 0; i < text.len; i++)
        host->name[i] = ascii_lower(host->name[i]);
    return true;
}

bool authority_split(struct slice text, struct slice *host, uint16_t *port)
{
    size_t end = slice_starts(text, "[") ? slice_find(text, ']') + 1 : slice_find(text, ':');
    struct slice rest = slice_skip(text, end);
    uint64_t number = 0;
    if (rest.len > 0 && (!slice_take_prefix(&rest, ":") ||
                         !slice_to_number(rest, UINT16_MAX, &number) || number == 0))
        return false;
    *host = slice_head(text, end);
    *port = (uint16_t)number;
    return true;
}

bool endpoint_parse(struct slice authority, bool plain, struct endpoint *endpoint)
{
    struct slice host;
    uint16_t port = 0;
    if (!authority_split(authority, &host, &port) || !host_parse(host, &endpoint->host))
        return false;
    endpoint->plain = plain;
    endpoint->service = SERVICE_HTTP;
    endpoint->port = port != 0 ? port : scheme_port(plain);
    return true;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && a->plain == b->plain && a->service == b->service &&
           strcmp(a->host.name, b->host.name) == 0;
}

bool endpoint_set_scheme(struct endpoint *endpoint, struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (slice_is_nocase(name, schemes[i].name)) {
            endpoint->service = schemes[i].service;
            endpoint->plain = schemes[i].plain;
            return true;
        }
    }
    return false;
}

static const struct scheme *scheme_of(const struct endpoint *endpoint)
{
    if (endpoint->service == SERVICE_HTTP)
        return &schemes[endpoint->plain];
    const struct scheme *scheme = schemes;
    while (scheme->service != endpoint->service)
        scheme++;
    return scheme;
}

const char *endpoint_scheme(const struct endpoint *endpoint)
{
    return scheme_of(endpoint)->name;
}

uint16_t endpoint_usual_port(const struct endpoint *endpoint)
{
    return scheme_of(endpoint)->port;
}

void endpoint_authority(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE])
{
    const char *name = endpoint->host.name;
    bool bracket = strchr(name, ':') != NULL;
    char *end = stpcpy(stpcpy(stpcpy(out, bracket ? "[" : ""), name), bracket ? "]" : "");
    char room[DECIMAL_SIZE];
    if (endpoint->service != SERVICE_HTTP || endpoint->port != scheme_port(endpoint->plain))
        ENSURE(
            slice_to_text(slice_of_number(endpoint->port, room), stpcpy(end, ":"), sizeof "65535"));
}

void endpoint_format(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE])
{
    char authority[ENDPOINT_TEXT_SIZE];
    endpoint_authority(endpoint, authority);
    text_format(out, ENDPOINT_TEXT_SIZE, "%s://%s", endpoint_scheme(endpoint), authority);
}

bool url_split(struct slice url, bool *plain, struct slice *authority, struct slice *target)
{
    *plain = slice_starts_nocase(url, "http://");
    if (!*plain && !slice_starts_nocase(url, "https://"))
        return false;
    struct slice rest = slice_skip(url, strlen(scheme_name(*plain)) + strlen("://"));
    *authority = slice_head(rest, slice_find_any(rest, "/?"));
    *target = slice_skip(rest, authority->len);
    return true;
}
