#include "sandbox/ssh/agent_socket.h"

#include "base/file.h"
#include "policy/rules/reason.h"
#include "policy/rules/tcp_rule.h"
#include "protocol/ssh/agent.h"
#include "protocol/ssh/wire.h"
#include "sandbox/host/host.h"

#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#define LARGEST_ANSWER ((size_t)256 << 10)

static bool receive(int fd, size_t count, struct buf *out)
{
    char *room = buf_reserve(out, count);
    if (room == NULL || (count > 0 && recv(fd, room, count, MSG_WAITALL) != (ssize_t)count))
        return false;
    buf_commit(out, count);
    return true;
}

/* Fills MESSAGE, which must be empty, with the next one and its length. */
static bool receive_message(int client, struct buf *message)
{
    uint64_t length = 0;
    if (!receive(client, SSH_WIDTH, message))
        return false;
    struct slice head = buf_slice(message);
    return slice_take_number(&head, SSH_WIDTH, &length) && receive(client, length, message);
}

/* Fills REPLY with the body of the proxy's answer, unless that is a refusal. */
static bool post(uint16_t port, struct slice binds, struct slice message, struct buf *reply)
{
    const struct sockaddr_in proxy = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct buf request = {0};
    struct error ignored;
    buf_printf(&request,
               "POST http://" SELF_SERVICE_HOST SELF_SERVICE_SSH_AGENT " HTTP/1.1\r\n"
               "Host: " SELF_SERVICE_HOST "\r\nContent-Type: application/octet-stream\r\n"
               "Content-Length: %zu\r\nConnection: close\r\n\r\n",
               binds.len + message.len);
    buf_add(&request, binds);
    buf_add(&request, message);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    bool ok = fd >= 0 && connect(fd, (const struct sockaddr *)&proxy, sizeof proxy) == 0 &&
              file_write_fd(fd, buf_slice(&request)) &&
              file_read_fd(fd, "the proxy's answer", reply, &ignored);
    close_if_open(fd);
    buf_free(&request);
    size_t end = slice_search(buf_slice(reply), SLICE("\r\n\r\n")) + 4;
    if (!ok || !slice_starts(buf_slice(reply), "HTTP/1.1 200 ") || end >= buf_len(reply))
        return false;
    buf_drop(reply, end);
    return true;
}

static void reply_briefly(struct buf *reply, uint8_t type)
{
    buf_free(reply);
    ssh_add(reply, slice_make(&type, 1));
}

/* The proxy checks the bindings when they come with a later message. */
static void serve(int client, uint16_t port)
{
    struct buf binds = {.limit = SSH_AGENT_LARGEST_REQUEST};
    struct buf message = {.limit = SSH_AGENT_LARGEST_REQUEST};
    struct buf reply = {.limit = LARGEST_ANSWER};
    for (bool goes_on = true; goes_on && receive_message(client, &message);) {
        if (ssh_agent_is_bind(slice_skip(buf_slice(&message), SSH_WIDTH))) {
            buf_add(&binds, buf_slice(&message));
            reply_briefly(&reply, SSH_AGENT_SUCCESS);
        } else if (!post(port, buf_slice(&binds), buf_slice(&message), &reply)) {
            reply_briefly(&reply, SSH_AGENT_FAILURE);
        }
        goes_on = !binds.failed && file_write_fd(client, buf_slice(&reply));
        buf_free(&message);
        buf_free(&reply);
    }
    buf_free(&binds);
    buf_free(&message);
}

static _Noreturn void accept_clients(int listener, uint16_t port)
{
    sigset_t all;
    sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    (void)signal(SIGCHLD, SIG_IGN);
    /* Whoever reads the command's output must not wait for this process to close it. */
    if (dup2(listener, STDIN_FILENO) < 0 || close_range(STDOUT_FILENO, ~0U, 0) != 0)
        _exit(EXIT_FAILURE);
    for (;;) {
        int client = accept(STDIN_FILENO, NULL, NULL);
        if (client < 0 && errno != ECONNABORTED && errno != EINTR)
            _exit(EXIT_FAILURE);
        if (client >= 0 && fork() == 0) {
            serve(client, port);
            _exit(EXIT_SUCCESS);
        }
        close_if_open(client);
    }
}

bool agent_socket_start(uint16_t proxy_port, struct error *error)
{
    const struct sockaddr_un address = {AF_UNIX, AGENT_SOCKET};
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool listens = listener >= 0 &&
                   bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
                   listen(listener, SOMAXCONN) == 0;
    pid_t child = listens ? fork() : -1;
    if (child == 0)
        accept_clients(listener, proxy_port);
    bool ok = child > 0 || FAIL(error, "cannot open the SSH agent's socket: %s", strerror(errno));
    close_if_open(listener);
    return ok;
}
