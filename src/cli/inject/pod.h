/* Adding the proxy to one pod. A template is a map with a pod's `metadata` and `spec`. */
#pragma once

#include "cli/inject/document.h"

#define PROFILE_LABEL "vaultproxy/profile"
#define MODE_LABEL "vaultproxy/mode"

/* What the command line asks for. Text that was not given is NULL. */
struct injection {
    struct arena *arena;
    bool gateway_mode;
    const char *image, *profile;
    const char *policy;          /* its text */
    const struct item *profiles; /* of that policy */
    const char *credentials;     /* a Secret's name */
    const char *inbound_ports;   /* with commas between them */
    const char *gateway, *gateway_host, *gateway_address, *gateway_namespace;
    const char *gateway_ca; /* its text */
};

/* Whether an earlier run has added the proxy. */
bool pod_is_injected(const struct item *template);
/* Whether NAME is kept for the proxy's containers and volumes. */
bool name_is_ours(const char *name);
bool port_is_ours(const struct injection *injection, long port);

/* Refuses a pod that could get around the proxy, or could not work with it. */
MUST_USE bool pod_check(const struct injection *injection, const struct item *template,
                        struct error *error);

/* PARTS is the chart's pod.yaml, with its blanks filled. The pod takes its items. */
void pod_inject(const struct injection *injection, struct item *template, const struct item *parts);
