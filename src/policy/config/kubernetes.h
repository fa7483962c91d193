/* `kubernetes`: how the gateway learns which pod is calling, and what each pod may have. */
#pragma once

#include "policy/profiles/pairs.h"

struct pod_entry {
    const char *namespace;
    const char *service_account; /* NULL: any */
    const char *const *profiles; /* with none, a pod waits to be given its session */
    size_t profile_count;
    const char *owner; /* NULL if none */
    struct pairs params;
    struct position at;
};

struct kubernetes {
    const char *audience;
    const char *api_server; /* NULL: the one that the kubelet's variables name */
    const char *ca_file, *token_file;
    int64_t lease;
    const struct pod_entry *pods;
    size_t pod_count; /* 0 if the section is absent */
};

extern const struct schema kubernetes_schema, pod_entry_schema;

/* Reads into a struct kubernetes. */
read_function read_kubernetes;

/* The first entry that covers this service account, or NULL. */
const struct pod_entry *kubernetes_find_entry(const struct kubernetes *kubernetes,
                                              struct slice namespace, struct slice account);
bool pod_entry_lists(const struct pod_entry *entry, const char *profile);
/* Whether TEXT could be the name of a namespace, a service account or a pod, or a UID. */
bool kubernetes_is_name(struct slice text);
