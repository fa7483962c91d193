/* A client's start-up packet: read once, judged, and written afresh for the server. */
#pragma once

#include "protocol/postgres/message.h"

/* These two limits are the server's own. It would cut a longer name short. */
#define PG_LARGEST_STARTUP 10000
#define PG_NAME_SIZE 64

/* The zero value is empty. */
struct pg_startup {
    unsigned minor; /* of the protocol's version, as the client asked for it */
    char user[PG_NAME_SIZE], database[PG_NAME_SIZE];
    struct buf settings;   /* name, NUL, value, NUL...; those from `options` too */
    struct buf extensions; /* name, NUL...; the protocol's options, which are all declined */
    uint32_t extension_count;
    uint64_t seen; /* a bit for each parameter that we know */
};

/* BODY starts with the version. Fails unless every parameter is one that may pass. */
MUST_USE bool pg_startup_read(struct pg_startup *startup, struct slice body, struct error *error);
void pg_startup_free(struct pg_startup *startup);

/* Writes the packet for the server, which is always of version 3.0. */
void pg_startup_write(const struct pg_startup *startup, struct buf *out);
/* Writes a NegotiateProtocolVersion, if the client asked for more than it gets. */
void pg_startup_negotiate(const struct pg_startup *startup, struct buf *out);
/* The size of the secret with which this client cancels a query. Version 3.2 changes no more. */
size_t pg_startup_secret_size(const struct pg_startup *startup);
