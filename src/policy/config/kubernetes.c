#include "policy/config/kubernetes.h"

#include "base/clock.h"
#include "http/endpoint.h"
#include "policy/config/static_session.h"
#include "policy/yaml/schemas.h"

#define LONGEST_NAME 253
#define MOUNTED "/var/run/secrets/kubernetes.io/serviceaccount/"

bool kubernetes_is_name(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (ascii_lower(text.ptr[i]) != text.ptr[i])
            return false;
    }
    return text.len <= LONGEST_NAME && text_is_word(text, "-.");
}

static bool read_object_name(struct reader *reader, struct node *node, void *field)
{
    return read_text(reader, node, field) &&
           (kubernetes_is_name(node->text) ||
            REFUSE(reader, node, "'%s' is one whole name, of small letters, digits, '-' and '.'",
                   reader->setting->key));
}

static bool read_profile_names(struct reader *reader, struct node *node, void *field)
{
    struct pod_entry *entry = field;
    node_make_list(reader, node);
    entry->profiles = read_each(reader, node, sizeof *entry->profiles, read_name);
    entry->profile_count = node->count;
    return entry->profiles != NULL;
}

static const struct setting pod_entry_settings[] = {
    {"namespace", read_object_name, FIELD(pod_entry, namespace), .required = true},
    {"service_account", read_object_name, FIELD(pod_entry, service_account)},
    {"profiles", read_profile_names, WHOLE},
    {"owner", read_owner_name, FIELD(pod_entry, owner)},
    {"params", read_values, FIELD(pod_entry, params)},
};
const struct schema pod_entry_schema = SCHEMA("an entry of 'pods'", pod_entry_settings);

static bool read_pod_entry(struct reader *reader, struct node *node, void *field)
{
    struct pod_entry *entry = field;
    entry->at = node->at;
    return schema_read(&pod_entry_schema, reader, node, entry) &&
           (entry->profile_count > 0 || entry->params.count == 0 ||
            REFUSE(reader, node, "'params' needs 'profiles'; give them with each session instead"));
}

static bool read_pods(struct reader *reader, struct node *node, void *field)
{
    struct kubernetes *kubernetes = field;
    node_make_list(reader, node);
    kubernetes->pods = read_each(reader, node, sizeof *kubernetes->pods, read_pod_entry);
    if (kubernetes->pods == NULL)
        return false;
    for (const struct node *item = node->first; item != NULL; item = item->next) {
        const struct pod_entry *entry = &kubernetes->pods[kubernetes->pod_count];
        const struct pod_entry *earlier = kubernetes_find_entry(
            kubernetes, slice_of(entry->namespace), slice_of(entry->service_account));
        if (earlier != NULL)
            return REFUSE(reader, item,
                          "the entry on line %u covers these pods already; merge the two, or put "
                          "the narrower first",
                          earlier->at.line);
        kubernetes->pod_count++;
    }
    return true;
}

static bool read_api_server(struct reader *reader, struct node *node, void *field)
{
    bool plain = false;
    struct slice authority;
    struct slice path;
    struct endpoint at;
    return read_text(reader, node, field) &&
           ((url_split(node->text, &plain, &authority, &path) && !plain &&
             (path.len == 0 || slice_is(path, "/")) && endpoint_parse(authority, false, &at)) ||
            REFUSE(reader, node, "'api_server' must be https://HOST or https://HOST:PORT"));
}

static const struct setting kubernetes_settings[] = {
    {"audience", read_text, FIELD(kubernetes, audience), .fallback = "vaultproxy"},
    {"api_server", read_api_server, FIELD(kubernetes, api_server)},
    {"ca_file", read_file_name, FIELD(kubernetes, ca_file), .fallback = MOUNTED "ca.crt"},
    {"token_file", read_file_name, FIELD(kubernetes, token_file), .fallback = MOUNTED "token"},
    {"lease", read_duration, FIELD(kubernetes, lease), .fallback = "2m", .least = SECOND_MS,
     .most = HOUR_MS},
    {"pods", read_pods, WHOLE, .required = true},
};
const struct schema kubernetes_schema = SCHEMA("'kubernetes'", kubernetes_settings);

bool read_kubernetes(struct reader *reader, struct node *node, void *field)
{
    return schema_read(&kubernetes_schema, reader, node, field);
}

const struct pod_entry *kubernetes_find_entry(const struct kubernetes *kubernetes,
                                              struct slice namespace, struct slice account)
{
    for (size_t i = 0; i < kubernetes->pod_count; i++) {
        const struct pod_entry *entry = &kubernetes->pods[i];
        if (slice_is(namespace, entry->namespace) &&
            (entry->service_account == NULL || slice_is(account, entry->service_account)))
            return entry;
    }
    return NULL;
}

bool pod_entry_lists(const struct pod_entry *entry, const char *profile)
{
    return slice_matches_any(slice_of(profile), slice_is, entry->profiles, entry->profile_count);
}
