#include "audit/diagnostic_check.h"

#include "audit/diagnostic_list.h"
#include "base/table.h"

#include <stdlib.h>

/* Only memory bounds these lists, or a long flood of diagnostics would make a log unprovable. */
#define NO_LIMIT (SIZE_MAX / 4)

struct found {
    struct audit_hash hash;
    struct audit_place place;
    size_t rank;                  /* where the hash is first listed, from 1, or 0 if it is not */
    size_t file_first, file_last; /* the ranks of its file's first and last that are listed */
};

void diagnostic_check_add(struct diagnostic_check *check, const struct audit_input *input)
{
    struct slice text = slice_of(input->text);
    struct found found = {.hash = audit_hash_diagnostic(slice_cut(&text, '\n')),
                          .place = input->place};
    check->found.limit = NO_LIMIT;
    buf_add(&check->found, slice_make(&found, sizeof found));
}

void diagnostic_check_list(struct diagnostic_check *check, const struct audit_line *line)
{
    struct slice rest = line->members;
    struct audit_hash hash = {0};
    struct slice digits;
    check->listed.limit = NO_LIMIT;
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

static int compare_files(const void *left, const void *right)
{
    const struct found *a = left;
    const struct found *b = right;
    if (a->file_first != b->file_first)
        return a->file_first < b->file_first ? -1 : 1;
    if (a->file_last != b->file_last)
        return a->file_last < b->file_last ? -1 : 1;
    return compare_places(left, right);
}

static void rank(struct slice listed, struct found *found, size_t count)
{
    struct table by_hash = {0};
    for (size_t i = 0; i < count; i++)
        table_put(&by_hash, slice_make(&found[i].hash, sizeof found->hash), &found[i]);
    struct slice hash;
    for (size_t place = 1; slice_take(&listed, sizeof found->hash, &hash); place++) {
        struct found *one = table_get(&by_hash, hash);
        if (one != NULL && one->rank == 0)
            one->rank = place;
    }
    for (size_t i = 0; i < count; i++) {
        const struct found *same =
            table_get(&by_hash, slice_make(&found[i].hash, sizeof found->hash));
        found[i].rank = same->rank;
    }
    table_free(&by_hash, NULL);
}

/* Files are given in any order, and a clock can step back, so the list says which is the older. */
static void sort_files(struct found *found, size_t count)
{
    qsort(found, count, sizeof *found, compare_places);
    for (size_t start = 0, end = 0; start < count; start = end) {
        size_t first = 0;
        size_t last = 0;
        for (; end < count && strcmp(found[end].place.path, found[start].place.path) == 0; end++) {
            first = first != 0 ? first : found[end].rank;
            last = found[end].rank != 0 ? found[end].rank : last;
        }
        for (size_t i = start; i < end; i++) {
            found[i].file_first = first;
            found[i].file_last = last;
        }
    }
    qsort(found, count, sizeof *found, compare_files);
}

static bool is_listed_first(const struct found *found, struct slice listed)
{
    return slice_equal(slice_head(listed, sizeof found->hash),
                       slice_make(&found->hash, sizeof found->hash));
}

static bool match(struct slice listed, const struct found *found, size_t count,
                  struct audit_proof *proof, struct error *error)
{
    size_t next = 0; /* the one after the last that matched */
    proof->signed_diagnostics = 0;
    proof->first_unsigned_diagnostic = (struct audit_place){0};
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

/*
 * Where the log's head is gone, so may be the diagnostics before the first listed one that is
 * there. That can be listed several times, since a message can be repeated within a millisecond.
 */
static bool match_after_rotation(struct slice listed, const struct found *found, size_t count,
                                 struct audit_proof *proof, struct error *error)
{
    size_t first = 0;
    while (first < count && found[first].rank == 0)
        first++;
    if (first == count)
        return match(SLICE(""), found, count, proof, error);
    for (; listed.len > 0; listed = slice_skip(listed, sizeof found->hash)) {
        if (is_listed_first(&found[first], listed) && match(listed, found, count, proof, error))
            return true;
    }
    return false;
}

bool diagnostic_check_finish(struct diagnostic_check *check, struct audit_proof *proof,
                             struct error *error)
{
    if (check->found.failed || check->listed.failed)
        return FAIL(error, "the diagnostics do not fit in memory: give fewer files at once");
    size_t count = buf_len(&check->found) / sizeof(struct found);
    bool ok = true;
    if (count > 0) {
        struct found *found = must_alloc(count * sizeof *found);
        memcpy(found, buf_slice(&check->found).ptr, count * sizeof *found);
        struct slice listed = buf_slice(&check->listed);
        rank(listed, found, count);
        sort_files(found, count);
        ok = (proof->has_start ? match : match_after_rotation)(listed, found, count, proof, error);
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
