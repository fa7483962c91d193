#include "audit/search/reader.h"

#include "base/json_reader.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>

#define SEEN_SLOTS ((size_t)1 << 19)
/* Files past this many are closed until the merge reaches them. The rest can't be rotated away. */
#define MOST_KEPT_OPEN 64

/* The hashes of the latest quarter of a million lines that matched, at least. */
struct seen {
    uint64_t *newer, *older;
    size_t count; /* in `newer` */
    unsigned char key[crypto_shorthash_KEYBYTES];
};

struct source {
    const char *path;
    size_t rank; /* among the paths */
    struct audit_lines input;
    struct audit_entry entry;   /* the next that matches, while the input is open */
    char time[CLOCK_TEXT_SIZE]; /* of that entry */
    uint64_t resume_at;         /* where it starts */
};

struct reading {
    const struct audit_filter *filter;
    struct audit_read_counts *counts;
    struct source **heap; /* the earliest comes first */
    size_t count;
    struct seen seen;
};

static uint64_t *slot_of(uint64_t *slots, uint64_t hash)
{
    size_t at = (hash >> 1) % SEEN_SLOTS;
    while (slots[at] != 0 && slots[at] != hash)
        at = (at + 1) % SEEN_SLOTS;
    return &slots[at];
}

/* The whole text counts, so that an edited copy or a forked chain hides no line. */
static bool is_new(struct seen *seen, struct slice line)
{
    uint64_t hash = 0;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)line.ptr, line.len, seen->key);
    hash |= 1;
    if (seen->newer == NULL || seen->count == SEEN_SLOTS / 2) {
        free(seen->older);
        seen->older = seen->newer;
        seen->newer = must_alloc(SEEN_SLOTS * sizeof *seen->newer);
        seen->count = 0;
    }
    uint64_t *slot = slot_of(seen->newer, hash);
    if (*slot != 0 || (seen->older != NULL && *slot_of(seen->older, hash) != 0))
        return false;
    *slot = hash;
    seen->count++;
    return true;
}

static bool takes(struct reading *reading, struct slice text, struct audit_entry *entry)
{
    struct audit_read_counts *counts = reading->counts;
    enum audit_sort sort = audit_entry_read(text, entry);
    enum audit_match match =
        sort == AUDIT_SORT_LINE ? audit_filter_match(reading->filter, entry) : AUDIT_MATCH_NO;
    counts->lines += sort != AUDIT_SORT_BLANK;
    counts->diagnostics += sort == AUDIT_SORT_DIAGNOSTIC;
    counts->damaged += sort == AUDIT_SORT_DAMAGED || match == AUDIT_MATCH_DAMAGED;
    return match == AUDIT_MATCH_YES;
}

/* Closes the source, and returns false, if it has no more. */
static bool advance(struct reading *reading, struct source *source)
{
    struct slice text;
    for (source->resume_at = source->input.offset; audit_lines_next(&source->input, &text);
         source->resume_at = source->input.offset) {
        if (takes(reading, text, &source->entry)) {
            memcpy(source->time, source->entry.time.ptr, source->entry.time.len);
            return true;
        }
    }
    if (source->input.is_cut) {
        diag_log("warning: %s is damaged or cut short, so its end was not read", source->path);
        reading->counts->cut_files++;
    }
    audit_lines_close(&source->input);
    return false;
}

/* Lines of one millisecond that were parted by a rotation are put in the order of their seq. */
static bool is_before(const struct source *a, const struct source *b)
{
    int order = strcmp(a->time, b->time);
    if (order != 0)
        return order < 0;
    if (a->input.file == NULL || b->input.file == NULL)
        return a->input.file == NULL && b->input.file != NULL;
    struct slice left = json_member_text(a->entry.text, "seq");
    struct slice right = json_member_text(b->entry.text, "seq");
    if (left.len != right.len)
        return left.len < right.len;
    order = left.len > 0 ? memcmp(left.ptr, right.ptr, left.len) : 0;
    return order != 0 ? order < 0 : a->rank < b->rank;
}

static void sift_down(struct reading *reading, size_t at)
{
    struct source **heap = reading->heap;
    for (size_t child; (child = (2 * at) + 1) < reading->count; at = child) {
        if (child + 1 < reading->count && is_before(heap[child + 1], heap[child]))
            child++;
        if (!is_before(heap[child], heap[at]))
            return;
        struct source *moved = heap[at];
        heap[at] = heap[child];
        heap[child] = moved;
    }
}

static bool can_reopen(const char *path)
{
    struct stat status;
    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool start(struct reading *reading, struct source *source, struct error *error)
{
    if (source->input.file == NULL && !audit_lines_open(&source->input, source->path, error))
        return false;
    if (!advance(reading, source))
        return true;
    reading->heap[reading->count++] = source;
    if (source->rank >= MOST_KEPT_OPEN && can_reopen(source->path))
        audit_lines_close(&source->input);
    return true;
}

static bool resume(struct reading *reading, struct source *source, struct error *error)
{
    if (!audit_lines_open(&source->input, source->path, error))
        return false;
    audit_lines_seek(&source->input, source->resume_at);
    reading->counts->lines--; /* The line there has been counted. */
    return true;
}

static bool merge(struct reading *reading, audit_line_visit *visit, void *context,
                  struct error *error)
{
    for (size_t at = reading->count; at > 0; at--)
        sift_down(reading, at - 1);
    while (reading->count > 0) {
        struct source *first = reading->heap[0];
        if (first->input.file == NULL) {
            if (!resume(reading, first, error))
                return false;
        } else if (is_new(&reading->seen, first->entry.text)) {
            reading->counts->matched++;
            if (!visit(context, first->entry.text))
                return true;
        } else {
            reading->counts->copies++;
        }
        if (!advance(reading, first))
            reading->heap[0] = reading->heap[--reading->count];
        sift_down(reading, 0);
    }
    return true;
}

bool audit_read(const struct audit_paths *paths, const struct audit_filter *filter,
                audit_line_visit *visit, void *context, struct audit_read_counts *counts,
                struct error *error)
{
    struct source *sources = must_alloc(paths->count * sizeof *sources);
    struct reading reading = {
        filter, counts,
        .heap = (struct source **)must_alloc(paths->count * sizeof(struct source *))};
    bool ok = true;
    *counts = (struct audit_read_counts){0};
    randombytes_buf(reading.seen.key, sizeof reading.seen.key);
    for (size_t i = 0; ok && i < paths->count; i++) {
        sources[i] = (struct source){.path = paths->items[i], .rank = i};
        ok = i >= MOST_KEPT_OPEN || audit_lines_open(&sources[i].input, sources[i].path, error);
    }
    for (size_t i = 0; ok && i < paths->count; i++)
        ok = start(&reading, &sources[i], error);
    ok = ok && merge(&reading, visit, context, error);
    for (size_t i = 0; i < paths->count; i++)
        audit_lines_close(&sources[i].input);
    free(reading.seen.newer);
    free(reading.seen.older);
    free((void *)reading.heap);
    free(sources);
    return ok;
}

void audit_read_report(const struct audit_read_counts *counts)
{
    if (counts->copies + counts->diagnostics + counts->damaged > 0)
        diag_log("passed over, of %" PRIu64 " lines: %" PRIu64 " repeated, %" PRIu64
                 " diagnostic, %" PRIu64 " damaged",
                 counts->lines, counts->copies, counts->diagnostics, counts->damaged);
}
