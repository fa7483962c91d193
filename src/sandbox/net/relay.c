#include "sandbox/net/relay.h"

#include "base/file.h"
#include "net/tls.h"
#include "os/confine.h"
#include "os/socket.h"
#include "sandbox/host/host.h"
#include "sandbox/net/listener.h"
#include "sandbox/net/loopback.h"
#include "sandbox/net/namespace.h"
#include "sandbox/net/netlink.h"
#include "sandbox/net/netns.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define DNS_PORT 53
/* Connections under TCP rules are sent to this port of the stand-in. No sandbox can bind it. */
#define REDIRECT_PORT 1

struct relay {
    struct buf plan;
    char socket_path[SOCKET_PATH_SIZE];
    struct slice published;
    struct address stand_in;
    struct names names;
    char own_name[HOST_SIZE];
    struct sandbox_conns sandbox_conns;
    int namespace;
    bool redirects;
};

static void on_channel_closed(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what, (void)argument;
    _exit(EXIT_SUCCESS);
}

/* The listener lasts as long as the process. */
static bool open_sandbox_listener(struct relay *relay, struct address address, uint16_t port,
                                  enum sandbox_conn_kind kind, struct error *error)
{
    char text[ADDRESS_TEXT_SIZE];
    address.port = port;
    address_format_with_port(&address, text);
    int fd = socket_listen_tcp(&address);
    if (fd < 0)
        return FAIL(error, "cannot listen on %s: %s", text, strerror(errno));
    (void)sandbox_listener_open(&relay->sandbox_conns, fd, kind, port);
    return true;
}

static const struct address loopback = {AF_INET, 0, {127, 0, 0, 1}};

/* A socket stays in the namespace where it was made, so these remain the host's. */
static bool listen_outside(struct relay *relay, struct error *error)
{
    for (uint64_t port = 0; slice_take_number(&relay->published, 2, &port);) {
        struct address inside = loopback;
        inside.port = (uint16_t)port;
        if (stub_find_tcp_host(&relay->sandbox_conns.stub, &inside) != NULL)
            return FAIL(error,
                        "port %u cannot be published, since --forward or a rule leads it to the "
                        "host; choose another",
                        inside.port);
        if (port == 0 || port == NETNS_PROXY_PORT)
            return FAIL(error, "port %u cannot be published; choose another", (unsigned)port);
        if (!open_sandbox_listener(relay, loopback, (uint16_t)port, SANDBOX_CONN_PUBLISHED,
                                   error)) {
            error_prefix(error, "--publish needs a port that is free on the host");
            return false;
        }
    }
    return true;
}

static bool open_stub(struct relay *relay, struct error *error)
{
    struct address address = relay->stand_in;
    address.port = DNS_PORT;
    int fd = socket_bind_udp(&address);
    if (fd < 0)
        return FAIL(error, "cannot start the DNS stub: %s", strerror(errno));
    (void)sandbox_listener_open_for_queries(&relay->sandbox_conns, fd);
    return true;
}

/* A port that a TCP rule has on this address is left to that rule. */
static bool listen_for_http(struct relay *relay, struct address address, struct error *error)
{
    for (size_t i = 0; i < relay->names.port_count; i++) {
        address.port = relay->names.ports[i];
        if (stub_find_tcp_host(&relay->sandbox_conns.stub, &address) == NULL &&
            !open_sandbox_listener(relay, address, address.port, SANDBOX_CONN_TRANSPARENT, error))
            return false;
    }
    return true;
}

/*
 * A listener on the port itself would keep the sandbox's own server from binding 0.0.0.0 there. It
 * is still what a kernel without nftables must get.
 */
static bool listen_for_tcp(struct relay *relay, struct address address, struct error *error)
{
    struct address target = relay->stand_in;
    target.port = REDIRECT_PORT;
    if (address_is_loopback(&address) && address.port == NETNS_PROXY_PORT)
        return FAIL(error,
                    "port %u cannot lead to the host, since the sandbox finds the proxy there; "
                    "move that server to another",
                    address.port);
    if (address.family != AF_INET || address_is_loopback(&address) ||
        !netlink_redirect(&address, &target))
        return open_sandbox_listener(relay, address, address.port, SANDBOX_CONN_TRANSPARENT, error);
    relay->redirects = true;
    return true;
}

static bool serve_at(struct relay *relay, const struct tcp_host *host, struct address address,
                     struct error *error)
{
    struct slice ports = buf_slice(&host->ports);
    if (!address_is_loopback(&address) && !netlink_add_address(&address))
        return FAIL(error, "cannot give the sandbox an address for %s: %s", host->host.name,
                    strerror(errno));
    for (uint64_t port = 0; slice_take_number(&ports, 2, &port);) {
        address.port = (uint16_t)port;
        /* Two rules may spell the same port of loopback in two ways. */
        if (stub_find_tcp_host(&relay->sandbox_conns.stub, &address) == host &&
            !listen_for_tcp(relay, address, error))
            return false;
    }
    return true;
}

static bool serve_tcp_host(struct relay *relay, const struct tcp_host *host, struct error *error)
{
    struct slice name = slice_of(host->host.name);
    struct address address = {AF_INET6, 0, {[15] = 1}};
    bool is_loopback = loopback_has_name(name, relay->own_name);
    if (!is_loopback && !address_parse(name, &address)) {
        address = tcp_host_stand_in(host, &relay->stand_in);
        return serve_at(relay, host, address, error) && listen_for_http(relay, address, error);
    }
    /* The kernel may have no IPv6. */
    if (!serve_at(relay, host, address, error) && address.family == AF_INET)
        return false;
    return !is_loopback || serve_at(relay, host, loopback, error);
}

static bool listen_inside(struct relay *relay, struct error *error)
{
    for (size_t i = 0; i < relay->names.tcp_hosts.count; i++) {
        if (!serve_tcp_host(relay, &relay->names.tcp_hosts.items[i], error))
            return false;
    }
    return (!relay->redirects || open_sandbox_listener(relay, relay->stand_in, REDIRECT_PORT,
                                                       SANDBOX_CONN_REDIRECTED, error)) &&
           listen_for_http(relay, relay->stand_in, error) &&
           open_sandbox_listener(relay, loopback, NETNS_PROXY_PORT, SANDBOX_CONN_PROXY, error) &&
           open_stub(relay, error);
}

static bool read_plan(struct relay *relay, struct error *error)
{
    relay->plan.limit = 4 * POLICY_LARGEST_FILE;
    if (!file_read_fd(RELAY_PLAN_FD, "the relay's plan", &relay->plan, error))
        return false;
    struct slice rest = buf_slice(&relay->plan);
    struct slice path;
    struct slice global;
    struct slice rules;
    if (!slice_take_sized(&rest, RELAY_LENGTH_WIDTH, &path) ||
        !slice_take_sized(&rest, RELAY_LENGTH_WIDTH, &global) ||
        !slice_take_sized(&rest, RELAY_LENGTH_WIDTH, &rules) ||
        !slice_take_sized(&rest, RELAY_LENGTH_WIDTH, &relay->published))
        return FAIL(error, "the relay's plan is incomplete");
    if (!slice_starts(path, "/") ||
        !slice_to_text(path, relay->socket_path, sizeof relay->socket_path))
        return FAIL(error, "the session's socket needs an absolute path of under %d bytes",
                    SOCKET_PATH_SIZE);
    const struct config *config = config_parse(global, "the global policy", error);
    const struct profile *profile = config != NULL ? profile_parse(rules, error) : NULL;
    if (profile == NULL)
        return false;
    names_init(&relay->names, config, profile);
    (void)gethostname(relay->own_name, sizeof relay->own_name - 1);
    relay->names.own_name = relay->own_name;
    relay->sandbox_conns.stub = (struct stub){&relay->names, &relay->stand_in, 1};
    relay->sandbox_conns.limits = &config->limits;
    return true;
}

/* seccomp cannot tell the session's socket from the control socket, so no other has a path. */
static bool confine(struct relay *relay, struct error *error)
{
    struct sockaddr_un *proxy = &relay->sandbox_conns.proxy.local;
    relay->sandbox_conns.proxy_size = sizeof *proxy;
    proxy->sun_family = AF_UNIX;
    text_format(proxy->sun_path, sizeof proxy->sun_path, "%s", strrchr(relay->socket_path, '/'));
    char *directory = file_parent(relay->socket_path);
    relay->namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    bool moved = (relay->namespace >= 0 && chroot(directory) == 0 && chdir("/") == 0) ||
                 FAIL(error, "cannot confine the relay to %s: %s", directory, strerror(errno));
    free(directory);
    return moved && confine_process(error) && confine_relay(RELAY_CHANNEL_FD, error);
}

static bool prepare(struct relay *relay, struct error *error)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    tls_init();
    relay->sandbox_conns.tls = tls_server_context();
    relay->sandbox_conns.base = event_base_new();
    ENSURE(relay->sandbox_conns.base != NULL &&
           address_parse(SLICE(NETNS_STAND_IN), &relay->stand_in));
    ENSURE(event_base_once(relay->sandbox_conns.base, RELAY_CHANNEL_FD, EV_READ, on_channel_closed,
                           NULL, NULL) == 0);
    return read_plan(relay, error) && listen_outside(relay, error) &&
           namespace_make(&relay->stand_in, error) && listen_inside(relay, error) &&
           confine(relay, error);
}

int relay_main(void)
{
    static struct relay relay;
    struct error error;
    int type = 0;
    if (getsockopt(RELAY_CHANNEL_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0) {
        diag_log("the relay is started by `vaultproxy run`");
        return EXIT_FAILURE;
    }
    diag_set_program("vaultproxy relay");
    if (!prepare(&relay, &error))
        (void)send(RELAY_CHANNEL_FD, error.text, strlen(error.text), MSG_NOSIGNAL);
    else if (send_with_fd(RELAY_CHANNEL_FD, "", 1, relay.namespace))
        (void)event_base_dispatch(relay.sandbox_conns.base);
    _exit(EXIT_FAILURE);
}
