#include "base/file.h"
#include "cli/args/commands.h"
#include "cli/inject/objects.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_INPUT ((size_t)32 << 20)
#define MOST_CONFIG_MAP ((size_t)1 << 20)

static struct item *read_documents(struct arena *arena, const char *path, size_t limit,
                                   struct error *error)
{
    struct buf text = {.limit = limit};
    bool is_stdin = path == NULL || strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    struct item *documents = NULL;
    if (is_stdin ? file_read_fd(STDIN_FILENO, name, &text, error) : file_read(path, &text, error)) {
        documents = documents_read(arena, buf_slice(&text), error);
        if (documents == NULL)
            error_prefix(error, "%s", name);
    }
    buf_free(&text);
    return documents;
}

/* The policy is written again as a block, so that the sidecar's settings can stand before it. */
static bool read_policy(struct injection *injection, const char *path, struct error *error)
{
    static const char *const ours[] = {"listen", "monitor", "workers", "audit"};
    const struct item *documents = read_documents(injection->arena, path, MOST_CONFIG_MAP, error);
    if (documents == NULL)
        return false;
    if (documents->count == 1)
        injection->profiles = item_get(documents->items[0], "profiles");
    if (injection->profiles == NULL)
        return FAIL(error, "%s must be one policy with profiles; see vaultproxy.yaml(5)", path);
    for (size_t i = 0; i < COUNT_OF(ours); i++) {
        if (item_get(documents->items[0], ours[i]) != NULL)
            return FAIL(error, "%s has %s, which the sidecar sets; remove it", path, ours[i]);
    }
    struct buf text = {0};
    bool ok = documents_write(documents, &text, error);
    struct slice body = buf_slice(&text);
    if (ok && slice_take_prefix(&body, "---\n"))
        injection->policy = arena_must_text(injection->arena, body);
    buf_free(&text);
    return ok && (injection->policy != NULL || FAIL(error, "%s has a tag; remove it", path));
}

static bool read_inbound_ports(struct injection *injection, const struct args *args,
                               struct error *error)
{
    struct buf ports = {0};
    const char *word = NULL;
    bool ok = true;
    for (size_t i = 0; ok && (word = args_nth(args, "inbound-port", i)) != NULL; i++) {
        uint64_t port = 0;
        ok = (slice_to_number(slice_of(word), UINT16_MAX, &port) && port > 0 &&
              !port_is_ours(injection, (long)port)) ||
             FAIL(error, "--inbound-port %s: give a port that the proxy does not use", word);
        buf_printf(&ports, "%s%u", i > 0 ? ", " : "", (unsigned)port);
    }
    if (buf_len(&ports) > 0)
        injection->inbound_ports = arena_must_text(injection->arena, buf_slice(&ports));
    buf_free(&ports);
    return ok;
}

static bool read_sidecar_options(struct injection *injection, const struct args *args,
                                 struct error *error)
{
    injection->credentials = args_value(args, "credentials");
    if (args_has(args, "policy"))
        return read_policy(injection, args_value(args, "policy"), error) &&
               read_inbound_ports(injection, args, error);
    return !args_has(args, "inbound-port") ||
           FAIL(error, "--inbound-port needs --policy; a prepared namespace has its own rules");
}

static bool is_address(const char *text)
{
    struct in6_addr address;
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

static bool read_gateway_ca(struct injection *injection, const char *path, struct error *error)
{
    struct buf text = {.limit = MOST_CONFIG_MAP};
    bool ok = file_read(path, &text, error);
    if (ok && (strstr(buf_text(&text), "BEGIN CERTIFICATE") == NULL ||
               strstr(buf_text(&text), "PRIVATE KEY") != NULL))
        ok = FAIL(error, "%s must hold certificates in PEM, and no private key", path);
    injection->gateway_ca = arena_must_text(injection->arena, buf_slice(&text));
    buf_free(&text);
    return ok;
}

static bool read_gateway_options(struct injection *injection, const struct args *args,
                                 struct error *error)
{
    struct slice rest = slice_of(injection->gateway = args_value(args, "gateway"));
    if (!slice_take_prefix(&rest, "https://"))
        return FAIL(error, "give --gateway, such as https://SERVICE.NAMESPACE.svc:8080");
    struct slice host = slice_take_prefix(&rest, "[")
                            ? slice_cut(&rest, ']')
                            : slice_head(rest, slice_find_any(rest, ":/"));
    injection->gateway_host = arena_must_text(injection->arena, host);
    const char *address = injection->gateway_address = args_value(args, "gateway-address");
    if (is_address(injection->gateway_host))
        injection->gateway_address = NULL;
    else if (address == NULL || !is_address(address))
        return FAIL(error,
                    "the pod gets no DNS, so give the cluster IP of %s with "
                    "--gateway-address",
                    injection->gateway_host);
    (void)slice_cut(&host, '.');
    struct slice namespace = slice_cut(&host, '.');
    injection->gateway_namespace = args_value(args, "gateway-namespace");
    if (injection->gateway_namespace == NULL && slice_is(slice_cut(&host, '.'), "svc"))
        injection->gateway_namespace = arena_must_text(injection->arena, namespace);
    if (injection->gateway_namespace == NULL)
        return FAIL(error, "--gateway is not SERVICE.NAMESPACE.svc, so give --gateway-namespace");
    return !args_has(args, "gateway-ca") ||
           read_gateway_ca(injection, args_value(args, "gateway-ca"), error);
}

static bool read_options(struct injection *injection, const struct args *args, struct error *error)
{
    static const char *const own_options[2][5] = {
        {"policy", "credentials", "inbound-port"},
        {"gateway", "gateway-address", "gateway-namespace", "gateway-ca"},
    };
    const char *mode = args_value(args, "mode");
    if (mode == NULL)
        mode = args_has(args, "gateway") ? "gateway" : "sidecar";
    injection->gateway_mode = strcmp(mode, "gateway") == 0;
    if (!injection->gateway_mode && strcmp(mode, "sidecar") != 0)
        return FAIL(error, "--mode is sidecar or gateway, not '%s'", mode);
    for (const char *const *other = own_options[!injection->gateway_mode]; *other; other++) {
        if (args_has(args, *other))
            return FAIL(error, "--%s has no use in %s mode; leave it out", *other, mode);
    }
    injection->profile = args_value(args, "profile");
    injection->image =
        args_has(args, "image") ? args_value(args, "image") : getenv("VAULTPROXY_IMAGE");
    if (!text_is_word(slice_of(injection->image), "-_./:@"))
        return FAIL(error, "name vaultproxy's image with --image or VAULTPROXY_IMAGE");
    return injection->gateway_mode ? read_gateway_options(injection, args, error)
                                   : read_sidecar_options(injection, args, error);
}

static bool write_injected(const struct injection *injection, const char *path, struct error *error)
{
    const struct item *documents = read_documents(injection->arena, path, MOST_INPUT, error);
    if (documents != NULL)
        documents = objects_inject(injection, documents, error);
    struct buf out = {0};
    bool ok = documents != NULL && documents_write(documents, &out, error) &&
              (file_write_fd(STDOUT_FILENO, buf_slice(&out)) ||
               FAIL(error, "cannot write the result: %s", strerror(errno)));
    buf_free(&out);
    return ok;
}

static int inject(const struct args *args)
{
    if (args_operand(args, 1) != NULL)
        return args_misuse(args, "give one file, or join several on standard input");
    struct arena arena = {0};
    struct injection injection = {.arena = &arena};
    struct error error;
    int status = EXIT_SUCCESS;
    if (!read_options(&injection, args, &error))
        status = args_misuse(args, "%s", error.text);
    else if (!write_injected(&injection, args_operand(args, 0), &error))
        status = command_fail(&error);
    arena_free(&arena);
    return status;
}

const struct command inject_command = {
    .name = "inject",
    .operands = "[FILE]",
    .summary = "Write a Kubernetes manifest with the proxy added to its pods.",
    .options =
        (const struct command_option[]){
            {.name = "image", .value = "IMAGE", .help = "vaultproxy's image; or VAULTPROXY_IMAGE"},
            {.name = "profile", .value = "NAME", .help = "for pods without vaultproxy/profile"},
            {.name = "mode", .value = "MODE", .help = "sidecar, or gateway as --gateway implies"},
            {.name = "policy", .value = "FILE", .help = "the sidecar's, if not the namespace's"},
            {.name = "credentials", .value = "SECRET", .help = "the Secret with credentials.yaml"},
            {.name = "inbound-port",
             .value = "PORT",
             .help = "a TCP port on which the workload may answer",
             .repeats = true},
            {.name = "gateway", .value = "URL", .help = "the shared gateway's proxy port"},
            {.name = "gateway-address", .value = "IP", .help = "its Service's cluster IP"},
            {.name = "gateway-namespace", .value = "NAME", .help = "if the URL does not say"},
            {.name = "gateway-ca", .value = "FILE", .help = "the CA of its certificate"},
            {0},
        },
    .run = inject,
};
