#include "audit/diagnostic_check.h"

#include "audit/diagnostic_list.h"
#include "base/clock.h"

#include <stdlib.h>

struct found {
    struct audit_hash hash;
    struct audit_place place;
    char time[CLOCK_TEXT_SIZE]; /* at first its own, and then that of its file's first */
};

void diagnostic_check_add(struct diagnostic_check *check, const struct audit_input *input)
{
    struct slice text = slice_of(input->text);
    text = slice_cut(&text, '\n');
    struct found found = {audit_hash_diagnostic(text), input->place, ""};
    if (slice_take_prefix(&text, "{\"ts\":\""))
        text_format(found.time, sizeof found.time, "%.*s", SLICE_ARG(slice_cut(&text, '"')));
    buf_add(&check->found, slice_make(&found, sizeof found));
}

void diagnostic_check_list(struct diagnostic_check *check, const struct audit_line *line)
{
    struct slice rest = line->members;
    struct audit_hash hash = {0};
    struct slice digits;
    for (const char *before = ",\"hashes\":[\"";
         slice_take_prefix(&rest, before) && slice_take(&rest, 2 * sizeof hash, &digits);
         before = "\",\"") {
        (void)sodium_hex2bin(hash.bytes, sizeof hash, digits.ptr, digits.len, NULL, NULL, NULL);
        buf_add(&check->listed, slice_make(&hash, sizeof hash));
    }
}

void diagnostic_check_settle(struct diagnostic_check *check, bool are_signed)
{
    if (!are_signed)
        buf_truncate(&check->listed, check->signed_size);
    check->signed_size = buf_len(&check->listed);
}

static int compare_places(const void *left, const void *right)
{
    const struct audit_place *a = &((const struct found *)left)->place;
    const struct audit_place *b = &((const struct found *)right)->place;
    int order = strcmp(a->path, b->path);
    return order != 0 ? order : (a->line > b->line) - (a->line < b->line);
}

static int compare_times(const void *left, const void *right)
{
    int order = strcmp(((const struct found *)left)->time, ((const struct found *)right)->time);
    return order != 0 ? order : compare_places(left, right);
}

/* Files are given in any order, so their first diagnostics say which is the older. */
static void sort_files(struct found *found, size_t count)
{
    qsort(found, count, sizeof *found, compare_places);
    for (size_t i = 1; i < count; i++) {
        if (strcmp(found[i].place.path, found[i - 1].place.path) == 0)
            memcpy(found[i].time, found[i - 1].time, sizeof found[i].time);
    }
    qsort(found, count, sizeof *found, compare_times);
}

static bool is_listed_first(const struct found *found, struct slice listed)
{
    return slice_equal(slice_head(listed, sizeof found->hash),
                       slice_make(&found->hash, sizeof found->hash));
}

/* Where the log's head is gone, so may be the diagnostics before the FIRST that is there. */
static struct slice skip_rotated(struct slice listed, const struct found *first)
{
    struct slice rest = listed;
    while (rest.len > 0 && !is_listed_first(first, rest))
        rest = slice_skip(rest, sizeof first->hash);
    return rest.len > 0 ? rest : listed;
}

static bool match(struct slice listed, const struct found *found, size_t count,
                  struct audit_proof *proof, struct error *error)
{
    size_t next = 0; /* the one after the last that matched */
    if (!proof->has_start)
        listed = skip_rotated(listed, found);
    for (size_t i = 0; i < count; i++) {
        if (is_listed_first(&found[i], listed)) {
            listed = slice_skip(listed, sizeof found->hash);
            proof->signed_diagnostics++;
            next = i + 1;
        } else if (proof->first_unsigned_diagnostic.path == NULL) {
            proof->first_unsigned_diagnostic = found[i].place;
        }
    }
    /* A collector may be behind with the last words of a proxy that still runs. */
    if (listed.len == 0 || (next == count && !proof->ends_with_shutdown))
        return true;
    if (next < count)
        error_format(error,
                     "this diagnostic was edited, moved or added, or one before it was removed");
    else
        error_format(error, "a diagnostic after this one was removed");
    return audit_blame(found[size_min(next, count - 1)].place, error);
}

bool diagnostic_check_finish(struct diagnostic_check *check, struct audit_proof *proof,
                             struct error *error)
{
    if (check->found.failed || check->listed.failed)
        return FAIL(error, "there are too many diagnostics to check: give fewer files at once");
    size_t count = buf_len(&check->found) / sizeof(struct found);
    bool ok = true;
    if (count > 0) {
        struct found *found = must_alloc(count * sizeof *found);
        memcpy(found, buf_slice(&check->found).ptr, count * sizeof *found);
        sort_files(found, count);
        ok = match(buf_slice(&check->listed), found, count, proof, error);
        free(found);
    }
    proof->diagnostics = count;
    proof->absent_diagnostics =
        (buf_len(&check->listed) / sizeof(struct audit_hash)) - proof->signed_diagnostics;
    return ok;
}

void diagnostic_check_free(struct diagnostic_check *check)
{
    buf_free(&check->listed);
    buf_free(&check->found);
}
