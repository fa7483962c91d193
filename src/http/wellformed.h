/* What a head must satisfy in any HTTP version. Each check gives NULL, or the fault in words. */
#pragma once

#include "http/message.h"

/* Adds a received field, turning Host and Content-Length into their members of HEAD. */
const char *head_accept_field(struct head *head, struct slice name, struct slice value);
/* The same, for a NAME known to be a token and a VALUE known to be a field value. */
const char *head_accept_checked_field(struct head *head, struct slice name, struct slice value);
/* Adds a received trailer, unless it is a field that has no meaning after the body. */
const char *head_accept_trailer(struct head *trailers, struct slice name, struct slice value);

/* Checks the method, authority and target of a request whose fields have all been accepted. */
const char *head_check_request(const struct head *head);

/* Whether a body can follow this status, in reply to this method. */
bool http_reply_has_body(struct slice method, unsigned status);
