/* One TokenReview. The helper makes the call, and the keeper checks the few words it returns. */
#pragma once

#include "keeper/outbound/helper.h"
#include "keeper/sessions/pod.h"

struct pod_identity {
    char pod[POD_SIZE]; /* NAMESPACE/SERVICE_ACCOUNT/UID */
    char name[256];
    int64_t reviewed_at; /* since the epoch */
};

/* As helper_start. TOKEN is ASCII. */
struct child *token_review_start(struct keeper *keeper, const char *token, helper_done *done,
                                 void *context, struct error *error);
/* Whether the helper's RESULT shows a pod's token for AUDIENCE. The pod may see the error. */
MUST_USE bool token_review_read(const json_t *result, const char *audience,
                                struct pod_identity *identity, struct error *error);
