#include "audit/search/tail.h"

#include "audit/line.h"
#include "audit/search/show.h"
#include "audit/signature.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOCK_SIZE 16384
#define POLL_INTERVAL_MS 200
/* Enough of a file's first line to hold its seq. */
#define HEAD_SIZE 64

struct tail {
    const struct audit_tail_options *options;
    FILE *out;
    int fd; /* -1 until there is a file */
    off_t offset;
    char head[HEAD_SIZE];
    struct buf pending;        /* an unfinished line */
    uint64_t matched, to_skip; /* lines that the filter took, and how many are not to be shown */
};

static bool fail(const struct tail *tail, struct error *error)
{
    return FAIL(error, "cannot read %s: %s", tail->options->path, strerror(errno));
}

/* Signatures say nothing to a person, so text neither shows nor counts them. */
static bool is_hidden_at(const struct tail *tail, off_t offset)
{
    char front[AUDIT_FRONT_SIZE];
    ssize_t count = tail->options->json ? 0 : pread(tail->fd, front, sizeof front, offset);
    return count > 0 && audit_text_is_proof(slice_make(front, (size_t)count));
}

/* Finds where the last `lines` whole lines start. */
static bool seek_last_lines(struct tail *tail)
{
    char block[BLOCK_SIZE];
    uint64_t newlines = 0;
    off_t end = lseek(tail->fd, 0, SEEK_END);
    while (end > 0) {
        size_t size = size_min((size_t)end, sizeof block);
        end -= (off_t)size;
        ssize_t count = pread(tail->fd, block, size, end);
        if (count < 0)
            return false;
        for (; count > 0; count--) {
            if (block[count - 1] == '\n' && (newlines == 0 || !is_hidden_at(tail, end + count)) &&
                newlines++ == tail->options->lines) {
                tail->offset = end + count;
                return true;
            }
        }
    }
    return end == 0;
}

static bool is_wanted(struct tail *tail, struct slice line)
{
    struct audit_entry entry;
    if (!tail->options->json && audit_filter_hides_in_text(tail->options->filter, line))
        return false;
    return tail->options->filter == NULL ||
           (audit_entry_read(line, &entry) == AUDIT_SORT_LINE &&
            audit_filter_match(tail->options->filter, &entry) == AUDIT_MATCH_YES &&
            ++tail->matched > tail->to_skip);
}

static void show(struct tail *tail, struct slice line)
{
    if (!is_wanted(tail, line))
        return;
    struct buf text = {0};
    if (tail->options->json)
        audit_show_json(&text, line);
    else
        audit_show_text(&text, line);
    (void)fputs(buf_text(&text), tail->out);
    buf_free(&text);
}

static void show_pending(struct tail *tail)
{
    struct slice lines = buf_slice(&tail->pending);
    struct slice unfinished = audit_cut_last(&lines);
    while (lines.len > 0)
        show(tail, slice_cut(&lines, '\n'));
    if (unfinished.len >= AUDIT_LONGEST_LINE) {
        show(tail, unfinished);
        unfinished.len = 0;
    }
    buf_drop(&tail->pending, buf_len(&tail->pending) - unfinished.len);
}

static bool show_new_lines(struct tail *tail)
{
    char block[BLOCK_SIZE];
    ssize_t count = 0;
    while (!ferror(tail->out) && (count = pread(tail->fd, block, sizeof block, tail->offset)) > 0) {
        buf_add(&tail->pending, slice_make(block, (size_t)count));
        tail->offset += count;
        show_pending(tail);
    }
    /* The writer may take an unfinished line back, so it is read afresh next time. */
    tail->offset -= (off_t)buf_len(&tail->pending);
    buf_free(&tail->pending);
    return count >= 0;
}

/* With a filter, one pass counts the lines that match, so that the next can skip the earlier. */
static bool show_last_lines(struct tail *tail)
{
    if (tail->options->filter == NULL)
        return seek_last_lines(tail) && show_new_lines(tail);
    tail->to_skip = UINT64_MAX;
    if (!show_new_lines(tail))
        return false;
    tail->to_skip = tail->matched > tail->options->lines ? tail->matched - tail->options->lines : 0;
    tail->matched = 0;
    tail->offset = 0;
    bool ok = show_new_lines(tail);
    tail->to_skip = 0;
    return ok;
}

/* A truncated file may have grown past our offset again, but then it starts differently. */
static bool was_truncated(struct tail *tail)
{
    char head[HEAD_SIZE] = {0};
    bool differs =
        pread(tail->fd, head, sizeof head, 0) < 0 || memcmp(head, tail->head, sizeof head) != 0;
    memcpy(tail->head, head, sizeof head);
    return differs || lseek(tail->fd, 0, SEEK_END) < tail->offset;
}

/* Once another file has lines, the writer has finished with ours. */
static bool was_replaced(const struct tail *tail)
{
    struct stat named;
    struct stat ours;
    if (stat(tail->options->path, &named) != 0 || !S_ISREG(named.st_mode) || named.st_size == 0)
        return false;
    return tail->fd < 0 || fstat(tail->fd, &ours) != 0 || named.st_dev != ours.st_dev ||
           named.st_ino != ours.st_ino;
}

static bool open_log(struct tail *tail)
{
    if (tail->fd >= 0)
        close(tail->fd);
    tail->offset = 0;
    tail->fd = open(tail->options->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (tail->fd < 0)
        return tail->options->follow && errno == ENOENT;
    (void)was_truncated(tail);
    return true;
}

/* Returns false if nobody reads the output any more. */
static bool wait_a_little(FILE *out)
{
    struct pollfd watch = {.fd = fileno(out)};
    return fflush(out) == 0 && !ferror(out) && poll(&watch, 1, POLL_INTERVAL_MS) <= 0;
}

static bool follow(struct tail *tail)
{
    while (wait_a_little(tail->out)) {
        bool replaced = was_replaced(tail);
        if (tail->fd >= 0 && was_truncated(tail))
            tail->offset = 0;
        if ((tail->fd >= 0 && !show_new_lines(tail)) || (replaced && !open_log(tail)))
            return false;
    }
    return true;
}

bool audit_tail(const struct audit_tail_options *options, FILE *out, struct error *error)
{
    struct tail tail = {.options = options, .out = out, .fd = -1};
    bool ok = (open_log(&tail) && (tail.fd < 0 || show_last_lines(&tail)) &&
               (!options->follow || follow(&tail))) ||
              fail(&tail, error);
    if (tail.fd >= 0)
        close(tail.fd);
    if (ok && (fflush(out) != 0 || ferror(out)) && errno != EPIPE)
        return FAIL(error, "cannot write the output: %s", strerror(errno));
    return ok;
}
