#include "client/client_tls.h"

#include "base/clock.h"
#include "base/file.h"
#include "ca/ca.h"
#include "http/message.h"
#include "net/tls.h"
#include "vault/oauth/token.h"

#include <errno.h>
#include <netdb.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define TOKEN_VARIABLE "VAULTPROXY_CONTROL_TOKEN"
#define LARGEST_TOKEN_FILE 1024
#define DIAL_PATIENCE_MS (10 * SECOND_MS)
#define REPLY_PATIENCE_MS MINUTE_MS
#define BLOCK_SIZE 16384

static bool read_url(const char *url, struct endpoint *at, struct error *error)
{
    bool plain = false;
    struct slice authority;
    struct slice path;
    return (url_split(slice_of(url), &plain, &authority, &path) && !plain &&
            (path.len == 0 || slice_is(path, "/")) && endpoint_parse(authority, false, at)) ||
           FAIL(error, "the control URL must be https://HOST:PORT, with nothing else in it");
}

/* The file's name is not quoted: it may be the token itself, given by mistake. */
static bool read_token(const char *file, struct buf *token, struct error *error)
{
    *token = (struct buf){.secret = true, .limit = LARGEST_TOKEN_FILE};
    if (file == NULL)
        buf_add(token, slice_of(getenv(TOKEN_VARIABLE)));
    else if (!file_read(file, token, error))
        return FAIL(error, "cannot read the file that --control-token-file names: it must exist, "
                           "and hold only the token");
    token_trim(token);
    if (buf_len(token) > 0 &&
        !token_check_text("the control token", buf_slice(token), UINT64_MAX, error))
        return false;
    return http_is_token(buf_slice(token)) ||
           FAIL(error, "a control URL needs a token from `vaultctl token create`: give "
                       "--control-token-file, or set " TOKEN_VARIABLE);
}

bool control_target_read(struct control_target *target, const char *url, const char *ca_file,
                         const char *token_file, struct error *error)
{
    target->url_name = "the control URL";
    target->ca_name = "--control-ca";
    target->reply_patience = REPLY_PATIENCE_MS;
    return read_url(url, &target->at, error) && read_token(token_file, &target->token, error) &&
           (ca_file != NULL ? file_read(ca_file, &target->trust, error)
                            : ca_bundle_for_upstream(NULL, &target->trust, error));
}

void control_target_free(struct control_target *target)
{
    buf_free(&target->trust);
    buf_free(&target->token);
}

static void set_patience(int fd, int64_t ms)
{
    struct timeval patience = clock_timeval(ms);
    (void)setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

/* Returns the socket, or -1 with the reason in WHY. */
static int dial(const struct endpoint *at, const char **why)
{
    char port[8];
    struct addrinfo *found = NULL;
    text_format(port, sizeof port, "%u", at->port);
    int status =
        getaddrinfo(at->host.name, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0) {
        *why = gai_strerror(status);
        return -1;
    }
    int fd = -1;
    for (const struct addrinfo *each = found; each != NULL && fd < 0; each = each->ai_next) {
        fd = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0)
            set_patience(fd, DIAL_PATIENCE_MS);
        if (fd >= 0 && connect(fd, each->ai_addr, each->ai_addrlen) == 0)
            break;
        *why = strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

/* A refusal may come before the request has been taken whole, so a failed write is ignored. */
static void converse(SSL *ssl, struct slice request, struct buf *reply)
{
    size_t count = 0;
    (void)SSL_write_ex(ssl, request.ptr, request.len, &count);
    for (char *room; (room = buf_reserve(reply, BLOCK_SIZE)) != NULL &&
                     SSL_read_ex(ssl, room, BLOCK_SIZE, &count) == 1;)
        buf_commit(reply, count);
}

bool control_target_exchange(const struct control_target *target, struct slice request,
                             struct buf *reply, struct error *error)
{
    char name[ENDPOINT_TEXT_SIZE];
    const char *why = "it has no address";
    endpoint_format(&target->at, name);
    (void)signal(SIGPIPE, SIG_IGN);
    int fd = dial(&target->at, &why);
    if (fd < 0)
        return FAIL(error, "cannot reach %s: %s; check %s", name, why, target->url_name);
    SSL_CTX *context = tls_client_context(buf_slice(&target->trust));
    SSL *ssl = tls_connect(context, target->at.host.name, target->at.host.is_address, false);
    ENSURE(ssl != NULL && SSL_set_fd(ssl, fd) == 1);
    bool ok =
        SSL_do_handshake(ssl) == 1 || FAIL(error, "no verified TLS with %s: %s; check %s and %s",
                                           name, tls_error(ssl), target->url_name, target->ca_name);
    set_patience(fd, target->reply_patience);
    struct sockaddr_storage peer = {0};
    if (ok && target->reached != NULL &&
        getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0)
        *target->reached = address_from_socket((struct sockaddr *)&peer);
    if (ok)
        converse(ssl, request, reply);
    SSL_free(ssl);
    SSL_CTX_free(context);
    close(fd);
    return ok;
}
