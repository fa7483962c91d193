/* A client's connection to a control listener. It blocks, and obeys no proxy variable. */
#pragma once

#include "base/address.h"
#include "base/buf.h"
#include "http/endpoint.h"

struct control_target {
    struct endpoint at;
    struct buf trust; /* PEM */
    struct buf token;
    const char *url_name, *ca_name; /* what errors call the two settings */
    int64_t reply_patience;
    struct address *reached; /* unless NULL, it gets the address that proved its name */
};

/* TARGET starts as zero; free it either way. Without a CA_FILE, the system's roots are trusted. */
MUST_USE bool control_target_read(struct control_target *target, const char *url,
                                  const char *ca_file, const char *token_file, struct error *error);
void control_target_free(struct control_target *target);

/*
 * Sends REQUEST, and appends all that comes back to REPLY. It fails only if nothing was sent: then
 * the listener could not be reached, or did not prove its name.
 */
MUST_USE bool control_target_exchange(const struct control_target *target, struct slice request,
                                      struct buf *reply, struct error *error);
