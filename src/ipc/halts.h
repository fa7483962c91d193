/* What a halt covers. The keeper and the gateway judge by the same list. */
#pragma once

#include "base/buf.h"

struct halt_subject {
    struct slice owner;      /* of the session */
    struct slice credential; /* empty if none is used */
    struct slice holder;     /* whose credential that is */
};

/*
 * An empty part stands for any. With a TENANT, only its own sessions are covered, whoever holds the
 * credential.
 */
void halt_list_add(struct buf *halts, struct slice tenant, struct slice owner,
                   struct slice credential);
bool halt_list_covers(struct slice halts, struct halt_subject subject);
