/* What a halt covers. The keeper and the gateway judge by the same set. */
#pragma once

#include "base/buf.h"
#include "base/table.h"

/*
 * An empty part stands for any. With a tenant, only its own sessions are covered, whoever holds the
 * credential.
 */
struct halt_scope {
    struct slice tenant, owner, credential;
};

struct halt_subject {
    struct slice owner;      /* of the session */
    struct slice credential; /* empty if none is used */
    struct slice holder;     /* whose credential that is */
};

/* The zero value is empty. A tenant can add to it, so only freeing it walks it. */
struct halt_set {
    struct table counts;
};

/* A scope can be halted twice: by a tenant, and by the operator. */
void halt_set_add(struct halt_set *set, struct halt_scope scope);
void halt_set_remove(struct halt_set *set, struct halt_scope scope);
bool halt_set_covers(const struct halt_set *set, struct halt_subject subject);
/* Adds to an IPC list whether SCOPE is halted in SET. */
void halt_set_write(const struct halt_set *set, struct halt_scope scope, struct buf *list);
/*
 * Makes SET agree with such a LIST, and leaves its other scopes alone. Returns the tenant to which
 * all of LIST is confined, or the empty slice.
 */
struct slice halt_set_read(struct halt_set *set, struct slice list);
void halt_set_free(struct halt_set *set);
