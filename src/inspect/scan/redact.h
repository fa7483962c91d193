/*
 * Masks, in a body that is held whole, the watched values and the well-known tokens that a scan
 * would find. The body keeps its length, and JSON stays JSON. As in a scan, only a whole value is
 * acted on. The caller scans the result, since not all that can be found can be masked.
 */
#pragma once

#include "inspect/scan/scan.h"

/* What has been masked. The zero value is nothing; free `names` afterwards. */
struct redactions {
    uint64_t count;
    struct buf names; /* the first few, as KIND:NAME, each once and followed by a NUL */
};

enum redact_syntax {
    REDACT_TEXT,
    REDACT_JSON, /* taken for text unless it starts as an object or an array */
    REDACT_MIME,
};

struct redactor;

/* OPTIONS are as for scan_new. Returns NULL when memory has run out. */
struct redactor *redactor_new(const struct scan_options *options, enum redact_syntax syntax);
void redactor_free(struct redactor *redactor);

/*
 * Does a bounded step on BODY, which is the same in every call, and adds to REDACTIONS. Call it
 * until redactor_is_done. Fails when memory has run out.
 */
MUST_USE bool redactor_step(struct redactor *redactor, struct buf *body,
                            struct redactions *redactions);
bool redactor_is_done(const struct redactor *redactor, const struct buf *body);

/*
 * Whether SCAN, whose body is open, can be spared BODY: the redactor has searched it for all that
 * SCAN seeks, in every reading that SCAN has, and found nothing. BODY must not have changed since.
 */
bool redactor_has_cleared(const struct redactor *redactor, const struct buf *body,
                          const struct scan *scan);
