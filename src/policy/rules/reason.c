#include "policy/rules/reason.h"

#define DENIED "http_request_denied"
#define MALFORMED "http_request_error"
#define OURS "proxy_internal_error"
#define SETUP "proxy_configuration_error"
#define SEE_SCOPE " GET http://" SELF_SERVICE_HOST "/ lists this session's rules."

static const struct reason_info reasons[REASON_COUNT] = {
    [REASON_INTERNAL_ERROR] = {"internal_error", 503, false, OURS,
                               "The proxy failed. Its operator can find the cause in its log."},
    [REASON_NONE] = {"", 200, false, "", ""},

    [REASON_SESSION_REQUIRED] = {"session_required", 407, true, DENIED,
                                 "The request names no session. Use the proxy URL that `vaultctl "
                                 "session create` prints, with its user name and password."},
    [REASON_SESSION_INVALID] = {"session_invalid", 407, true, DENIED,
                                "No live session has this id and token. Ask for a new session."},
    [REASON_SESSION_EXPIRED] = {"session_expired", 407, true, DENIED,
                                "The session has expired. Ask for a new one."},
    [REASON_SESSION_REVOKED] = {"session_revoked", 407, true, DENIED,
                                "The session was revoked. Ask for a new one."},
    [REASON_WRONG_SOURCE] = {"wrong_source", 407, true, DENIED,
                             "The session is bound to other addresses than this one."},
    [REASON_POD_REFUSED] = {"pod_refused", 403, true, DENIED,
                            "The gateway gives this pod no session."},
    [REASON_POD_UNVERIFIED] = {"pod_unverified", 503, false, OURS,
                               "The gateway could not check this pod's identity. Try again."},
    [REASON_POD_WAITING] = {"pod_waiting", 403, true, DENIED,
                            "This pod has not been given a session yet. Its orchestrator gives it "
                            "one with `vaultctl session create --pod`."},

    [REASON_BAD_REQUEST] = {"bad_request", 400, true, MALFORMED,
                            "The request is not well-formed HTTP."},
    [REASON_BAD_HOST] = {"bad_host", 400, true, MALFORMED,
                         "The host is not an ASCII name, a dotted quad or a bracketed IPv6 "
                         "address with a valid port."},
    [REASON_BAD_PATH] = {"bad_path", 400, true, MALFORMED,
                         "The path has a .. segment, hides a dot segment or is badly escaped. "
                         "Send it resolved, with %25 for a percent sign."},
    [REASON_AMBIGUOUS_PATH] = {"ambiguous_path", 403, true, DENIED,
                               "The origin could read this path as one that another rule governs. "
                               "Send it in its plain spelling."},
    [REASON_HOST_MISMATCH] = {"host_mismatch", 403, true, DENIED,
                              "The CONNECT target, the TLS server name and the request's host "
                              "must be the same. Open a tunnel for each host."},
    [REASON_HEAD_TOO_LARGE] = {"head_too_large", 431, true, MALFORMED,
                               "The request's head passes limits.head_size or limits.head_fields."},
    [REASON_TARGET_TOO_LONG] = {"target_too_long", 414, true, MALFORMED,
                                "The request's target passes limits.target_size."},
    [REASON_BODY_TOO_LARGE] = {"body_too_large", 413, true, MALFORMED,
                               "The proxy must hold this body whole to check or sign it, and it "
                               "passes limits.held_body."},
    [REASON_CANNOT_SIGN] = {"cannot_sign", 400, true, MALFORMED,
                            "The request cannot be signed again with the real AWS keys."},
    [REASON_CLIENT_TIMEOUT] = {"client_timeout", 408, true, MALFORMED,
                               "The request did not arrive in time."},
    [REASON_CLIENT_TLS_FAILED] =
        {"client_tls_failed", 400, true, MALFORMED,
         "The client's TLS handshake failed. It must trust the proxy's CA."},
    [REASON_CLIENT_CLOSED] = {"client_closed", 400, false, MALFORMED,
                              "The client left before the exchange was over."},

    [REASON_GLOBAL_DENY] = {"global_deny", 403, true, DENIED,
                            "Global policy forbids this request for every session."},
    [REASON_GLOBAL_NOT_ALLOWED] =
        {"global_not_allowed", 403, true, DENIED,
         "The request is outside global.allow, which binds every "
         "session, or outside what its tenant may do. Only the operator can widen it."},
    [REASON_HOST_NOT_ALLOWED] = {"host_not_allowed", 403, true, DENIED,
                                 "No rule of this session allows this destination. Ask the "
                                 "operator for a rule and a new session." SEE_SCOPE},
    [REASON_METHOD_NOT_ALLOWED] = {"method_not_allowed", 403, true, DENIED,
                                   "No rule of this session allows this method here. Ask the "
                                   "operator for a rule and a new session." SEE_SCOPE},
    [REASON_PATH_NOT_ALLOWED] = {"path_not_allowed", 403, true, DENIED,
                                 "No rule of this session allows this path on this host. Ask the "
                                 "operator for a rule and a new session." SEE_SCOPE},
    [REASON_RULE_DENY] = {"rule_deny", 403, true, DENIED,
                          "A rule of this session forbids this request." SEE_SCOPE},
    [REASON_QUIET_DENY] = {"quiet_deny", 403, true, DENIED,
                           "A rule of this session refuses this request as one that the work does "
                           "not need. Go on without it." SEE_SCOPE},
    [REASON_WEBSOCKET_NOT_ALLOWED] =
        {"websocket_not_allowed", 403, true, DENIED,
         "The rule for this request does not say `websocket: true`." SEE_SCOPE},
    [REASON_FLOW_NOT_ALLOWED] = {"flow_not_allowed", 403, true, DENIED,
                                 "This session has read labelled data, which may not go to this "
                                 "destination. Only a new session starts without the label."},
    [REASON_BODY_NOT_ALLOWED] =
        {"body_not_allowed", 403, true, DENIED,
         "The rule for this request allows no body, or only a smaller one."},
    [REASON_CONTENT_TYPE_NOT_ALLOWED] =
        {"content_type_not_allowed", 403, true, DENIED,
         "The rule for this request does not allow a body of this Content-Type."},
    [REASON_QUERY_NOT_ALLOWED] =
        {"query_not_allowed", 403, true, DENIED,
         "The query has a key that the rule for this request does not list. Send it without."},
    [REASON_RESERVED_NAME] = {"reserved_name", 403, true, DENIED,
                              "A query key or a header field could choose another account, path "
                              "or host. Send it without, or ask the operator for the rule's pass."},
    [REASON_URL_NOT_ALLOWED] = {"url_not_allowed", 403, true, DENIED,
                                "The URL is longer than the rule for this request allows."},
    [REASON_CONDITION_NOT_MET] = {"condition_not_met", 403, true, DENIED,
                                  "The rule for this destination wants another value in the query, "
                                  "a header field or the JSON body."},
    [REASON_VALUE_NOT_ALLOWED] = {"value_not_allowed", 403, true, DENIED,
                                  "The rule for this request forbids a value in its query, a "
                                  "header field or its JSON body. Send it without."},
    [REASON_AMBIGUOUS_REQUEST] =
        {"ambiguous_request", 403, true, DENIED,
         "A rule tests a value that the origin could read in more than one way. Send it once, in "
         "its plain spelling, and a body as application/json with no repeated key."},
    [REASON_GIT_NOT_ALLOWED] = {"git_not_allowed", 403, true, DENIED,
                                "This session may not do this with git." SEE_SCOPE},
    [REASON_GIT_UNREADABLE] = {"git_unreadable", 403, true, DENIED,
                               "The rule for this request takes only git's smart HTTP protocol."},
    [REASON_GRAPHQL_NOT_ALLOWED] = {"graphql_not_allowed", 403, true, DENIED,
                                    "This session may not run this GraphQL operation." SEE_SCOPE},
    [REASON_GRAPHQL_UNREADABLE] = {"graphql_unreadable", 403, true, DENIED,
                                   "The proxy cannot tell which GraphQL operation would run."},
    [REASON_POSTGRES_NOT_ALLOWED] = {"postgres_not_allowed", 403, true, DENIED,
                                     "The rule does not allow this user, database or start-up "
                                     "parameter."},
    [REASON_SECRET_IN_REQUEST] = {"secret_in_request", 403, true, DENIED,
                                  "The request holds a credential or a guarded value that may not "
                                  "go to this destination. Send it without."},
    [REASON_PATTERN_IN_REQUEST] =
        {"pattern_in_request", 403, true, DENIED,
         "The request holds what looks like a token or a private key. Send it without, or ask the "
         "operator for `patterns: log` on this rule."},
    [REASON_UNREADABLE_REQUEST] = {"unreadable_request", 400, true, MALFORMED,
                                   "The request's body is in a coding or a form that the proxy "
                                   "cannot read, so it cannot be checked. Send it uncompressed."},
    [REASON_APPROVAL_PENDING] = {"approval_pending", 403, true, DENIED,
                                 "A person must approve this request, and has not yet. Nothing was "
                                 "sent. Send exactly the same request again to go on waiting."},
    [REASON_APPROVAL_DENIED] =
        {"approval_denied", 403, true, DENIED,
         "Approval for this request was refused. Nothing was sent. Do not try again."},
    [REASON_APPROVAL_USED] = {"approval_used", 403, true, DENIED,
                              "The same request was approved and has been sent once already, or "
                              "may have been. Check whether it took effect."},
    [REASON_APPROVAL_VOID] = {"approval_void", 403, true, DENIED,
                              "The approval for this request expired or was withdrawn. Nothing was "
                              "sent. Send the request again to ask anew."},
    [REASON_MCP_NOT_ALLOWED] = {"mcp_not_allowed", 403, true, DENIED,
                                "The session's policy does not allow this MCP request. Use what "
                                "the server lists, or ask the operator."},
    [REASON_MCP_UNREADABLE] =
        {"mcp_unreadable", 403, true, DENIED,
         "This is not an MCP request with one clear meaning, so it was not sent."},
    [REASON_MCP_TOOL_NOT_PINNED] =
        {"mcp_tool_not_pinned", 403, true, DENIED,
         "The server has never listed this tool through the proxy. Call tools/list first."},
    [REASON_MCP_TOOL_CHANGED] = {"mcp_tool_changed", 403, true, DENIED,
                                 "The server has changed this tool's definition. It cannot be used "
                                 "until the operator accepts that with `vaultctl mcp`."},
    [REASON_MCP_BAD_REPLY] = {"mcp_bad_reply", 502, false, "http_protocol_error",
                              "The MCP server's reply is ambiguous, compressed or too large to be "
                              "checked. The request may have taken effect."},
    [REASON_TOKEN_ENDPOINT] = {"token_endpoint", 403, true, DENIED,
                               "This is where a credential in the vault gets its tokens. Only a "
                               "rule that names its host and path exactly allows it."},
    [REASON_ADDRESS_NOT_ALLOWED] = {"address_not_allowed", 403, true, "destination_ip_prohibited",
                                    "The host's address is not public, or is the proxy's own. The "
                                    "operator can permit a private one in upstream.private."},
    [REASON_CREDENTIAL_NOT_ALLOWED] = {"credential_not_allowed", 403, true, DENIED,
                                       "The rule's credential is not bound to this destination. "
                                       "The operator can store it again with another --host."},

    [REASON_TOO_MANY_CONNECTIONS] = {"too_many_connections", 429, true, "connection_limit_reached",
                                     "Too many connections are open. Close some and try again."},
    [REASON_TOO_MANY_HOSTS] = {"too_many_hosts", 429, true, DENIED,
                               "This session asks for new hosts too quickly. Try again shortly."},
    [REASON_TOO_MANY_FRAMES] = {"too_many_frames", 429, true, DENIED,
                                "The HTTP/2 connection sent a flood of resets, pings or other "
                                "frames that carry no request."},

    [REASON_BUDGET_EXCEEDED] = {"budget_exceeded", 429, true, DENIED,
                                "A budget has too little left for this request. Waiting helps only "
                                "if the answer has Retry-After."},
    [REASON_RATE_LIMITED] = {"rate_limited", 429, true, DENIED,
                             "Requests are coming faster than a budget's rate allows. Wait as long "
                             "as Retry-After says."},
    [REASON_TOO_MANY_DENIALS] = {"too_many_denials", 429, true, DENIED,
                                 "Too many of this session's requests were refused after they had "
                                 "been started. Try again shortly."},
    [REASON_LOG_SHARE_SPENT] = {"log_share_spent", 429, true, DENIED,
                                "The audit log's disk is low, and this session has used its share "
                                "of what is left. Try again when the operator has made room."},
    [REASON_TOO_MANY_APPROVALS] =
        {"too_many_approvals", 429, true, DENIED,
         "As many of this session's requests as approvals.pending allows are waiting for a person, "
         "or its tenant's quota is full. Try again when one has been decided."},
    [REASON_TOO_MUCH_HELD] = {"too_much_held", 429, true, DENIED,
                              "The bodies and decoders that the proxy holds pass "
                              "limits.held_session, limits.decoder_memory or limits.held_total. "
                              "Try again when other requests have finished."},
    [REASON_CREDENTIAL_MISSING] = {"credential_missing", 403, true, SETUP,
                                   "The rule's credential is not in the vault for this session's "
                                   "owner."},
    [REASON_CREDENTIAL_DAMAGED] = {"credential_damaged", 403, true, SETUP,
                                   "The rule's credential does not open. The operator can store "
                                   "it again with `vaultctl put`."},
    [REASON_CREDENTIAL_NEEDS_LOGIN] = {"credential_needs_login", 403, true, SETUP,
                                       "The rule's credential needs login: its provider no longer "
                                       "accepts it. The operator can run `vaultctl login` again."},
    [REASON_CREDENTIAL_UNAVAILABLE] = {"credential_unavailable", 503, true, OURS,
                                       "The rule's credential has no valid token, and its source "
                                       "is not giving one. Try again shortly."},
    [REASON_STORE_UNAVAILABLE] =
        {"store_unavailable", 503, true, OURS,
         "A label or a budget cannot be stored, or this replica has lost its database. Try again "
         "when the operator has mended the store."},
    [REASON_AUDIT_UNAVAILABLE] = {"audit_unavailable", 503, true, OURS,
                                  "The audit log cannot be written, so nothing is sent. Try again "
                                  "when the operator has mended it."},
    [REASON_OVERLOADED] = {"overloaded", 503, false, OURS,
                           "The proxy is short of memory or descriptors. Try again shortly."},
    [REASON_HALTED] = {"halted", 503, true, DENIED,
                       "The operator has halted this session or its credential. Do not try again "
                       "until the operator has run `vaultctl resume`."},
    [REASON_PROXY_DIED] = {"proxy_died", 503, false, OURS,
                           "The proxy died while this request was under way. Check at the origin "
                           "whether it took effect."},
    [REASON_SHUTTING_DOWN] = {"shutting_down", 503, false, OURS,
                              "The proxy is stopping. Try again when it is back."},

    [REASON_PARENT_FAILED] = {"parent_proxy_failed", 502, false, "destination_unavailable",
                              "The parent proxy could not be reached, or refused the request."},
    [REASON_DNS_FAILED] = {"dns_failed", 502, false, "dns_error",
                           "The host's name did not resolve."},
    [REASON_UPSTREAM_UNREACHABLE] = {"upstream_unreachable", 502, false, "destination_unavailable",
                                     "No address of the host accepted a connection."},
    [REASON_UPSTREAM_TLS_FAILED] = {"upstream_tls_failed", 502, false, "tls_protocol_error",
                                    "TLS to the origin failed, and nothing was sent. The operator "
                                    "can trust a private CA with upstream.ca_file."},
    [REASON_CLIENT_CERT_NEEDED] = {"client_cert_needed", 502, false, "tls_alert_received",
                                   "The origin needs a valid client certificate. The operator can "
                                   "store one with vaultctl put."},
    [REASON_POSTGRES_LOGIN_FAILED] = {"postgres_login_failed", 502, false, "connection_refused",
                                      "The proxy could not log in to the database. The operator "
                                      "can check the credential and the server's log."},
    [REASON_UPSTREAM_CLOSED] = {"upstream_closed", 502, false, "connection_terminated",
                                "The origin closed the connection before its reply was whole. The "
                                "request may have taken effect."},
    [REASON_UPSTREAM_TIMEOUT] = {"upstream_timeout", 504, false, "connection_timeout",
                                 "The origin did not answer in time."},
    [REASON_BAD_RESPONSE] = {"bad_response", 502, false, "http_protocol_error",
                             "The origin's reply is not well-formed HTTP, or passes a limit."},
    [REASON_UNREADABLE_CODING] = {"unreadable_coding", 502, false, "http_response_content_coding",
                                  "The reply is in a coding that the proxy cannot read, so it "
                                  "cannot be checked for secrets."},
    [REASON_DECOMPRESSION_LIMIT] = {"decompression_limit", 502, false, "http_response_body_size",
                                    "The reply expands beyond limits.decompression_ratio."},
    [REASON_SECRET_IN_RESPONSE] = {"secret_in_response", 502, false, "http_response_content_coding",
                                   "The reply holds a credential where it cannot be masked."},
};

const struct reason_info *reason_info(enum reason reason)
{
    ENSURE(reason < REASON_COUNT && reasons[reason].code != NULL);
    return &reasons[reason];
}
