#include "audit/file.h"

#include "audit/line.h"
#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *audit_file_name(const struct audit_file *file)
{
    return file->path != NULL ? file->path : "standard output";
}

static bool fail(const struct audit_file *file, const char *verb, struct error *error)
{
    return FAIL(error, "cannot %s the audit log (%s): %s", verb, audit_file_name(file),
                strerror(errno));
}

static bool reopen(struct audit_file *file, struct stat *status, struct error *error)
{
    if (file->rotated.count == AUDIT_MOST_ROTATED)
        return FAIL(error, "the audit log (%s) is rotated faster than its disk syncs",
                    audit_file_name(file));
    int flags = O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY;
    int fd = file->path != NULL ? open(file->path, flags, S_IRUSR | S_IWUSR)
                                : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0)
        return fail(file, "open", error);
    ENSURE(fstat(fd, status) == 0);
    if (file->is_regular)
        file->rotated.fds[file->rotated.count++] = file->fd;
    else if (file->fd >= 0)
        close(file->fd);
    file->fd = fd;
    file->is_regular = S_ISREG(status->st_mode);
    file->device = status->st_dev;
    file->inode = status->st_ino;
    file->torn = 0;
    return true;
}

bool audit_file_open(struct audit_file *file, const char *path, struct error *error)
{
    struct stat status;
    *file = (struct audit_file){.path = path != NULL ? must_strdup(path) : NULL, .fd = -1};
    return reopen(file, &status, error);
}

void audit_file_close(struct audit_file *file)
{
    audit_file_sync_run(&(struct audit_file_sync){.rotated = file->rotated, .fd = -1});
    if (file->fd >= 0)
        close(file->fd);
    free(file->path);
    *file = (struct audit_file){.fd = -1};
}

bool audit_file_read_end(const struct audit_file *file, size_t most, struct buf *out,
                         struct error *error)
{
    if (file->path == NULL || !file->is_regular)
        return true;
    off_t size = lseek(file->fd, 0, SEEK_END);
    if (size < 0 || lseek(file->fd, -(off_t)size_min((size_t)size, most), SEEK_END) < 0)
        return fail(file, "read", error);
    return file_read_fd(file->fd, file->path, out, error);
}

bool audit_file_drop_end(const struct audit_file *file, size_t count)
{
    off_t size = file->path != NULL && file->is_regular ? lseek(file->fd, 0, SEEK_END) : -1;
    return size >= (off_t)count && ftruncate(file->fd, size - (off_t)count) == 0;
}

bool audit_file_follow(struct audit_file *file, bool *is_new, struct error *error)
{
    *is_new = false;
    if (file->path == NULL)
        return true;
    struct stat status;
    bool moved = stat(file->path, &status) != 0 || status.st_dev != file->device ||
                 status.st_ino != file->inode;
    if (moved && !reopen(file, &status, error))
        return false;
    *is_new = file->is_regular ? status.st_size == 0 : moved;
    return true;
}

/* Standard output is shared, so it can't be made non-blocking; but PIPE_BUF fits a ready pipe. */
static ssize_t write_some(const struct audit_file *file, struct slice bytes, int64_t deadline)
{
    if (file->is_regular)
        return write(file->fd, bytes.ptr, bytes.len);
    int64_t wait = deadline - clock_steady();
    struct pollfd watch = {.fd = file->fd, .events = POLLOUT};
    int ready = poll(&watch, 1, wait > 0 ? (int)wait : 0);
    if (ready == 0)
        errno = EAGAIN;
    return ready > 0 ? write(file->fd, bytes.ptr, size_min(bytes.len, PIPE_BUF)) : -1;
}

bool audit_file_write(struct audit_file *file, struct slice lines, int64_t patience,
                      size_t *written, struct error *error)
{
    int64_t deadline = clock_steady() + patience;
    size_t done = file->torn;
    bool ok = true;
    while (ok && done < lines.len) {
        ssize_t count = write_some(file, slice_skip(lines, done), deadline);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            ok = fail(file, "write", error);
    }
    struct slice whole = slice_head(lines, done);
    file->torn = audit_cut_last(&whole).len;
    if (file->torn > 0 && audit_file_drop_end(file, file->torn))
        file->torn = 0;
    *written = whole.len;
    if (file->path == NULL)
        diag_hold(file->torn > 0);
    return ok;
}

bool audit_file_holds_only(const struct audit_file *file, size_t count)
{
    return file->is_regular && lseek(file->fd, 0, SEEK_CUR) == (off_t)count;
}

struct audit_file_sync audit_file_sync_begin(struct audit_file *file)
{
    struct audit_file_sync sync = {.rotated = file->rotated,
                                   .fd = file->is_regular ? file->fd : -1};
    file->rotated.count = 0;
    return sync;
}

void audit_file_sync_run(struct audit_file_sync *sync)
{
    for (size_t i = 0; i < sync->rotated.count; i++) {
        if (fdatasync(sync->rotated.fds[i]) != 0)
            sync->cause = errno;
        close(sync->rotated.fds[i]);
    }
    if (sync->fd >= 0 && fdatasync(sync->fd) != 0)
        sync->cause = errno;
}
