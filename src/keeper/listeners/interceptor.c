#include "keeper/listeners/interceptor.h"

#include "keeper/children/service.h"
#include "os/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define INTERCEPTOR_TAG 0x69637074
#define MOST_SOCKETS (3 * DECLARATION_MOST_ADDRESSES)
#define LARGEST_BACKLOG ((size_t)256 << 20)
#define PORT_ATTEMPTS 16

struct interceptor {
    uint32_t tag;
    struct transparency wanted;
    bool waive_seccomp;
    int fds[MOST_SOCKETS];
    struct address bound[MOST_SOCKETS];
    char kinds[MOST_SOCKETS + 1]; /* of enum intercept_socket */
    size_t count;
    struct buf plan; /* the latest IPC_INTERCEPT_PLAN, encoded, for each new process */
    struct child_service *service;
};

static struct service_plan plan_process(void *context)
{
    struct interceptor *self = tag_check(context, INTERCEPTOR_TAG);
    struct service_plan plan = {"", self->waive_seccomp, 1, self->fds, self->count};
    _Static_assert(sizeof self->kinds <= sizeof plan.argument, "each socket needs a letter");
    memcpy(plan.argument, self->kinds, sizeof self->kinds);
    return plan;
}

static void send_plan(void *context)
{
    struct interceptor *self = tag_check(context, INTERCEPTOR_TAG);
    struct channel *channel = service_channel(self->service, 0);
    struct ipc_message message;
    ENSURE(ipc_decode(buf_slice(&self->plan), &message));
    if (channel == NULL)
        service_start(self->service);
    else if (channel_backlog(channel) > LARGEST_BACKLOG)
        service_kill(self->service, "it does not read its channel");
    else
        channel_send(channel, &message);
}

/* Sets errno if it fails. */
static bool add_socket(struct interceptor *self, enum intercept_socket kind, struct address address)
{
    int fd = kind == INTERCEPT_DNS_UDP ? socket_bind_udp(&address) : socket_listen_tcp(&address);
    if (fd < 0)
        return false;
    self->fds[self->count] = fd;
    self->bound[self->count] = address;
    self->kinds[self->count++] = (char)kind;
    return true;
}

static bool add_connect(struct interceptor *self, struct address address)
{
    return add_socket(self, INTERCEPT_CONNECT, address);
}

/* The port that the kernel picks for TCP may be taken for UDP. */
static bool add_dns(struct interceptor *self, struct address address)
{
    for (int i = 0; i < PORT_ATTEMPTS && add_socket(self, INTERCEPT_DNS_TCP, address); i++) {
        if (add_socket(self, INTERCEPT_DNS_UDP, self->bound[self->count - 1]))
            return true;
        int cause = errno;
        close(self->fds[--self->count]);
        self->kinds[self->count] = '\0';
        errno = cause;
    }
    return false;
}

/* One policy serves pods with and without IPv6. */
static bool add_all(struct interceptor *self, const char *setting, const struct address_set *list,
                    bool (*add)(struct interceptor *, struct address), struct error *error)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct address *address = &list->items[i];
        char text[ADDRESS_TEXT_SIZE];
        bool added = add(self, *address);
        int cause = errno;
        address_format_with_port(added ? &self->bound[self->count - 1] : address, text);
        if (added)
            diag_log("transparent %s on %s", setting, text);
        else if (address->family == AF_INET6 && (cause == EAFNOSUPPORT || cause == EADDRNOTAVAIL))
            diag_log("warning: there is no IPv6 here, so %s is left out of transparent mode", text);
        else
            return FAIL(error, "cannot listen on %s: %s; change `transparent.%s` in the policy",
                        text, strerror(cause), setting);
    }
    return true;
}

struct interceptor *interceptor_open(struct event_base *base, const struct transparency *wanted,
                                     bool waive_seccomp, struct error *error)
{
    static const struct service_kind kind = {.word = "intercept",
                                             .name = "the process for transparent mode",
                                             .linger_ms = INTERCEPT_LINGER_MS,
                                             .plan = plan_process,
                                             .on_start = send_plan};
    struct interceptor *self = must_alloc(sizeof *self);
    *self = (struct interceptor){
        .tag = INTERCEPTOR_TAG,
        .wanted = *wanted,
        .waive_seccomp = waive_seccomp,
        .plan.limit = LARGEST_BACKLOG,
        .service = service_new(base, &kind, self),
    };
    if (add_all(self, "dns", &wanted->dns, add_dns, error) &&
        add_all(self, "connect", &wanted->connect, add_connect, error))
        return self;
    interceptor_close(self);
    return NULL;
}

void interceptor_close(struct interceptor *interceptor)
{
    if (interceptor == NULL)
        return;
    for (size_t i = 0; i < interceptor->count; i++)
        close(interceptor->fds[i]);
    service_free(interceptor->service);
    buf_free(&interceptor->plan);
    interceptor->tag = 0;
    free(interceptor);
}

static bool connects_over(const struct interceptor *self, sa_family_t family)
{
    for (size_t i = 0; i < self->count; i++) {
        if (self->kinds[i] == INTERCEPT_CONNECT && self->bound[i].family == family)
            return true;
    }
    return false;
}

void interceptor_configure(struct interceptor *interceptor, const struct config *config,
                           struct slice profile, const struct address *proxy)
{
    if (interceptor == NULL)
        return;
    const struct address_set *stand_ins = &interceptor->wanted.stand_ins;
    struct buf list = {0};
    char text[ADDRESS_TEXT_SIZE];
    char listener[ADDRESS_TEXT_SIZE] = "";
    if (proxy != NULL)
        address_format_with_port(proxy, listener);
    for (size_t i = 0; i < stand_ins->count; i++) {
        address_format(&stand_ins->items[i], text);
        if (connects_over(interceptor, stand_ins->items[i].family))
            ipc_list_add(&list, slice_of(text));
    }
    const struct ipc_message message = {
        .type = IPC_INTERCEPT_PLAN,
        .intercept_plan = {config->gateway_text, profile, slice_of(listener), buf_slice(&list)}};
    buf_free(&interceptor->plan);
    ipc_encode(&interceptor->plan, &message);
    ENSURE(!list.failed && !interceptor->plan.failed);
    buf_free(&list);
    send_plan(interceptor);
}

static bool lists_equal(const struct address_set *a, const struct address_set *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal =
            address_same_host(&a->items[i], &b->items[i]) && a->items[i].port == b->items[i].port;
    return equal;
}

bool interceptor_matches(const struct interceptor *interceptor, const struct transparency *wanted)
{
    if (interceptor == NULL)
        return wanted->connect.count == 0;
    return lists_equal(&interceptor->wanted.dns, &wanted->dns) &&
           lists_equal(&interceptor->wanted.connect, &wanted->connect) &&
           lists_equal(&interceptor->wanted.stand_ins, &wanted->stand_ins);
}

void interceptor_visit_addresses(const struct interceptor *interceptor,
                                 void (*visit)(void *context, const struct address *address),
                                 void *context)
{
    for (size_t i = 0; interceptor != NULL && i < interceptor->count; i++) {
        if (interceptor->kinds[i] != INTERCEPT_DNS_UDP)
            visit(context, &interceptor->bound[i]);
    }
}
