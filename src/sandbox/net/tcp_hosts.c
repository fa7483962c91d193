#include "sandbox/net/tcp_hosts.h"

#include <sodium.h>
#include <stdlib.h>

/* With a stand-in that ends in .0.1, these give addresses from .1.2 to .255.253. */
#define HIGH_BYTES 255U
#define LOW_BYTES 252U
#define FIRST_LOW_BYTE 2U
#define NUMBER_COUNT (HIGH_BYTES * LOW_BYTES)
/* Half of the numbers stay free, so that the search for one is short. */
#define MOST_HOSTS (NUMBER_COUNT / 2)

static const struct tcp_host *find_by_number(const struct tcp_hosts *hosts, uint16_t number)
{
    return table_get(&hosts->by_number, slice_make(&number, sizeof number));
}

/*
 * The number comes from the name and not from its place in the list. Otherwise an address that a
 * client has kept would lead to another server once a rule was added.
 */
static uint16_t choose_number(const struct tcp_hosts *hosts, const char *name)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)name, strlen(name));
    for (unsigned at = (unsigned)hash[0] << 16 | (unsigned)hash[1] << 8 | hash[2];; at++) {
        unsigned high = 1 + at / LOW_BYTES % HIGH_BYTES;
        uint16_t number = (uint16_t)(high << 8 | (FIRST_LOW_BYTE + at % LOW_BYTES));
        if (find_by_number(hosts, number) == NULL)
            return number;
    }
}

static struct tcp_host *add_host(struct tcp_hosts *hosts, const struct dest *dest)
{
    struct tcp_host *host = &hosts->items[hosts->count++];
    text_format(host->host.name, sizeof host->host.name, "%s", dest->host);
    host->host.is_address = dest->is_address;
    table_put(&hosts->by_name, slice_of(dest->host), host);
    if (!dest->is_address) {
        host->number = choose_number(hosts, dest->host);
        table_put(&hosts->by_number, slice_make(&host->number, sizeof host->number), host);
    }
    return host;
}

static void add_dest(struct tcp_hosts *hosts, const struct dest *dest)
{
    struct tcp_host *host = table_get(&hosts->by_name, slice_of(dest->host));
    if (host == NULL && hosts->count < MOST_HOSTS)
        host = add_host(hosts, dest);
    if (host != NULL && !tcp_host_has_port(host, dest->port))
        buf_add_number(&host->ports, 2, dest->port);
}

static bool opens_tcp(const struct rule *rule, const struct dest *dest)
{
    return rule->action != ACTION_DENY && dest->service != SERVICE_HTTP;
}

void tcp_hosts_init(struct tcp_hosts *hosts, const struct profile *profile)
{
    const struct rule *rules = profile->rules.rules;
    size_t most = 1;
    for (size_t i = 0; i < profile->rules.count; i++) {
        for (size_t j = 0; j < rules[i].host_count; j++)
            most += opens_tcp(&rules[i], &rules[i].hosts[j]);
    }
    *hosts = (struct tcp_hosts){.items = must_alloc(most * sizeof *hosts->items)};
    for (size_t i = 0; i < profile->rules.count; i++) {
        for (size_t j = 0; j < rules[i].host_count; j++) {
            if (opens_tcp(&rules[i], &rules[i].hosts[j]))
                add_dest(hosts, &rules[i].hosts[j]);
        }
    }
}

void tcp_hosts_free(struct tcp_hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        buf_free(&hosts->items[i].ports);
    free(hosts->items);
    table_free(&hosts->by_name, NULL);
    table_free(&hosts->by_number, NULL);
    *hosts = (struct tcp_hosts){0};
}

const struct tcp_host *tcp_hosts_find(const struct tcp_hosts *hosts, const struct host *host)
{
    return table_get(&hosts->by_name, slice_of(host->name));
}

static size_t last_byte(const struct address *address)
{
    return address->family == AF_INET ? 3 : 15;
}

const struct tcp_host *tcp_hosts_find_by_stand_in(const struct tcp_hosts *hosts,
                                                  const struct address *shared,
                                                  const struct address *address)
{
    size_t last = last_byte(shared);
    unsigned high = address->bytes[last - 1] ^ shared->bytes[last - 1];
    unsigned low = address->bytes[last] ^ shared->bytes[last];
    const struct tcp_host *host = find_by_number(hosts, (uint16_t)(high << 8 | low));
    if (host == NULL)
        return NULL;
    struct address own = tcp_host_stand_in(host, shared);
    return address_same_host(&own, address) ? host : NULL;
}

struct address tcp_host_stand_in(const struct tcp_host *host, const struct address *shared)
{
    struct address address = *shared;
    address.bytes[last_byte(shared) - 1] ^= (uint8_t)(host->number >> 8);
    address.bytes[last_byte(shared)] ^= (uint8_t)host->number;
    return address;
}

bool tcp_host_has_port(const struct tcp_host *host, uint16_t port)
{
    struct slice rest = buf_slice(&host->ports);
    for (uint64_t each = 0; slice_take_number(&rest, 2, &each);) {
        if (each == port)
            return true;
    }
    return false;
}
