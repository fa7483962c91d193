#include "keeper/children/frontend.h"

#include "keeper/children/service.h"
#include "os/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#define FRONTEND_TAG 0x616e6e78

struct frontend {
    uint32_t tag;
    LIST_ENTRY(frontend) link;
    const struct frontend_kind *kind;
    void *context;
    char name[32];
    struct service_kind service_kind;
    struct child_service *service;
    int listener; /* -1 while it is off */
    struct address wanted, bound;
    bool waive_seccomp;
};

static LIST_HEAD(, frontend) frontends;

static struct service_plan plan(void *context)
{
    struct frontend *frontend = tag_check(context, FRONTEND_TAG);
    return (struct service_plan){.waive_seccomp = frontend->waive_seccomp,
                                 .channel_count = 1,
                                 .files = &frontend->listener,
                                 .file_count = 1};
}

static void on_start(void *context)
{
    struct frontend *frontend = tag_check(context, FRONTEND_TAG);
    if (frontend->kind->on_start != NULL)
        frontend->kind->on_start(frontend->context);
}

static bool on_message(void *context, size_t channel, const struct ipc_message *message)
{
    (void)channel;
    struct frontend *frontend = tag_check(context, FRONTEND_TAG);
    frontend->kind->on_call(frontend->context, message);
    return true;
}

void frontend_turn_off(struct frontend *frontend)
{
    service_stop(frontend->service);
    if (frontend->listener >= 0)
        close(frontend->listener);
    frontend->listener = -1;
}

static bool listens_at(const struct frontend *frontend, const struct address *wanted)
{
    if (frontend->listener < 0)
        return wanted->family == 0;
    return address_same_host(wanted, &frontend->wanted) &&
           (wanted->port == frontend->wanted.port || wanted->port == frontend->bound.port);
}

bool frontend_move_prepare(const struct frontend *frontend, const struct address *wanted,
                           struct frontend_move *move, struct error *error)
{
    *move = (struct frontend_move){!listens_at(frontend, wanted), -1, *wanted, *wanted};
    if (!move->is_change || wanted->family == 0)
        return true;
    char text[ADDRESS_TEXT_SIZE];
    address_format_with_port(wanted, text);
    move->listener = frontend->kind->takes_both_families ? socket_listen_both(&move->bound)
                                                         : socket_listen_tcp(&move->bound);
    return move->listener >= 0 ||
           FAIL(error, "the %s cannot listen on %s: %s; change `%s`", frontend->kind->word, text,
                strerror(errno), frontend->kind->setting);
}

void frontend_move_finish(struct frontend *frontend, const struct frontend_move *move,
                          bool waive_seccomp)
{
    if (!move->is_change)
        return;
    frontend_turn_off(frontend);
    frontend->listener = move->listener;
    frontend->wanted = move->wanted;
    frontend->bound = move->bound;
    frontend->waive_seccomp = waive_seccomp;
    if (frontend->listener >= 0)
        service_start(frontend->service);
}

void frontend_move_abandon(const struct frontend_move *move)
{
    if (move->is_change && move->listener >= 0)
        close(move->listener);
}

struct frontend *frontend_new(struct event_base *base, const struct frontend_kind *kind,
                              void *context)
{
    struct frontend *frontend = must_alloc(sizeof *frontend);
    *frontend = (struct frontend){
        .tag = FRONTEND_TAG,
        .kind = kind,
        .context = context,
        .listener = -1,
        .service_kind = {.word = kind->word,
                         .name = frontend->name,
                         .may_send = kind->may_send,
                         .largest_message = kind->largest_message,
                         .plan = plan,
                         .on_start = on_start,
                         .on_message = on_message},
    };
    text_format(frontend->name, sizeof frontend->name, "the %s", kind->word);
    frontend->service = service_new(base, &frontend->service_kind, frontend);
    LIST_INSERT_HEAD(&frontends, frontend, link);
    return frontend;
}

void frontend_free(struct frontend *frontend)
{
    if (frontend == NULL)
        return;
    frontend_turn_off(frontend);
    service_free(frontend->service);
    LIST_REMOVE(frontend, link);
    frontend->tag = 0;
    free(frontend);
}

const struct address *frontend_address(const struct frontend *frontend)
{
    return frontend->listener >= 0 ? &frontend->bound : NULL;
}

void frontends_visit_addresses(void (*visit)(void *context, const struct address *address),
                               void *context)
{
    for (struct frontend *each = LIST_FIRST(&frontends); each != NULL;
         each = LIST_NEXT(each, link)) {
        if (each->listener >= 0)
            visit(context, &each->bound);
    }
}

uint64_t frontend_incarnation(const struct frontend *frontend)
{
    return service_incarnation(frontend->service);
}

size_t frontend_backlog(const struct frontend *frontend)
{
    const struct channel *channel = service_channel(frontend->service, 0);
    return channel != NULL ? channel_backlog(channel) : 0;
}

void frontend_send(struct frontend *frontend, const struct ipc_message *message)
{
    struct channel *channel = service_channel(frontend->service, 0);
    if (channel != NULL)
        channel_send_now(channel, message);
}
