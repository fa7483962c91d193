/* Recognises the proxy's diagnostics, which a container's log has among the audit lines. */
#pragma once

#include "base/slice.h"

/* Whether TEXT is a JSON diagnostic and nothing else. A verifier passes over only these. */
bool audit_is_diagnostic(struct slice text);
/* Whether OBJECT names itself a diagnostic, whatever a collector has added to it. */
bool audit_claims_diagnostic(struct slice object);
/* Whether a line with this START, which may have a collector's prefix, is a plain diagnostic. */
bool audit_is_plain_diagnostic(struct slice start);
