/* What the console makes of a browser's request. No I/O. */
#pragma once

#include "base/address.h"
#include "http/h1.h"
#include "ipc/messages.h"

struct site_file {
    const char *name, *text;
};

/* The files of page/, and then one with no name. The build makes the definition. */
extern const struct site_file site_files[];

/* Either appends the whole reply to OUT, or returns true with a CALL that points into REQUEST. */
MUST_USE bool site_serve(const struct message *request, const struct address *own, struct buf *out,
                         struct ipc_api_call *call);

void site_write_json(struct buf *out, unsigned status, struct slice json);
/* CODE and MESSAGE are our own words. */
void site_write_error(struct buf *out, unsigned status, const char *code, const char *message);
