/* What mcp.c and mcp_reply.c share. */
#pragma once

#include "gateway/exchange/exchange.h"
#include "gateway/session/session.h"
#include "policy/rules/mcp.h"
#include "protocol/mcp/judge.h"
#include "protocol/mcp/message.h"

struct mcp_exchange {
    const struct mcp_rule *lineage[SCOPE_LONGEST_LINEAGE];
    struct mcp_rules rules;
    struct buf server;                     /* whose pins apply */
    struct buf ids;                        /* of the requests, for a refusal */
    struct buf called;                     /* an IPC list of the tools that the request calls */
    struct buf subject, operations, names; /* for the exchange's `inspected` */
    enum call_state pins_checked, pins_checked_again; /* before and after an approval */
    bool may_list; /* tools in the reply are the server's own word, and can be pinned */
    struct mcp_aliases aliases;          /* none unless the request waited for approval */
    char declared_hash[SIGV4_HASH_SIZE]; /* what X-Amz-Content-SHA256 must say; "" if it has none */

    struct keeper_call keeper_call; /* about the tools in a message of the reply */
    struct buf pins;                /* the keeper's answer to that */
    bool has_pins;
};

extern const struct inspector mcp_inspector;

static inline struct mcp_exchange *mcp_of(const struct exchange *exchange)
{
    return exchange_inspector_state(exchange, &mcp_inspector);
}

/* Makes a question of TYPE about TOOLS, an IPC list, at the exchange's server. */
static inline struct ipc_message mcp_question(const struct exchange *exchange, enum ipc_type type,
                                              struct slice tools)
{
    return (struct ipc_message){
        .type = type,
        .tools = {slice_of(exchange->session->id), buf_slice(&mcp_of(exchange)->server), tools}};
}

enum step mcp_inspect_reply(struct exchange *exchange, void *state);
