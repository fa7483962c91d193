#include "audit/search/lines.h"

#include "audit/diagnostic.h"
#include "audit/gzip.h"
#include "audit/line.h"
#include "base/json_reader.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define BLOCK_SIZE 65536
#define TIME_LENGTH (sizeof "2030-01-02T03:04:05.678Z" - 1)
/* In a line as we wrote it, the time starts within this many bytes. */
#define FRONT_SIZE 80

/* A collector may have put the members in another order, or spaces between them. */
static struct slice find_time(struct slice object)
{
    const struct slice name = SLICE(",\"ts\":");
    size_t at = slice_search(slice_head(object, FRONT_SIZE), name);
    if (at < size_min(object.len, FRONT_SIZE) && slice_starts(object, "{\"v\":"))
        return slice_head(slice_skip(object, at + name.len), TIME_LENGTH + 2);
    return json_member_text(object, "seq").len > 0 ? json_member_text(object, "ts") : SLICE("");
}

enum audit_sort audit_entry_read(struct slice text, struct audit_entry *entry)
{
    while (text.len > 0 && ascii_is_among(slice_at(text, text.len - 1), " \t\r"))
        text.len--;
    if (text.len == 0)
        return AUDIT_SORT_BLANK;
    size_t start = slice_find(text, '{');
    if (start > 0 && audit_is_plain_diagnostic(slice_head(text, start)))
        return AUDIT_SORT_DIAGNOSTIC;
    text = slice_skip(text, start);
    if (!slice_ends(text, "}"))
        return AUDIT_SORT_DAMAGED;
    struct slice time = find_time(text);
    if (time.len != TIME_LENGTH + 2 || !slice_ends(time, "Z\""))
        return audit_claims_diagnostic(text) ? AUDIT_SORT_DIAGNOSTIC : AUDIT_SORT_DAMAGED;
    *entry = (struct audit_entry){text, slice_head(slice_skip(time, 1), TIME_LENGTH)};
    return AUDIT_SORT_LINE;
}

bool audit_lines_open(struct audit_lines *input, const char *path, struct error *error)
{
    *input = (struct audit_lines){.file = audit_gzip_open(path)};
    return input->file != NULL || FAIL(error, "cannot read %s: %s", path, strerror(errno));
}

void audit_lines_close(struct audit_lines *input)
{
    if (input->file != NULL)
        (void)gzclose(input->file);
    buf_free(&input->held);
    *input = (struct audit_lines){0};
}

static void fill(struct audit_lines *input)
{
    buf_drop(&input->held, input->taken);
    input->taken = 0;
    char *room = buf_reserve(&input->held, BLOCK_SIZE);
    int count = room != NULL ? gzread(input->file, room, BLOCK_SIZE) : -1;
    if (count > 0) {
        buf_commit(&input->held, (size_t)count);
        return;
    }
    int code = Z_OK;
    (void)gzerror(input->file, &code);
    input->at_end = true;
    input->is_cut = count < 0 || code != Z_OK;
}

bool audit_lines_next(struct audit_lines *input, struct slice *line)
{
    for (;; fill(input)) {
        struct slice rest = slice_skip(buf_slice(&input->held), input->taken);
        size_t length = slice_find(rest, '\n');
        if (length == rest.len && !input->at_end && length < AUDIT_LONGEST_LINE)
            continue;
        size_t size = size_min(length + 1, rest.len);
        *line = slice_head(rest, length);
        input->taken += size;
        input->offset += size;
        return size > 0;
    }
}

void audit_lines_seek(struct audit_lines *input, uint64_t offset)
{
    struct slice skipped;
    buf_free(&input->held);
    input->taken = 0;
    input->offset = offset > 0 ? offset - 1 : 0;
    /* Until zlib has seen that a file is not packed, it seeks by reading. */
    (void)gzdirect(input->file);
    input->at_end = gzseek(input->file, (z_off_t)input->offset, SEEK_SET) < 0;
    input->is_cut = input->at_end;
    if (offset > 0)
        (void)!audit_lines_next(input, &skipped);
}

void audit_paths_add(struct audit_paths *paths, const char *path)
{
    paths->items = (char **)reallocarray((void *)paths->items, paths->count + 1, sizeof(char *));
    ENSURE(paths->items != NULL);
    paths->items[paths->count++] = must_strdup(path);
}

bool audit_paths_add_directory(struct audit_paths *paths, const char *directory, const char *prefix,
                               struct error *error)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, alphasort);
    if (count < 0)
        return FAIL(error, "cannot read %s: %s", directory, strerror(errno));
    for (int i = 0; i < count; i++) {
        struct stat status;
        char *path = must_format("%s/%s", directory, entries[i]->d_name);
        if (slice_starts(slice_of(entries[i]->d_name), prefix) && stat(path, &status) == 0 &&
            S_ISREG(status.st_mode))
            audit_paths_add(paths, path);
        free(path);
        free(entries[i]);
    }
    free((void *)entries);
    return true;
}

void audit_paths_free(struct audit_paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free((void *)paths->items);
    *paths = (struct audit_paths){0};
}
