#include "sandbox/attach/attach.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/file.h"
#include "net/tls.h"
#include "os/confine.h"
#include "os/socket.h"
#include "policy/rules/reason.h"
#include "sandbox/attach/pod_files.h"
#include "sandbox/attach/pod_relay.h"
#include "vault/oauth/token.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#define LARGEST_TOKEN_FILE 8192
#define LARGEST_PAGE ((size_t)4 << 20)
/* A workload that keeps connecting causes at most one call in this time. */
#define LEAST_PAUSE_MS 200
#define FIRST_RETRY_MS 500
#define LAST_RETRY_MS (10 * SECOND_MS)
#define CALL_PATIENCE_MS (10 * SECOND_MS)

struct attachment {
    struct attach_plan *plan;
    int channel;
    struct pod_state state;
    int64_t pause, retry; /* until the next call, and what that will be after a failure */
    struct error news;    /* the last that was logged */
};

static void tell(struct attachment *attachment, const struct error *news)
{
    if (strcmp(news->text, attachment->news.text) != 0)
        diag_log("%s", news->text);
    attachment->news = *news;
}

static void set_refusal(struct pod_state *state, enum reason reason, const char *message)
{
    const struct reason_info *info = reason_info(reason);
    struct buf body = {0};
    json_t *object = json_pack("{ss so}", "error", info->code, "message", json_label(message));
    json_write(&body, object, 0);
    state->has_session = false;
    /* A client that tunnels shows no body, but often the status line. */
    text_format(state->text, sizeof state->text,
                "HTTP/1.1 %u %s\r\nContent-Type: application/json\r\nConnection: close\r\n"
                "Proxy-Status: vaultproxy; error=%s; details=\"%s\"\r\n\r\n%s\n",
                info->status, info->code, info->proxy_status, info->code, buf_text(&body));
    json_decref(object);
    buf_free(&body);
}

static void set_login(struct pod_state *state, const char *session, const char *token)
{
    struct buf pair = {.secret = true};
    struct buf encoded = {.secret = true};
    buf_printf(&pair, "%.64s:%.128s", session, token);
    base64_encode(&encoded, buf_slice(&pair));
    state->has_session = true;
    text_format(state->text, sizeof state->text, "Proxy-Authorization: Basic %s\r\n",
                buf_text(&encoded));
    buf_free(&encoded);
    buf_free(&pair);
}

/* The kubelet replaces the file as the token ages, so it is read for each call. */
static bool write_request(const struct attach_plan *plan, struct buf *out, struct error *error)
{
    struct buf token = {.secret = true, .limit = LARGEST_TOKEN_FILE};
    bool ok = file_read(plan->token_file, &token, error);
    token_trim(&token);
    ok = ok && (text_is_word(buf_slice(&token), "-_.") ||
                FAIL(error, "%s does not hold a service account's token", plan->token_file));
    buf_printf(out,
               "GET http://" SELF_SERVICE_HOST "/pod HTTP/1.1\r\nHost: " SELF_SERVICE_HOST "\r\n"
               "Connection: close\r\nProxy-Authorization: Bearer %s\r\n",
               buf_text(&token));
    if (plan->profile != NULL)
        buf_printf(out, "Vaultproxy-Profile: %s\r\n", plan->profile);
    buf_add_text(out, "\r\n");
    buf_free(&token);
    return ok;
}

/* Returns the body of the gateway's answer, which is a page or a refusal, or NULL. */
static json_t *call(const struct attach_plan *plan, struct error *error)
{
    struct buf request = {.secret = true};
    struct buf reply = {.secret = true, .limit = LARGEST_PAGE};
    json_t *body = NULL;
    if (write_request(plan, &request, error) &&
        control_target_exchange(&plan->gateway, buf_slice(&request), &reply, error)) {
        struct slice text = buf_slice(&reply);
        body = json_read(slice_skip(text, slice_search(text, SLICE("\r\n\r\n"))), error);
        error_format(error, "no answer came from a gateway: check that --gateway names its proxy "
                            "port");
    }
    buf_free(&request);
    buf_free(&reply);
    return body;
}

static bool take_page(struct attachment *attachment, const json_t *page, struct error *news)
{
    const char *session = json_text(page, "session");
    const char *pod = json_text(page, "pod");
    const char *profile = json_text(page, "profile");
    if (json_get_integer(page, "version") != 1 || pod == NULL ||
        json_text(page, "ca_certificate") == NULL ||
        (session != NULL && (profile == NULL || json_text(page, "token") == NULL)))
        return FAIL(news, "the gateway's answer is of another version: use the gateway's image");
    if (!pod_files_write(attachment->plan->trust_directory, page, news))
        return false;
    if (session != NULL) {
        set_login(&attachment->state, session, json_text(page, "token"));
        error_format(news, "pod %s has session %s, with profile '%s'", pod, session, profile);
    } else {
        set_refusal(&attachment->state, REASON_POD_WAITING,
                    reason_info(REASON_POD_WAITING)->message);
        error_format(news, "pod %s waits to be given a session", pod);
    }
    int64_t renew_in = json_get_integer(page, "renew_in");
    attachment->pause = renew_in > 0 && renew_in < HOUR_MS ? renew_in : MINUTE_MS;
    attachment->retry = FIRST_RETRY_MS;
    return true;
}

/* Only a refusal takes the session from the relay. Otherwise it serves until its lease ends. */
static void take_failure(struct attachment *attachment, bool is_refusal, const char *message)
{
    if (is_refusal || !attachment->state.has_session)
        set_refusal(&attachment->state, is_refusal ? REASON_POD_REFUSED : REASON_POD_UNVERIFIED,
                    message);
    /* Pods that failed together should not all come back together. */
    attachment->pause = attachment->retry / 2 + randombytes_uniform((uint32_t)attachment->retry);
    if (attachment->retry < LAST_RETRY_MS / 2)
        attachment->retry *= 2;
}

static void renew(struct attachment *attachment)
{
    struct error news;
    json_t *body = call(attachment->plan, &news);
    const char *code = json_text(body, "error");
    if (code != NULL)
        error_format(&news, "%.40s: %.600s", code,
                     json_text(body, "message") != NULL ? json_text(body, "message") : "");
    if (body == NULL || code != NULL || !take_page(attachment, body, &news)) {
        char message[700];
        text_format(message, sizeof message, "%s", news.text);
        take_failure(attachment, slice_is(slice_of(code), reason_info(REASON_POD_REFUSED)->code),
                     message);
    }
    tell(attachment, &news);
    json_decref(body);
}

/* Returns false if the relay has gone. */
static bool await_next_call(struct attachment *attachment)
{
    char byte = 0;
    struct pollfd relay = {attachment->channel, POLLIN, 0};
    int64_t rest = attachment->pause - LEAST_PAUSE_MS;
    (void)poll(NULL, 0, LEAST_PAUSE_MS);
    attachment->state.was_asked_for = poll(&relay, 1, rest > 0 ? (int)rest : 0) > 0;
    return !attachment->state.was_asked_for || recv(attachment->channel, &byte, 1, 0) > 0;
}

static void on_stop(int number)
{
    (void)number;
    _exit(EXIT_SUCCESS);
}

static void close_listeners(const struct attach_plan *plan, size_t count)
{
    for (size_t i = 0; i < count; i++)
        close(plan->ports[i].listener);
}

static bool open_listeners(struct attach_plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->port_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        address_format_with_port(&plan->ports[i].listen, text);
        plan->ports[i].listener = socket_listen_tcp(&plan->ports[i].listen);
        if (plan->ports[i].listener < 0) {
            error_format(error, "cannot listen on %s: %s", text, strerror(errno));
            close_listeners(plan, i);
            return false;
        }
    }
    return true;
}

/* Returns the channel to the relay, or -1. */
static int start_relay(struct attach_plan *plan, struct error *error)
{
    int pair[2];
    if (!open_listeners(plan, error))
        return -1;
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0 ? fork() : -1;
    if (child < 0) {
        error_format(error, "cannot start the relay: %s", strerror(errno));
        close_listeners(plan, plan->port_count);
        return -1;
    }
    if (child == 0) {
        close(pair[0]);
        pod_relay_run(plan->ports, plan->port_count, pair[1], &plan->gateway.at.host,
                      buf_slice(&plan->gateway.trust));
    }
    close(pair[1]);
    close_listeners(plan, plan->port_count);
    return pair[0];
}

void attach_run(struct attach_plan *plan, struct error *error)
{
    static struct attachment attachment = {.retry = FIRST_RETRY_MS};
    struct pod_state *state = &attachment.state;
    ENSURE(signal(SIGTERM, on_stop) != SIG_ERR && signal(SIGINT, on_stop) != SIG_ERR &&
           signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    tls_init();
    if (!confine_process(error) || !file_make_directory(plan->trust_directory, 0755, error))
        return;
    attachment.plan = plan;
    attachment.channel = start_relay(plan, error);
    plan->gateway.reached = &state->gateway;
    plan->gateway.reply_patience = CALL_PATIENCE_MS;
    if (attachment.channel < 0)
        return;
    do
        renew(&attachment);
    while (send(attachment.channel, state, sizeof *state, 0) == sizeof *state &&
           await_next_call(&attachment));
    error_format(error, "the relay has ended");
}

bool attach_probe(const struct attach_plan *plan, struct error *error)
{
    if (!pod_files_exist(plan->trust_directory))
        return FAIL(error,
                    "the gateway has not accepted this pod yet; the container's log says why");
    struct sockaddr_storage storage;
    socklen_t length = address_to_socket(&plan->ports[0].listen, &storage);
    int fd = socket(plan->ports[0].listen.family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ok = (fd >= 0 && connect(fd, (struct sockaddr *)&storage, length) == 0) ||
              FAIL(error, "cannot reach the relay: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return ok;
}
