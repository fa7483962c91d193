/* Reads what a caller sent into its call, in the form that the call's route takes. */
#pragma once

#include "keeper/api/call.h"

/* ITEM is the name or id in the path. If it cannot be one, it becomes NAME_OF_NOTHING. */
void call_read_item(struct call *call, struct slice item);
/* Reads QUERY, and then REQUEST's body and idempotency key. */
MUST_USE bool call_read_input(struct call *call, struct slice query,
                              const struct api_request *request, struct error *error);
