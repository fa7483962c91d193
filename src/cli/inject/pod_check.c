/* The checks are those of conf/kubernetes/admission.yaml, and a few that only spare a puzzle. */
#include "cli/inject/pod.h"

#include <stdlib.h>

#define PROXY_USER 61337

bool port_is_ours(const struct injection *injection, long port)
{
    return port == 8080 ||
           (!injection->gateway_mode && (port == 8053 || port == 8081 || port == 9090));
}

bool name_is_ours(const char *name)
{
    return strcmp(name, "vaultproxy") == 0 || slice_starts(slice_of(name), "vaultproxy-");
}

bool pod_is_injected(const struct item *template)
{
    return item_get(item_get(item_get(template, "metadata"), "labels"), MODE_LABEL) != NULL &&
           item_named(item_get(item_get(template, "spec"), "initContainers"), "vaultproxy") != NULL;
}

static bool check_kind(const struct item *map, const char *key, enum item_kind kind,
                       struct error *error)
{
    const struct item *value = item_get(map, key);
    return value == NULL || value->kind == kind ||
           FAIL(error, "%s must be a %s", key, kind == ITEM_LIST ? "list" : "mapping");
}

static bool check_user(const struct item *security, const struct item *pod_security,
                       struct error *error)
{
    const struct item *user = item_get(security, "runAsUser");
    if (user == NULL)
        user = item_get(pod_security, "runAsUser");
    long number = user != NULL ? strtol(item_text(user), NULL, 0) : 1;
    if (number == 0 || number == PROXY_USER)
        return FAIL(error, "runAsUser is %s, %s; choose another user, or leave it out",
                    item_text(user), number == 0 ? "root" : "the proxy's own user");
    return true;
}

static bool check_privileges(const struct item *security, struct error *error)
{
    const struct item *capabilities = item_get(security, "capabilities");
    const struct item *added = item_get(capabilities, "add");
    if (!check_kind(security, "capabilities", ITEM_MAP, error) ||
        !check_kind(capabilities, "add", ITEM_LIST, error))
        return false;
    if (item_length(added) > 0)
        return FAIL(error,
                    "it adds the capability %s, and a workload may have none; remove "
                    "capabilities.add",
                    item_text(added->items[0]));
    static const char *const keys[] = {"privileged", "allowPrivilegeEscalation"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (item_is_true(item_get(security, keys[i])))
            return FAIL(error, "%s would let it get around the proxy; remove that", keys[i]);
    }
    return true;
}

static bool has_token(const struct item *volume)
{
    const struct item *sources = item_get(item_get(volume, "projected"), "sources");
    for (size_t i = 0; i < item_length(sources); i++) {
        if (item_get(sources->items[i], "serviceAccountToken") != NULL)
            return true;
    }
    return false;
}

static bool check_mount(const struct item *mount, const struct item *volumes, struct error *error)
{
    const char *name = item_get_text(mount, "name");
    const struct item *volume = item_named(volumes, name);
    if (strcmp(name, "vaultproxy-trust") == 0 && item_is_true(item_get(mount, "readOnly")))
        return true;
    if (name_is_ours(name))
        return FAIL(error, "it mounts %s, which is the proxy's; remove that mount", name);
    if (item_get(volume, "hostPath") != NULL)
        return FAIL(error,
                    "the volume %s is a hostPath, which can lead around the proxy; use "
                    "another kind of volume",
                    name);
    if (has_token(volume))
        return FAIL(error,
                    "the volume %s holds a service-account token, which is a real "
                    "credential; remove that mount",
                    name);
    if (strcmp(item_get_text(mount, "mountPath"), "/run/vaultproxy/trust") == 0)
        return FAIL(error, "the volume %s is where the trust files go; mount it elsewhere", name);
    return true;
}

/* Returns the port that the kubelet dials for HANDLER, as a number if it can, or NULL. */
static const char *dialled_port(const struct item *handler, const struct item *ports)
{
    static const char *const kinds[] = {"httpGet", "tcpSocket", "grpc"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const struct item *port = item_get(item_get(handler, kinds[i]), "port");
        if (port == NULL)
            continue;
        const struct item *named = item_named(ports, item_text(port));
        return named != NULL ? item_get_text(named, "containerPort") : item_text(port);
    }
    return NULL;
}

static bool is_inbound(const struct injection *injection, const char *port)
{
    for (struct slice rest = slice_of(injection->inbound_ports); rest.len > 0;) {
        if (slice_is(slice_trim(slice_cut(&rest, ',')), port))
            return true;
    }
    return false;
}

static bool check_ports(const struct injection *injection, const struct item *container,
                        struct error *error)
{
    const struct item *ports = item_get(container, "ports");
    for (size_t i = 0; i < item_length(ports); i++) {
        long port = strtol(item_get_text(ports->items[i], "containerPort"), NULL, 0);
        if (port_is_ours(injection, port))
            return FAIL(error, "the proxy listens on its port, %ld; choose another", port);
    }
    /* Without --policy the rules are the namespace's, and its ports are not known here. */
    if (injection->policy == NULL)
        return true;
    static const char *const handlers[] = {"startupProbe", "readinessProbe", "livenessProbe",
                                           "postStart", "preStop"};
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        const struct item *handler = item_get(container, handlers[i]);
        if (handler == NULL)
            handler = item_get(item_get(container, "lifecycle"), handlers[i]);
        const char *port = dialled_port(handler, ports);
        if (port != NULL && !is_inbound(injection, port))
            return FAIL(error, "the rules would drop the answers to its %s; add --inbound-port %s",
                        handlers[i], port);
    }
    return true;
}

static bool check_container(const struct injection *injection, const struct item *spec,
                            const struct item *container, struct error *error)
{
    const struct item *security = item_get(container, "securityContext");
    const struct item *mounts = item_get(container, "volumeMounts");
    if (container->kind != ITEM_MAP)
        return FAIL(error, "it must be a mapping");
    if (name_is_ours(item_get_text(container, "name")))
        return FAIL(error, "that name is kept for the proxy; rename the container");
    bool ok = check_kind(container, "securityContext", ITEM_MAP, error) &&
              check_kind(container, "env", ITEM_LIST, error) &&
              check_kind(container, "volumeMounts", ITEM_LIST, error) &&
              check_user(security, item_get(spec, "securityContext"), error) &&
              check_privileges(security, error) && check_ports(injection, container, error);
    for (size_t i = 0; ok && i < item_length(mounts); i++)
        ok = check_mount(mounts->items[i], item_get(spec, "volumes"), error);
    return ok;
}

static bool check_containers(const struct injection *injection, const struct item *spec,
                             const char *key, bool has_ours, struct error *error)
{
    const struct item *containers = item_get(spec, key);
    for (size_t i = 0; i < item_length(containers); i++) {
        const char *name = item_get_text(containers->items[i], "name");
        if (has_ours && (strcmp(name, "vaultproxy") == 0 || strcmp(name, "vaultproxy-rules") == 0))
            continue;
        if (!check_container(injection, spec, containers->items[i], error)) {
            error_prefix(error, "container %s", name);
            return false;
        }
    }
    return check_kind(spec, key, ITEM_LIST, error);
}

bool pod_check(const struct injection *injection, const struct item *template, struct error *error)
{
    static const struct {
        const char *key, *effect;
    } settings[] = {
        {"hostNetwork", "gives it the node's network, where nothing confines it"},
        {"hostPID", "shows it the proxy's processes"},
        {"hostIPC", "lets it talk to the node's processes"},
        {"shareProcessNamespace", "shows it the proxy's processes"},
        {"automountServiceAccountToken", "gives it a real credential"},
    };
    const struct item *spec = item_get(template, "spec"), *volumes = item_get(spec, "volumes");
    bool injected = pod_is_injected(template);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (item_is_true(item_get(spec, settings[i].key)))
            return FAIL(error, "%s %s; remove that", settings[i].key, settings[i].effect);
    }
    for (size_t i = 0; !injected && i < item_length(volumes); i++) {
        const char *name = item_get_text(volumes->items[i], "name");
        if (name_is_ours(name))
            return FAIL(error, "the name %s is kept for the proxy; rename that volume", name);
    }
    return check_kind(template, "metadata", ITEM_MAP, error) &&
           check_kind(item_get(template, "metadata"), "labels", ITEM_MAP, error) &&
           check_kind(spec, "securityContext", ITEM_MAP, error) &&
           check_kind(spec, "volumes", ITEM_LIST, error) &&
           check_kind(spec, "hostAliases", ITEM_LIST, error) &&
           check_containers(injection, spec, "initContainers", injected, error) &&
           check_containers(injection, spec, "containers", false, error);
}
