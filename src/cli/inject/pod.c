#include "cli/inject/pod.h"

/* Gives MAP each member of DEFAULTS that it lacks. */
static void add_defaults(struct arena *arena, struct item *map, const struct item *defaults)
{
    for (size_t i = 0; i < defaults->count; i += 2) {
        const char *key = item_text(defaults->items[i]);
        if (item_get(map, key) == NULL)
            item_put(arena, map, key, item_copy(arena, defaults->items[i + 1]));
    }
}

/* Puts before the list under KEY those items of the same list in OURS whose names it lacks. */
static void prepend(struct arena *arena, struct item *map, const struct item *ours, const char *key)
{
    struct item *list = item_open(arena, map, key, ITEM_LIST);
    const struct item *added = item_get(ours, key);
    for (size_t i = item_length(added); i > 0; i--) {
        if (item_named(list, item_get_text(added->items[i - 1], "name")) == NULL)
            item_insert(arena, list, 0, item_copy(arena, added->items[i - 1]));
    }
}

static void remove_ours(struct item *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!name_is_ours(item_get_text(list->items[i], "name")))
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

static void report_own_variables(const struct item *container, const struct item *ours)
{
    for (size_t i = 0; i < ours->count; i++) {
        const char *name = item_get_text(ours->items[i], "name");
        const char *value = item_get_text(ours->items[i], "value");
        const struct item *own = item_named(item_get(container, "env"), name);
        if (own != NULL && strstr(item_get_text(own, "value"), value) == NULL)
            diag_log("warning: container %s keeps its own %s; to use the proxy it may need: %s",
                     item_get_text(container, "name"), name, value);
    }
}

static void confine(struct arena *arena, const struct item *containers, const struct item *workload)
{
    const struct item *ours = item_get(workload, "securityContext");
    for (size_t i = 0; i < containers->count; i++) {
        struct item *container = containers->items[i];
        struct item *security = item_open(arena, container, "securityContext", ITEM_MAP);
        for (size_t j = 0; j < ours->count; j += 2)
            item_put(arena, security, item_text(ours->items[j]), ours->items[j + 1]);
        report_own_variables(container, item_get(workload, "env"));
        prepend(arena, container, workload, "volumeMounts");
        prepend(arena, container, workload, "env");
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static bool names_postgres(const struct item *item)
{
    if (item->kind == ITEM_SCALAR) {
        struct slice text = slice_of(item_text(item));
        return slice_starts_nocase(text, "postgres://") ||
               slice_starts_nocase(text, "postgresql://");
    }
    for (size_t i = 0; i < item->count; i++) {
        if (names_postgres(item->items[i]))
            return true;
    }
    return false;
}

/* Adds an optional volume, with the argument and the mount by which the proxy uses it. */
static void add_option(struct arena *arena, const struct item *mode, const struct item *option)
{
    const struct item *proxy = item_named(item_get(mode, "initContainers"), "vaultproxy");
    item_push(arena, item_get(proxy, "args"), item_get(option, "arg"));
    item_push(arena, item_get(proxy, "volumeMounts"), item_get(option, "mount"));
    item_push(arena, item_get(mode, "volumes"), item_get(option, "volume"));
}

static void add_host_alias(struct arena *arena, struct item *spec, struct item *alias)
{
    struct item *aliases = item_open(arena, spec, "hostAliases", ITEM_LIST);
    const char *host = item_text(item_get(alias, "hostnames")->items[0]);
    for (size_t i = 0; i < aliases->count; i++) {
        const struct item *names = item_get(aliases->items[i], "hostnames");
        if (item_length(names) == 1 && strcmp(item_text(names->items[0]), host) == 0) {
            aliases->items[i] = alias;
            return;
        }
    }
    item_insert(arena, aliases, 0, alias);
}

void pod_inject(const struct injection *injection, struct item *template, const struct item *parts)
{
    struct arena *arena = injection->arena;
    const struct item *mode = item_get(parts, injection->gateway_mode ? "gateway" : "sidecar");
    struct item *spec = item_get(template, "spec");
    struct item *labels =
        item_open(arena, item_open(arena, template, "metadata", ITEM_MAP), "labels", ITEM_MAP);
    item_put(arena, labels, PROFILE_LABEL, item_get(item_get(mode, "labels"), PROFILE_LABEL));
    item_put(arena, labels, MODE_LABEL, item_get(item_get(mode, "labels"), MODE_LABEL));

    add_defaults(arena, spec, item_get(parts, "pod"));
    add_defaults(arena, item_open(arena, spec, "securityContext", ITEM_MAP),
                 item_get(parts, "securityContext"));
    remove_ours(item_open(arena, spec, "initContainers", ITEM_LIST));
    remove_ours(item_open(arena, spec, "volumes", ITEM_LIST));
    struct item *workload = item_copy(arena, item_get(parts, "workload"));
    if (injection->profiles != NULL && names_postgres(injection->profiles))
        prepend(arena, workload, item_get(parts, "postgres"), "env");
    confine(arena, item_get(spec, "initContainers"), workload);
    confine(arena, item_get(spec, "containers"), workload);

    if (injection->gateway_mode && *item_get_text(labels, PROFILE_LABEL) != '\0')
        item_push(arena, item_get(item_get(mode, "initContainers")->items[0], "args"),
                  item_get(parts, "profileArg"));
    if (injection->credentials != NULL)
        add_option(arena, mode, item_get(parts, "credentials"));
    if (injection->gateway_ca != NULL)
        add_option(arena, mode, item_get(parts, "gatewayCA"));
    if (injection->gateway_address != NULL)
        add_host_alias(arena, spec, item_get(parts, "hostAlias"));
    prepend(arena, spec, mode, "initContainers");
    prepend(arena, spec, mode, "volumes");
}
