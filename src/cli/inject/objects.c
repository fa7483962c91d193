#include "cli/inject/objects.h"

#include "base/table.h"
#include "cli/inject/chart_files.h"

#include <limits.h>
#include <stdlib.h>

/* It marks the objects that are made here, which a later run replaces. */
#define MADE_LABEL "vaultproxy/injected"
#define INBOUND_MARK "    # Inbound ports.\n"

struct walk {
    const struct injection *injection;
    struct arena *arena;
    struct item *output;
    struct table made; /* by object_key */
    size_t injected, unlabelled;
    struct error *error;
};

struct blank {
    const char *name, *value;
};

static struct item *metadata_of(const struct item *object, const char *key)
{
    return item_get(item_get(object, "metadata"), key);
}

static const char *name_of(const struct item *object)
{
    const struct item *name = metadata_of(object, "name");
    return item_text(name != NULL ? name : metadata_of(object, "generateName"));
}

static const struct item *label_of(const struct item *object)
{
    return item_get(metadata_of(object, "labels"), PROFILE_LABEL);
}

static char *object_key(const struct item *object)
{
    return must_format("%s/%s/%s", item_get_text(object, "kind"),
                       item_text(metadata_of(object, "namespace")), name_of(object));
}

/* A scalar has one blank at most, so no value is searched for blanks in its turn. */
/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static void fill(struct arena *arena, struct item *item, const struct blank *blanks)
{
    for (size_t i = 0; i < item->count; i++)
        fill(arena, item->items[i], blanks);
    for (const struct blank *blank = blanks; blank->name != NULL; blank++) {
        const char *text = item_text(item), *at = strstr(text, blank->name);
        if (at == NULL || blank->value == NULL)
            continue;
        char *filled =
            must_format("%.*s%s%s", (int)(at - text), text, blank->value, &at[strlen(blank->name)]);
        *item = *item_string(arena, slice_of(filled));
        free(filled);
        return;
    }
}

/* CONFIG_MAP is NULL for the one that the chart puts in a prepared namespace. */
static struct item *read_parts(const struct walk *walk, const char *profile, const char *config_map)
{
    const struct injection *injection = walk->injection;
    char *key = must_format("%s.yaml", config_map != NULL ? "config" : profile);
    const struct blank blanks[] = {
        {"$IMAGE", injection->image},
        {"$PROFILE", profile},
        {"$CONFIG_MAP", config_map != NULL ? config_map : "vaultproxy"},
        {"$POLICY_KEY", key},
        {"$SECRET", injection->credentials},
        {"$GATEWAY_URL", injection->gateway},
        {"$GATEWAY_HOST", injection->gateway_host},
        {"$GATEWAY_ADDRESS", injection->gateway_address},
        {"$GATEWAY_NAMESPACE", injection->gateway_namespace},
        {0},
    };
    struct item *parts = documents_read(walk->arena, slice_of(chart_pod_yaml), walk->error);
    ENSURE(parts != NULL);
    fill(walk->arena, parts, blanks);
    free(key);
    return parts->items[0];
}

static void put_text(struct arena *arena, struct item *map, const char *key, const char *text)
{
    item_put(arena, map, key, item_string(arena, slice_of(text)));
}

/* A hook can run before the other objects exist, so what it needs must be an earlier hook. */
static void follow_hook(struct arena *arena, struct item *metadata, const struct item *owner)
{
    const struct item *theirs = metadata_of(owner, "annotations");
    if (item_get(theirs, "helm.sh/hook") == NULL)
        return;
    char earlier[DECIMAL_SIZE + 1];
    long weight = strtol(item_get_text(theirs, "helm.sh/hook-weight"), NULL, 10);
    text_format(earlier, sizeof earlier, "%ld", weight > LONG_MIN ? weight - 1 : weight);
    struct item *ours = item_open(arena, metadata, "annotations", ITEM_MAP);
    item_put(arena, ours, "helm.sh/hook", item_get(theirs, "helm.sh/hook"));
    put_text(arena, ours, "helm.sh/hook-weight", earlier);
}

/* Writes a new object in OWNER's namespace, and returns its map under KEY. */
static struct item *add_object(struct walk *walk, const struct item *owner, const char *version,
                               const char *kind, const char *name, const char *key)
{
    struct arena *arena = walk->arena;
    struct item *object = item_new(arena, ITEM_MAP);
    put_text(arena, object, "apiVersion", version);
    put_text(arena, object, "kind", kind);
    struct item *metadata = item_open(arena, object, "metadata", ITEM_MAP);
    put_text(arena, metadata, "name", name);
    if (metadata_of(owner, "namespace") != NULL)
        item_put(arena, metadata, "namespace", metadata_of(owner, "namespace"));
    put_text(arena, item_open(arena, metadata, "labels", ITEM_MAP), MADE_LABEL, "true");
    follow_hook(arena, metadata, owner);
    char *made = object_key(object);
    table_put(&walk->made, slice_of(made), object);
    free(made);
    item_push(arena, walk->output, object);
    return item_open(arena, object, key, ITEM_MAP);
}

static void put_policy(const struct injection *injection, struct item *data,
                       const struct item *parts)
{
    const char *mark = strstr(chart_rules_nft, INBOUND_MARK);
    ENSURE(mark != NULL);
    struct buf text = {0};
    buf_add(&text, slice_make(chart_rules_nft, (size_t)(mark - chart_rules_nft)));
    if (injection->inbound_ports != NULL)
        buf_printf(&text, "    tcp sport { %s } ct direction reply accept\n",
                   injection->inbound_ports);
    buf_printf(&text, "%s%s", &mark[strlen(INBOUND_MARK)], chart_transparent_nft);
    put_text(injection->arena, data, "rules.nft", buf_text(&text));
    buf_free(&text);
    char *policy = must_format("%s\n%s", item_get_text(parts, "settings"), injection->policy);
    put_text(injection->arena, data, "config.yaml", policy);
    free(policy);
}

/* The name of what is made for the pod of OBJECT that has this INDEX. */
static char *companion_name(const struct item *object, size_t index)
{
    const char *stem = name_of(object);
    char number[DECIMAL_SIZE + 2] = "";
    if (index > 0)
        text_format(number, sizeof number, "-%zu", index + 1);
    char *name = must_format("%s-%s%s-vaultproxy", stem, item_get_text(object, "kind"), number);
    for (size_t i = 0; name[i] != '\0'; i++)
        name[i] = ascii_lower(name[i]);
    return name;
}

/* Objects can share a generateName, and each must keep the ConfigMap with its own profile. */
static char *unused_name(const struct walk *walk, const struct item *object, size_t index)
{
    for (;; index++) {
        char *name = companion_name(object, index);
        char *key =
            must_format("ConfigMap/%s/%s", item_text(metadata_of(object, "namespace")), name);
        bool is_used = table_get(&walk->made, slice_of(key)) != NULL;
        free(key);
        if (!is_used)
            return name;
        free(name);
    }
}

static void inject_template(struct walk *walk, const struct item *object, struct item *template,
                            const char *profile, size_t index)
{
    const struct injection *injection = walk->injection;
    bool has_files = injection->policy != NULL || injection->gateway_ca != NULL;
    char *name = unused_name(walk, object, index);
    const struct item *parts = read_parts(walk, profile, has_files ? name : NULL);
    if (has_files) {
        struct item *data = add_object(walk, object, "v1", "ConfigMap", name, "data");
        if (injection->policy != NULL)
            put_policy(injection, data, parts);
        else
            put_text(walk->arena, data, "gateway-ca.pem", injection->gateway_ca);
    }
    if (injection->gateway_mode)
        *add_object(walk, object, "networking.k8s.io/v1", "NetworkPolicy", name, "spec") =
            *item_get(parts, "networkPolicy");
    pod_inject(injection, template, parts);
    free(name);
}

static bool check_profile(const struct injection *injection, const char *profile,
                          struct error *error)
{
    /* The gateway then chooses, or has the pod wait for its session. */
    if (injection->gateway_mode && *profile == '\0')
        return true;
    if (injection->profiles != NULL && item_get(injection->profiles, profile) == NULL)
        return FAIL(error, "the policy has no profile '%s'; add it, or name another", profile);
    struct slice text = slice_of(profile);
    return (text_is_word(text, "-_.") && text.len <= 63 && ascii_is_alnum(profile[0]) &&
            ascii_is_alnum(profile[text.len - 1])) ||
           FAIL(error,
                "'%s' cannot be the value of " PROFILE_LABEL "; name a profile with up to "
                "63 letters, digits and inner - _ .",
                profile);
}

static bool visit_template(struct walk *walk, const struct item *object, struct item *template,
                           size_t index)
{
    const struct item *label = label_of(template);
    if (label == NULL)
        label = label_of(item_get(item_get(object, "spec"), "jobTemplate"));
    if (label == NULL)
        label = label_of(object);
    const char *profile = label != NULL ? item_text(label) : walk->injection->profile;
    if (profile == NULL) {
        diag_log("warning: %s %s has no label " PROFILE_LABEL ", so it is not protected",
                 item_get_text(object, "kind"), name_of(object));
        walk->unlabelled++;
        return true;
    }
    if (!check_profile(walk->injection, profile, walk->error) ||
        !pod_check(walk->injection, template, walk->error))
        return false;
    inject_template(walk, object, template, profile, index);
    walk->injected++;
    return true;
}

static bool is_template(const struct item *item)
{
    return item_length(item_get(item_get(item, "spec"), "containers")) > 0;
}

/* Templates are known by their shape, which custom resources share with the built-in kinds. */
/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static void find_templates(struct arena *arena, const struct item *item, struct item *found)
{
    for (size_t i = 0; i < item->count; i++) {
        if (is_template(item->items[i]))
            item_push(arena, found, item->items[i]);
        else
            find_templates(arena, item->items[i], found);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static bool visit_object(struct walk *walk, struct item *object)
{
    const char *kind = item_get_text(object, "kind");
    const struct item *items = item_get(object, "items"), *spec = item_get(object, "spec");
    if (*kind == '\0')
        return FAIL(walk->error, "a document or an item has no kind; give Kubernetes objects");
    if (slice_ends(slice_of(kind), "List") && items != NULL) {
        bool ok = true;
        for (size_t i = 0; ok && i < item_length(items); i++)
            ok = visit_object(walk, items->items[i]);
        return ok;
    }
    struct item *templates = item_new(walk->arena, ITEM_LIST);
    if (strcmp(kind, "Pod") == 0 && is_template(object))
        item_push(walk->arena, templates, object);
    else if (is_template(item_get(object, "template")))
        item_push(walk->arena, templates, item_get(object, "template"));
    else if (spec != NULL)
        find_templates(walk->arena, spec, templates);
    if (templates->count == 0 && label_of(object) != NULL && spec != NULL)
        diag_log("warning: %s %s has the label " PROFILE_LABEL " and no pod template", kind,
                 name_of(object));
    for (size_t i = 0; i < templates->count; i++) {
        if (!visit_template(walk, object, templates->items[i], i)) {
            error_prefix(walk->error, "%s %s", kind, name_of(object));
            return false;
        }
    }
    return true;
}

/* Drops what an earlier run made and this one has made again. */
static bool drop_replaced(struct walk *walk)
{
    size_t kept = 0;
    for (size_t i = 0; i < walk->output->count; i++) {
        struct item *object = walk->output->items[i];
        char *key = object_key(object);
        const struct item *made = table_get(&walk->made, slice_of(key));
        free(key);
        if (made == NULL || made == object)
            walk->output->items[kept++] = object;
        else if (item_get(metadata_of(object, "labels"), MADE_LABEL) == NULL)
            return FAIL(walk->error, "%s %s: the proxy needs that name; rename it",
                        item_get_text(object, "kind"), name_of(object));
    }
    walk->output->count = kept;
    return true;
}

struct item *objects_inject(const struct injection *injection, const struct item *documents,
                            struct error *error)
{
    struct walk walk = {.injection = injection, .arena = injection->arena, .error = error};
    walk.output = item_new(walk.arena, ITEM_LIST);
    bool ok = true;
    for (size_t i = 0; ok && i < documents->count; i++) {
        ok = visit_object(&walk, documents->items[i]);
        item_push(walk.arena, walk.output, documents->items[i]);
    }
    if (ok && walk.injected == 0 && walk.unlabelled > 0)
        ok = FAIL(error, "no pod has the label " PROFILE_LABEL "; add it, or give --profile");
    ok = ok && drop_replaced(&walk);
    table_free(&walk.made, NULL);
    return ok ? walk.output : NULL;
}
