/* Which lines of the log a search wants. */
#pragma once

#include "audit/search/lines.h"

#define AUDIT_MOST_TERMS 32

enum audit_member {
    AUDIT_SESSION,
    AUDIT_OWNER,
    AUDIT_HOST,
    AUDIT_DECISION,
    AUDIT_EVENT,
    AUDIT_TAGS,
    AUDIT_MEMBER_COUNT,
    AUDIT_ANYWHERE = AUDIT_MEMBER_COUNT,
};

struct audit_term {
    enum audit_member member;
    char *text; /* as a line writes it, without the quotes; NULL for any value of a tag */
    char *tag;  /* the key, for AUDIT_TAGS */
    bool is_suffix;
};

/* A line must meet every term. The zero value takes all lines. */
struct audit_filter {
    struct audit_term terms[AUDIT_MOST_TERMS];
    size_t count;
    char since[CLOCK_TEXT_SIZE], until[CLOCK_TEXT_SIZE]; /* `until` itself is outside */
};

/*
 * NAME is session, owner, host, decision, event, tag, q, since or until. The error starts with it.
 * vaultctl(1) says what each takes.
 */
MUST_USE bool audit_filter_add(struct audit_filter *filter, struct slice name, struct slice value,
                               struct error *error);
void audit_filter_free(struct audit_filter *filter);

static inline bool audit_filter_is_empty(const struct audit_filter *filter)
{
    return filter->count == 0 && filter->since[0] == '\0' && filter->until[0] == '\0';
}

/* Signatures say nothing to a person, so text shows them only if FILTER names their event. */
bool audit_filter_hides_in_text(const struct audit_filter *filter, struct slice line);

enum audit_match {
    AUDIT_MATCH_NO,
    AUDIT_MATCH_YES,     /* and the line is valid JSON */
    AUDIT_MATCH_DAMAGED, /* it might have matched */
};

/* Parses only a line that holds the text of every term, and builds no tree. */
enum audit_match audit_filter_match(const struct audit_filter *filter,
                                    const struct audit_entry *entry);
