/* The approvals in memory, by age, id and owner. Only approval_store.c changes them. */
#pragma once

#include "base/deadline.h"
#include "keeper/approvals/approval_store.h"

#define APPROVALS_TAG 0x61707673

struct approvals {
    uint32_t tag;
    struct keeper *keeper;
    TAILQ_HEAD(approval_list, approval) all;
    struct table by_id;
    struct table by_owner;          /* each value is a list that is not empty */
    struct approval *next_to_sweep; /* NULL stands for the first */
    json_t *unstored;               /* its keys are the ids whose rows are out of date */
    size_t commits;                 /* under way */
    struct deadline sweep;
};

/* The approvals are read when first needed, which most of vaultctl's commands never do. */
struct approvals *approvals_of(struct keeper *keeper);
/* Takes RECORD. */
struct approval *approvals_insert(struct approvals *approvals, json_t *record);
/* Gives ANSWER to the approval's waiters, and frees it. Its stored record stays. */
void approvals_forget(struct approvals *approvals, struct approval *approval, enum reason answer);

bool approval_has_expired(const struct approval *approval);
/* REASON_NONE if its session is live, or it needs none. */
enum reason approval_standing(const struct keeper *keeper, const struct approval *approval);
