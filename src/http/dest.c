#include "http/dest.h"

#define MOST_LABELS (HOST_SIZE / 2)

/* A flag for each position in a name or pattern: before its first label, up to after its last. */
struct positions {
    bool at[MOST_LABELS + 1];
};

struct dns_labels {
    struct slice items[MOST_LABELS];
    size_t count;
};

static void dns_labels_split(struct dns_labels *dns_labels, const char *name)
{
    dns_labels->count = 0;
    for (struct slice rest = slice_of(name); rest.len > 0 && dns_labels->count < MOST_LABELS;)
        dns_labels->items[dns_labels->count++] = slice_cut(&rest, '.');
}

static bool is_wildcard(struct slice label)
{
    return slice_is(label, "*") || slice_is(label, "**");
}

/* Whether OUTER stands for whatever INNER does. */
static bool label_covers(struct slice outer, struct slice inner)
{
    return slice_is(outer, "**") || (slice_is(outer, "*") && !slice_is(inner, "**")) ||
           slice_equal(outer, inner);
}

static bool dns_labels_meet(struct slice a, struct slice b)
{
    return is_wildcard(a) || is_wildcard(b) || slice_equal(a, b);
}

/*
 * Whether the labels of two patterns pair up from end to end, each pair passing FITS. A `**` in
 * OUTER may pair with several labels; so may one in INNER if BOTH_STRETCH.
 */
static bool dns_labels_pair_up(const char *outer_name, const char *inner_name,
                               bool (*fits)(struct slice, struct slice), bool both_stretch)
{
    struct dns_labels outer;
    struct dns_labels inner;
    dns_labels_split(&outer, outer_name);
    dns_labels_split(&inner, inner_name);
    struct positions before = {{true}};
    for (size_t o = 0; o < outer.count; o++) {
        struct positions after = {{false}};
        for (size_t i = 0; i < inner.count; i++) {
            bool reached = before.at[i] || (after.at[i] && slice_is(outer.items[o], "**")) ||
                           (both_stretch && before.at[i + 1] && slice_is(inner.items[i], "**"));
            after.at[i + 1] = reached && fits(outer.items[o], inner.items[i]);
        }
        before = after;
    }
    return before.at[inner.count];
}

static bool pattern_covers(const struct dest *dest, const char *name)
{
    if (!dest->has_wildcard)
        return strcmp(dest->host, name) == 0;
    return dns_labels_pair_up(dest->host, name, label_covers, false);
}

/* Checks the pattern as a name, with a letter standing in for each star. */
static bool wildcard_parse(struct slice text, struct dest *dest, struct error *error)
{
    char sample[HOST_SIZE + 1];
    for (struct slice rest = text; rest.len > 0;) {
        struct slice label = slice_cut(&rest, '.');
        if (slice_has(label, '*') && !is_wildcard(label))
            return FAIL(error, "a wildcard must be a whole label, as in *.example.com (one label) "
                               "or **.example.com (one or more)");
    }
    if (!slice_to_text(text, sample, sizeof sample))
        return FAIL(error, "the host is too long");
    for (size_t i = 0; i < text.len; i++)
        sample[i] = (char)(sample[i] == '*' ? 'z' : sample[i]);
    struct host host;
    if (!host_parse(slice_of(sample), &host))
        return FAIL(error, "the host is not a valid pattern; write one like *.example.com");
    for (size_t i = 0; host.name[i] != '\0'; i++)
        dest->host[i] = ascii_lower(text.ptr[i]);
    dest->has_wildcard = true;
    return true;
}

static bool dest_parse_host(struct slice text, struct dest *dest, struct error *error)
{
    if (slice_has(text, '*'))
        return wildcard_parse(text, dest, error);
    if (slice_starts(text, "."))
        return FAIL(error, "a host cannot start with a dot; **.example.com means every subdomain");
    struct host host;
    if (!host_parse(text, &host))
        return FAIL(error, "the host must be an ASCII name (xn-- for others), a dotted quad or an "
                           "IPv6 address in brackets");
    memcpy(dest->host, host.name, strlen(host.name) + 1);
    dest->is_address = host.is_address;
    return true;
}

static bool parse(struct slice text, bool is_stored, struct dest *dest, struct error *error)
{
    *dest = (struct dest){0};
    struct endpoint scheme = {0};
    size_t scheme_end = slice_search(text, SLICE("://"));
    if (scheme_end < text.len) {
        if (!endpoint_set_scheme(&scheme, slice_head(text, scheme_end)))
            return FAIL(error, "the scheme must be http:// or https://, or else tcp://, "
                               "postgres:// or ssh://");
        *dest =
            (struct dest){.wrote_scheme = true, .plain = scheme.plain, .service = scheme.service};
        text = slice_skip(text, scheme_end + strlen("://"));
    }
    if (slice_find_any(text, "/?#@") < text.len)
        return FAIL(error, "a destination is [%s://]HOST[:PORT], with no path, range or user",
                    dest->service == SERVICE_HTTP ? "http" : endpoint_scheme(&scheme));
    struct slice host;
    if (!authority_split(text, &host, &dest->port))
        return FAIL(error, "the port must be from 1 to 65535, and an IPv6 address needs brackets");
    dest->wrote_port = dest->port != 0;
    if (!dest->wrote_port)
        dest->port = endpoint_usual_port(&scheme);
    if (dest->port == 0)
        return FAIL(error, "tcp:// needs a port, as in tcp://cache.example.com:6379");
    if (dest->service != SERVICE_HTTP && slice_has(host, '*'))
        return FAIL(error, "%s:// takes no wildcard; write each host out",
                    endpoint_scheme(&scheme));
    /* A template with an empty domain gives this, and without the dot it would match far more. */
    if (!is_stored && slice_ends(host, "*."))
        return FAIL(error,
                    "the domain is missing after the wildcard; write one like *.example.com");
    return dest_parse_host(host, dest, error);
}

bool dest_parse(struct slice text, struct dest *dest, struct error *error)
{
    return parse(text, false, dest, error);
}

bool dest_parse_stored(struct slice text, struct dest *dest, struct error *error)
{
    return parse(text, true, dest, error);
}

struct endpoint dest_endpoint(const struct dest *dest)
{
    struct endpoint to = {{.is_address = dest->is_address}, dest->port, dest->plain, dest->service};
    memcpy(to.host.name, dest->host, sizeof dest->host);
    return to;
}

void dest_format(const struct dest *dest, char out[ENDPOINT_TEXT_SIZE])
{
    const struct endpoint endpoint = dest_endpoint(dest);
    if (dest->plain || dest->service != SERVICE_HTTP)
        endpoint_format(&endpoint, out);
    else
        endpoint_authority(&endpoint, out);
}

bool dest_matches_host(const struct dest *dest, const struct host *host)
{
    return dest->is_address == host->is_address && pattern_covers(dest, host->name);
}

bool dest_matches(const struct dest *dest, const struct endpoint *endpoint)
{
    return dest->service == endpoint->service && dest->plain == endpoint->plain &&
           dest->port == endpoint->port && dest_matches_host(dest, &endpoint->host);
}

bool dest_catches(const struct dest *dest, const struct endpoint *endpoint)
{
    bool any_scheme =
        !dest->wrote_scheme || dest->service == SERVICE_TCP || endpoint->service == SERVICE_TCP;
    return (any_scheme || (dest->service == endpoint->service && dest->plain == endpoint->plain)) &&
           (!dest->wrote_port || dest->port == endpoint->port) &&
           pattern_covers(dest, endpoint->host.name);
}

bool dest_overlaps(const struct dest *a, const struct dest *b)
{
    return a->service == b->service && a->plain == b->plain && a->port == b->port &&
           a->is_address == b->is_address &&
           dns_labels_pair_up(a->host, b->host, dns_labels_meet, true);
}
