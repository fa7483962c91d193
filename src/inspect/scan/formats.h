/*
 * The well-known formats. libhs finds only their literal prefixes, and the rest is checked in
 * tokens.c: expressions are thirty times slower to compile, and could not tell a placeholder.
 */
#pragma once

#include "inspect/scan/match.h"

/* No format's match is shorter. */
#define FORMAT_SHORTEST 20
/* How far past a token its check may look. */
#define FORMAT_LOOKAHEAD 32
/*
 * A prefix lies in a run of at least FORMAT_SHORTEST letters, digits and these signs. Only that of
 * a private key lies before its run, which is a line of the key.
 */
#define FORMAT_SIGNS "+/-_.~=%"
#define FORMAT_KEY_WORD "PRIVATE" /* how that prefix starts */
#define FORMAT_KEY_LINE 40
#define FORMAT_KEY_DISTANCE 384

struct format;
/* Whether the prefix that ends at AT in TEXT starts a token. */
typedef bool format_check(const struct format *format, struct slice text, size_t at);

struct format {
    const char *name;
    const char *prefixes; /* separated by '|' */
    format_check *confirm;
    const char *alphabet; /* of what follows the prefix */
    size_t length;        /* the shortest that it may be */
    const char *joints;   /* NULL, or what else may stand between its parts or pad it */
    size_t before;        /* how much of the token precedes the prefix */
    bool folded;          /* sought only in text that has lost its case */
};

extern const struct format formats[];
extern const size_t format_count;

/*
 * Gives SINK all of the confirmed token whose prefix ends at AT. Returns where it ends: a later
 * prefix of this format before that place is part of the same token.
 */
size_t format_report(const struct format *format, struct slice text, size_t at,
                     struct match_sink sink);
