/* The groups in which the keeper has the vault file its records. keeper/indexers.c fills them. */
#pragma once

#include "vault/index.h"

/*
 * Sessions and approvals are in order of age. A session's `until` is when it ends or was revoked,
 * and an approval's never comes while it is pending. Credentials and guards are in order of name
 * and owner.
 */
#define GROUP_ALL "*"
/* An owner follows. */
#define GROUP_OWNER "o:"
/* A tenant follows. It has its owners' records, in GROUP_ALL's order, and its registrations. */
#define GROUP_TENANT "T:"
/* A client registration has this as its "tenant" if it is for all of them. */
#define EVERY_TENANT "*"

/* Sessions. A damaged one is only in GROUP_ALL and GROUP_DAMAGED, where it is first and live. */
#define GROUP_DAMAGED "d"
#define GROUP_BY_END "e"       /* in order of `until` */
#define GROUP_DESCENDANTS "a:" /* an ancestor's id follows */
#define GROUP_PROFILE "p:"     /* a digest follows */
#define GROUP_RECEIPT "r:"     /* the name of an idempotency record follows */
#define GROUP_USERS "u:"       /* a credential's name follows; it leaves out revoked sessions */

/* Credentials. */
#define GROUP_LOCAL "l:"   /* those that read a file or run a command; a tenant may follow */
#define GROUP_NAME "n:"    /* a name follows */
#define GROUP_CLIENT "c:"  /* a client registration's name follows */
#define GROUP_LENDERS "h:" /* a lending_key follows; those that are shared */
/* Those with a token endpoint. A position is the record's name, a tab, a mark, and the URL. */
#define GROUP_ENDPOINTS "t"
#define MARK_LENDING '0' /* plus the credential's enum lending */

/* Credentials, guards and client registrations. */
#define GROUP_APPLIED "m"   /* those that some manifest stored */
#define GROUP_MANIFEST "m:" /* a manifest's name follows */

/* All that takes up a tenant's room, and its tokens; see quota.h. A tenant follows. */
#define GROUP_QUOTA "q:"

/* Accounts. */
#define GROUP_SESSION "s:" /* the id of the session that holds them follows */

/* No position is as long as this, unless it holds a URL or its record's name is damaged. */
#define POSITION_SIZE 1024
