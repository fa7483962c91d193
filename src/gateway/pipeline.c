#include "gateway/pipeline.h"

#include "gateway/exchange/record.h"
#include "gateway/stages/stages.h"

extern const struct inspector git_inspector, graphql_inspector, mcp_inspector;

typedef enum step stage_function(struct exchange *exchange);

/* The order of everything that happens to a request. record_finish follows, however it ends. */
static stage_function *const stages[] = {
    stage_attach_pod,          /* give a pod its session, in return for its token */
    stage_identify,            /* find the session */
    stage_await_log_credit,    /* keep a session's lines from outrunning the keeper */
    stage_load_session,        /* check that it is live; get its scope and credentials */
    stage_accept_login,        /* a SOCKS login ends here; its CONNECT starts at the top */
    stage_canonicalise,        /* settle on one spelling of where the request goes */
    stage_tunnel,              /* most CONNECTs end here; requests inside start at the top */
    stage_postgres_greet,      /* hear what a database's client wants; a cancel ends here */
    stage_check_log_share,     /* on a low disk, stop the heaviest writers */
    stage_recall_location,     /* see whether a reply has sent the session to this URL */
    stage_blank_path,          /* empty a credential's place in the path */
    stage_judge,               /* apply global policy, then the session's rules */
    stage_restore_path,        /* unless the rule will fill that place */
    stage_ssh_agent,           /* list SSH keys, or log a login and sign it */
    stage_self_service,        /* answer for vaultproxy.invalid */
    stage_passthrough,         /* match an unread tunnel's TLS hello to its host */
    stage_find_model_call,     /* see whether the rule counts this request's tokens */
    stage_ask_for_usage,       /* under a budget, have a chat's stream state its usage */
    stage_blank_body,          /* empty the credential's place in the body */
    stage_redact,              /* mask secrets in the body, if the rule says so */
    stage_inspect,             /* judge git refs, GraphQL operations and MCP tools */
    stage_check_credential,    /* require it present, fresh and bound to this host */
    stage_postgres_judge,      /* require the credential's user, and a listed database */
    stage_check_signature,     /* for AWS, check that it can be signed again */
    stage_check_names,         /* refuse a reserved query key or field, rather than drop it */
    stage_spend_unless_asking, /* charge the budgets */
    stage_scan,                /* scan the head now, and the body as it is pulled */
    stage_hold_start,          /* nothing is sent until the body's start is clean */
    stage_hold_placed_body,    /* all of it, if the secret goes there */
    stage_hash_payload,        /* for AWS, if the request declares no hash */
    stage_approve,             /* wait for a person, if anything asks for one */
    stage_inspect_approved,    /* check what may have changed while a person decided */
    stage_spend,               /* charge the budgets for a request that waited */
    stage_record_start,        /* log first whatever can change something */
    stage_connect,             /* reuse, or resolve, check the address and dial */
    stage_blank_again,         /* for a second try, take the secret out of the body */
    stage_use_approval,        /* use the approval up, once and durably */
    stage_inject,              /* write the head afresh, with the credential */
    stage_start_meter,         /* count a model call's tokens from here on */
    stage_postgres_login,      /* log in to a database for the sandbox */
    stage_await_reply,         /* upload until the reply has a head */
    stage_renew_token,         /* on a 401, renew and perhaps go back to connect */
    stage_take_labels,         /* bind every worker before the sandbox reads anything */
    stage_afford_reply,        /* charge the budgets for the reply */
    stage_open_reply,          /* choose the body's filter */
    stage_mask_members,        /* mask the JSON members that the rule names */
    stage_read_lfs_batch,      /* note the URLs in a Git LFS batch */
    stage_inspect_reply,       /* an inspector may filter the body further */
    stage_send_reply_head,     /* mask the head and send it */
    stage_open_tunnel,         /* tell a TCP client that it is connected */
    stage_relay,               /* move the bodies both ways */
};

static enum step run(struct exchange *exchange)
{
    const struct leg *client_leg = exchange->client_leg;
    if (exchange->reason != REASON_NONE)
        return STEP_DONE;
    if (client_leg->fault != REASON_NONE && !exchange->abandoned.is_reading)
        return exchange->down.whole
                   ? STEP_DONE
                   : exchange_refuse(exchange, client_leg->fault, client_leg->fault_text);
    /* Check on every run, since a worker that was frozen sees its sockets before its timers. */
    if (replica_lease_is_over(exchange->worker))
        return exchange_refuse(exchange, REASON_STORE_UNAVAILABLE, NULL);
    enum step confirmed = exchange_confirm_credential(exchange);
    if (confirmed != STEP_NEXT)
        return confirmed;
    if (exchange->abandoned.is_reading)
        return exchange_read_abandoned(exchange);
    for (;;) {
        ENSURE(exchange->stage < COUNT_OF(stages));
        enum step step = stages[exchange->stage](exchange);
        if (step == STEP_WAIT || step == STEP_DONE)
            return step;
        if (step == STEP_NEXT)
            exchange->stage++;
        while (step == STEP_REDIAL && stages[exchange->stage] != stage_connect)
            exchange->stage--;
    }
}

const struct pipeline gateway_pipeline = {
    .run = run,
    .inspectors = {&git_inspector, &graphql_inspector, &mcp_inspector},
};
