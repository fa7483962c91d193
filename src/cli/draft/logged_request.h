/* A request as the audit log remembers it. A sandbox chose its method, host and path. */
#pragma once

#include "policy/judge/connection.h"

#include <jansson.h>

/* Its members point into the line that it was read from. Absent names are NULL. */
struct logged_request {
    const char *session, *profile, *credential;
    struct endpoint to;
    struct slice method, path;
    enum reason reason; /* REASON_NONE if it was allowed, however it ended */
    uint64_t bytes_up;
    bool websocket, asked, learned, unlisted;
};

/*
 * Reads the line of a `request` event. Fails if the log does not have the request as it was sent:
 * part of it is missing, masked or shortened, or it was a TLS tunnel.
 */
MUST_USE bool logged_request_read(struct logged_request *request, const json_t *line);

/* Whether it was a tcp:// or postgres:// connection, whose method is CONNECT and path empty. */
static inline bool logged_request_is_connection(const struct logged_request *request)
{
    return request->to.service != SERVICE_HTTP;
}

/* Whether the request was refused only because no rule matched it. */
bool logged_request_lacked_rule(const struct logged_request *request);

/* The verdict on the request with no query, no header fields, and an empty object for any body. */
struct verdict logged_request_judge(const struct logged_request *request,
                                    const struct config *config, const struct scope *scope,
                                    struct labels labels);

/* The scope's first rule for its host, method and path, whatever that rule's `match`; or NULL. */
const struct rule *logged_request_first_rule(const struct logged_request *request,
                                             const struct scope *scope);

/* Whether VERDICT refuses only because git names its service in the query, which the log lacks. */
bool logged_request_awaits_git_service(const struct logged_request *request,
                                       const struct scope *scope, const struct verdict *verdict);

/* Appends METHOD URL in printable ASCII, with \xNN for any other byte and for a backslash. */
void logged_request_describe(struct buf *out, const struct logged_request *request);

/* A line's member, or NULL unless it is a name such as sessions, profiles and credentials have. */
const char *line_name(const json_t *line, const char *member);
/* A line's member, or the empty slice unless it is text. */
struct slice line_text(const json_t *line, const char *member);

/* Whether a rule drafted for it must ask. An unlisted host asked only for want of a rule. */
static inline bool logged_request_should_ask(const struct logged_request *request)
{
    return request->asked && !request->unlisted;
}
