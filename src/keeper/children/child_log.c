#include "keeper/children/child_log.h"

#include "base/clock.h"

#include <event2/event.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define LOG_TAG 0x676c6f67
#define LONGEST_LINE 4096
#define BLOCK_SIZE 16384
#define JSON_FRAME_SIZE 100
/* This is the most that an unprivileged process can make a pipe hold. */
#define LARGEST_PIPE ((size_t)1 << 20)
/* This is many times the size of a sanitizer's report. */
#define BYTES_A_MINUTE ((size_t)256 << 10)

struct child_log {
    uint32_t tag;
    FILE *out;
    int ends[2];
    struct event *readable;
    char line[LONGEST_LINE + 1];
    size_t length;
    int64_t minute_ends_at;
    size_t spent;
};

static void end_line(struct child_log *log)
{
    if (clock_steady() >= log->minute_ends_at) {
        log->minute_ends_at = clock_steady() + MINUTE_MS;
        log->spent = 0;
    }
    if (log->spent <= BYTES_A_MINUTE) {
        log->spent += log->length + 1;
        log->line[log->length] = '\0';
        if (log->spent > BYTES_A_MINUTE)
            diag_log("the gateway says too much: its messages are dropped for up to a minute");
        else if (diag_relay_as_json(log->line))
            log->spent += JSON_FRAME_SIZE;
        else
            (void)fprintf(log->out, "%s\n", log->line);
    }
    log->length = 0;
}

/* Bytes above ASCII are replaced too, since some terminals take them as controls. */
static void take_byte(struct child_log *log, char byte)
{
    if (byte == '\n' || log->length == LONGEST_LINE)
        end_line(log);
    if (byte == '\t' || (byte >= ' ' && byte <= '~'))
        log->line[log->length++] = byte;
    else if (byte != '\n')
        log->line[log->length++] = '?';
}

static bool relay_block(struct child_log *log)
{
    char block[BLOCK_SIZE];
    ssize_t count = read(log->ends[0], block, sizeof block);
    for (ssize_t i = 0; i < count; i++)
        take_byte(log, block[i]);
    return count > 0;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    (void)relay_block(tag_check(argument, LOG_TAG));
}

struct child_log *child_log_new(struct event_base *base, FILE *out)
{
    struct child_log *log = must_alloc(sizeof *log);
    log->tag = LOG_TAG;
    log->out = out;
    ENSURE(pipe2(log->ends, O_CLOEXEC) == 0 && evutil_make_socket_nonblocking(log->ends[0]) == 0);
    if (base != NULL)
        child_log_watch(log, base);
    return log;
}

void child_log_watch(struct child_log *log, struct event_base *base)
{
    log->readable = event_new(base, log->ends[0], EV_READ | EV_PERSIST, on_readable, log);
    ENSURE(log->readable != NULL && event_add(log->readable, NULL) == 0);
}

void child_log_free(struct child_log *log)
{
    if (log == NULL)
        return;
    if (log->readable != NULL)
        event_free(log->readable);
    close(log->ends[0]);
    close(log->ends[1]);
    log->tag = 0;
    free(log);
}

int child_log_fd(const struct child_log *log)
{
    return log->ends[1];
}

void child_log_flush(struct child_log *log)
{
    size_t blocks = 0;
    while (blocks < LARGEST_PIPE / BLOCK_SIZE && relay_block(log))
        blocks++;
    if (log->length > 0)
        end_line(log);
}
