/* The stages, by file. pipeline.c gives their order. A stage that waits is later run again. */
#pragma once

#include "gateway/exchange/hold.h"
#include "gateway/exchange/verdict.h"

/* admit.c */
enum step stage_identify(struct exchange *exchange);
enum step stage_await_log_credit(struct exchange *exchange);
enum step stage_check_log_share(struct exchange *exchange);
enum step stage_load_session(struct exchange *exchange);
enum step stage_accept_login(struct exchange *exchange);
enum step stage_canonicalise(struct exchange *exchange);

/* tunnel.c */
enum step stage_tunnel(struct exchange *exchange);
enum step stage_passthrough(struct exchange *exchange);
enum step stage_open_tunnel(struct exchange *exchange);
/* Answers the CONNECT with 200. From then on, the client's bytes are its leg's body. */
void exchange_accept_tunnel(struct exchange *exchange);
/* Waits for a certificate for the host, and lends it. */
enum step exchange_find_leaf(struct exchange *exchange, struct tls_identity **identity);

/* postgres.c */
enum step stage_postgres_login(struct exchange *exchange);
/* Refuses unless the credential of a postgres:// tunnel is still the one that was judged. */
enum step exchange_confirm_postgres(struct exchange *exchange);

/* postgres_client.c */
enum step stage_postgres_greet(struct exchange *exchange);
enum step stage_postgres_judge(struct exchange *exchange);

/* verdict.c */
enum step stage_judge(struct exchange *exchange);
enum step stage_take_labels(struct exchange *exchange);

/* self_service.c */
enum step stage_attach_pod(struct exchange *exchange);
enum step stage_self_service(struct exchange *exchange);
/* Counts one request to the proxy's own host against the session's rate. */
enum step exchange_admit_self_service(struct exchange *exchange);
/* Sends the body of PAGE as the whole reply. Fails when memory has run out. */
MUST_USE bool exchange_send_page(struct exchange *exchange, struct message *page, const char *type);

/* ssh_agent.c */
enum step stage_ssh_agent(struct exchange *exchange);
/* Cuts an open SSH connection whose rule's key has gone. It passes any other exchange. */
enum step exchange_confirm_ssh_key(struct exchange *exchange);

/* inspect.c */
enum step stage_inspect(struct exchange *exchange);
enum step stage_inspect_approved(struct exchange *exchange);
enum step stage_inspect_reply(struct exchange *exchange);

/* credential.c */
enum step stage_check_credential(struct exchange *exchange);
enum step stage_renew_token(struct exchange *exchange);
enum step stage_check_signature(struct exchange *exchange);
enum step stage_hash_payload(struct exchange *exchange);
/*
 * An SSH key, a client certificate or a database login authenticates a whole connection. This
 * refuses once that credential has been removed or no longer fits, so that no more bytes move.
 */
enum step exchange_confirm_credential(struct exchange *exchange);
/* Waits until the session is loaded, and `secrets` has all that its family could have sent. */
enum step exchange_load_secrets(struct exchange *exchange);
/* Returns the rule's credential, or NULL. The session must be loaded. */
const struct credential *exchange_credential(const struct exchange *exchange);
/* Signs HEAD if CREDENTIAL, which may be NULL, is an AWS one. */
enum reason exchange_sign(const struct exchange *exchange, const struct credential *credential,
                          struct head *head);

/* place.c */
enum step stage_blank_path(struct exchange *exchange);
enum step stage_restore_path(struct exchange *exchange);
enum step stage_blank_body(struct exchange *exchange);
enum step stage_hold_placed_body(struct exchange *exchange);
enum step stage_blank_again(struct exchange *exchange);
/* Puts the secret in the path of HEAD, which is about to be sent, and in the held body. */
enum reason exchange_fill_places(struct exchange *exchange, struct head *head);
/* These come before and after a WebSocket's message is judged. The session must be loaded. */
enum reason exchange_blank_message(struct exchange *exchange, struct buf *message, bool is_text);
enum reason exchange_fill_message(struct exchange *exchange, struct buf *message);

/* budget.c */
enum step stage_spend(struct exchange *exchange);
enum step stage_spend_unless_asking(struct exchange *exchange);
enum step stage_afford_reply(struct exchange *exchange);
/* Whether BODY_PIPE may pass on BYTES more. If not, it asks to pay, and the exchange is woken. */
MUST_USE bool exchange_afford(struct exchange *exchange, struct body_pipe *body_pipe,
                              uint64_t bytes);

/* usage.c */
enum step stage_find_model_call(struct exchange *exchange);
enum step stage_ask_for_usage(struct exchange *exchange);
enum step stage_start_meter(struct exchange *exchange);
/* Takes the place of the remaining stages once a model call's client has left. */
enum step exchange_read_abandoned(struct exchange *exchange);

/* redact.c */
enum step stage_redact(struct exchange *exchange);
/* Whether the rule, and the rule of each ancestor, says `secrets: redact`. */
bool exchange_redacts(const struct exchange *exchange);
/* Whether the request's body can be held and edited. */
bool body_can_be_changed(const struct head *request);
/* Call this after such an edit, so that the head and the verdict are those of the new body. */
enum step exchange_confirm_edit(struct exchange *exchange);
/* These two fill and empty `redaction.redactor`. The session must be loaded. */
enum reason exchange_open_redactor(struct exchange *exchange, enum redact_syntax syntax);
void exchange_close_redactor(struct exchange *exchange);

/* messages.c */
/* Whether this is a WebSocket whose client's messages are each treated as a body. */
bool exchange_holds_messages(const struct exchange *exchange);
/* Whether its messages are read whole, for that reason or because one will take a secret. */
bool exchange_reads_messages(const struct exchange *exchange);
/* The filter for those messages, or NULL when memory has run out. */
struct filter *messages_filter_new(struct exchange *exchange);
/* Closes such a WebSocket with the cause of its refusal. It leaves any other exchange alone. */
void messages_tell_refusal(struct exchange *exchange);

/* scan.c */
/* Fills in what OPTIONS lacks to scan this request. The session must be loaded. */
enum reason exchange_plan_scan(struct exchange *exchange, struct scan_options *options);
enum step stage_scan(struct exchange *exchange);
enum step stage_hold_start(struct exchange *exchange);

/* approve.c */
enum step stage_approve(struct exchange *exchange);
enum step stage_use_approval(struct exchange *exchange);

/* forward.c */
enum step stage_connect(struct exchange *exchange);
enum step stage_inject(struct exchange *exchange);

/* reply.c */
enum step stage_await_reply(struct exchange *exchange);
enum step stage_open_reply(struct exchange *exchange);
enum step stage_mask_members(struct exchange *exchange);
enum step stage_send_reply_head(struct exchange *exchange);
/* Makes HEAD, which is about to be signed and sent, ask for a range that can be masked. */
MUST_USE bool exchange_widen_range(struct exchange *exchange, struct head *head);
/* Drops and masks what the sandbox must not see. Fails when memory has run out. */
MUST_USE bool exchange_clean_reply(struct exchange *exchange, struct head *trailers);
/* Acts as reply_filter_open, but a gRPC reply is read message by message. */
MUST_USE enum filter_status filter_open_reply(struct filter **filter, struct secrets *secrets,
                                              const struct head *request, struct head *response,
                                              uint64_t ratio_limit);

/* relay.c */
enum step stage_relay(struct exchange *exchange);
/* Passes on as much of the request's body as the origin will take. */
enum reason exchange_upload(struct exchange *exchange);
/* Sends the request again, on a new connection. `retry.is_possible` must be set. */
enum step exchange_retry(struct exchange *exchange);

/* client_cert.c */
/* What the request's connection must present. The keyring must be loaded if the rule needs it. */
const struct client_cert *exchange_client_cert(const struct exchange *exchange);
/* Refuses the request unless that is what its connection did present. */
enum step exchange_confirm_client_cert(struct exchange *exchange);
/* Fails when memory has run out. */
MUST_USE bool exchange_hint_at_client_cert(const struct exchange *exchange, struct head *reply);

/* follow.c */
enum step stage_recall_location(struct exchange *exchange);
enum step stage_read_lfs_batch(struct exchange *exchange);
/* Remembers what the head of REPLY, already masked, lets the session ask for next. */
void exchange_note_locations(const struct exchange *exchange, const struct head *reply);
/* Whether a reply gave the request's URL. Its query is then the origin's words, and no leak. */
bool exchange_has_given_query(const struct exchange *exchange);
