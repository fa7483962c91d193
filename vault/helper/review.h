/* Asks a Kubernetes API server whose token this is. */
#pragma once

#include "base/json.h"

/* Puts "authenticated", "audiences", "username", "pod_name" and "pod_uid" in RESULT. */
MUST_USE bool review_token(const json_t *job, json_t *result, struct error *error);
