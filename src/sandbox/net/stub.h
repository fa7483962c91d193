/* The DNS stub's answers. It has no I/O, so it cannot forward a question. */
#pragma once

#include "sandbox/net/names.h"

/* No answer is longer, so none is truncated and no client needs TCP. */
#define STUB_LARGEST_MESSAGE 512

struct stub {
    const struct names *names;       /* NULL: none is allowed */
    const struct address *stand_ins; /* at most one of a family */
    size_t stand_in_count;
};

/*
 * Appends the answer to QUERY, or nothing if it is no query. An allowed name has the stand-ins as
 * its addresses, or its own if it has a TCP rule, and no other record. No other name exists, but
 * for those of the sandbox's own loopback.
 */
void stub_answer(const struct stub *stub, struct slice query, struct buf *out);

/* The name that has ADDRESS as its own stand-in, or NULL. */
const struct tcp_host *stub_find_name(const struct stub *stub, const struct address *address);
/* The host that a client means by DIALLED, if a TCP rule names it with that port; or NULL. */
const struct tcp_host *stub_find_tcp_host(const struct stub *stub, const struct address *dialled);
