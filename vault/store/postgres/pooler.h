/*
 * Finds out whether a connection has a server's session to itself. Behind a pooler in transaction
 * or statement mode it has not, so its settings and its LISTEN would be lost.
 */
#pragma once

#include "vault/store/postgres/connection.h"

#define POOLER_ASK_SESSION "SELECT pg_backend_pid();"

/*
 * Checks with two connections of its own, which take PLAN's loop, database and patience. DONE is
 * called once, from the loop, with NULL if they keep their sessions.
 */
void pooler_check(const struct connection_plan *plan, store_done *done, void *context);
