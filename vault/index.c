/*
 * An index is a treap: a search tree that random priorities keep shallow. Each entry knows the
 * latest `until` beneath it, so a walk passes over any number of ended entries in one step. It
 * also knows their number and size, so that any range is added up in one step.
 */
#include "vault/index.h"

#include "vault/vault_parts.h"

#include <sodium.h>
#include <stdlib.h>

struct index_entry {
    struct index_entry *child[2];
    struct index_entry *next_of_row;
    const char *name;
    int64_t until, latest;
    uint64_t all_bytes; /* this and all_count are of the entry and all beneath it */
    uint32_t all_count, bytes;
    uint32_t priority, position_at;
    char key[]; /* the group and then the position, each with its NUL */
};

struct vault_index {
    const struct indexer *indexer;
    struct index_entry *root;
    bool is_built;
    unsigned char seed[crypto_shorthash_KEYBYTES];
};

static const char *position_of(const struct index_entry *entry)
{
    return &entry->key[entry->position_at];
}

static int compare(const char *group, const char *position, const struct index_entry *entry)
{
    int order = strcmp(group, entry->key);
    if (order != 0)
        return order;
    return position != NULL ? strcmp(position, position_of(entry)) : -1;
}

/* The address parts entries with one key, which only rows with damaged names can have. */
static bool is_after(const struct index_entry *entry, const struct index_entry *other)
{
    int order = compare(entry->key, position_of(entry), other);
    return order != 0 ? order > 0 : (uintptr_t)entry > (uintptr_t)other;
}

static struct index_entry *with_sums(struct index_entry *entry)
{
    entry->latest = entry->until;
    entry->all_count = 1;
    entry->all_bytes = entry->bytes;
    for (size_t side = 0; side < 2; side++) {
        const struct index_entry *child = entry->child[side];
        if (child == NULL)
            continue;
        entry->latest = child->latest > entry->latest ? child->latest : entry->latest;
        entry->all_count += child->all_count;
        entry->all_bytes += child->all_bytes;
    }
    return entry;
}

/* NOLINTBEGIN(misc-no-recursion): the depth is the logarithm of the size */
static struct index_entry *insert(struct index_entry *top, struct index_entry *entry)
{
    if (top == NULL)
        return with_sums(entry);
    bool side = is_after(entry, top);
    struct index_entry *below = top->child[side] = insert(top->child[side], entry);
    if (below->priority <= top->priority)
        return with_sums(top);
    top->child[side] = below->child[!side];
    below->child[!side] = with_sums(top);
    return with_sums(below);
}

static struct index_entry *join(struct index_entry *left, struct index_entry *right)
{
    if (left == NULL || right == NULL)
        return left != NULL ? left : right;
    if (left->priority > right->priority) {
        left->child[1] = join(left->child[1], right);
        return with_sums(left);
    }
    right->child[0] = join(left, right->child[0]);
    return with_sums(right);
}

static struct index_entry *without(struct index_entry *top, const struct index_entry *entry)
{
    ENSURE(top != NULL);
    if (top == entry)
        return join(top->child[0], top->child[1]);
    bool side = is_after(entry, top);
    top->child[side] = without(top->child[side], entry);
    return with_sums(top);
}

/* Returns the first live entry after the walk's position, which may be of a later group. */
static const struct index_entry *seek(const struct index_entry *top, const char *group,
                                      const struct index_walk *walk)
{
    if (top == NULL || (walk->live_at != 0 && top->latest <= walk->live_at))
        return NULL;
    if (compare(group, walk->position, top) < 0) {
        const struct index_entry *earlier = seek(top->child[0], group, walk);
        if (earlier != NULL)
            return earlier;
        if (walk->live_at == 0 || top->until > walk->live_at)
            return top;
    }
    return seek(top->child[1], group, walk);
}
/* NOLINTEND(misc-no-recursion) */

static void add_group(struct buf *key, const char *group, const char *detail)
{
    buf_add(key, slice_of(group));
    buf_add(key, slice_of(detail));
    buf_add_byte(key, '\0');
    ENSURE(!key->failed);
}

void filing_add(const struct filing *filing, const char *group, const char *detail,
                const char *position, int64_t until)
{
    struct buf key = {0};
    add_group(&key, group, detail);
    size_t position_at = buf_len(&key);
    buf_add_text(&key, position);
    ENSURE(!key.failed);
    struct index_entry *entry = must_alloc(sizeof *entry + buf_len(&key) + 1);
    uint64_t hash = 0;
    memcpy(entry->key, buf_slice(&key).ptr, buf_len(&key));
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)entry->key, buf_len(&key),
                     filing->index->seed);
    buf_free(&key);
    entry->name = filing->name;
    entry->until = until;
    entry->bytes = (uint32_t)filing->row->size;
    entry->priority = (uint32_t)hash;
    entry->position_at = (uint32_t)position_at;
    entry->next_of_row = filing->row->entries;
    filing->row->entries = entry;
    filing->index->root = insert(filing->index->root, entry);
}

void index_add_row(const struct vault *vault, enum record_kind kind, struct row *row)
{
    struct vault_index *index = vault->indexes != NULL ? &vault->indexes[kind] : NULL;
    if (index == NULL || !index->is_built)
        return;
    json_t *record = index->indexer->needs_only_names ? NULL : vault_open_row(vault, kind, row);
    index->indexer->file(&(struct filing){row->name, record, index, row});
    json_decref(record);
}

void index_remove_row(const struct vault *vault, enum record_kind kind, struct row *row)
{
    for (const struct index_entry *at = row->entries; at != NULL; at = at->next_of_row)
        vault->indexes[kind].root = without(vault->indexes[kind].root, at);
    index_entries_free(row);
}

void index_entries_free(struct row *row)
{
    for (struct index_entry *entry; (entry = row->entries) != NULL; free(entry))
        row->entries = entry->next_of_row;
}

void vault_set_indexers(struct vault *vault, const struct indexer *indexers)
{
    ENSURE(vault->indexes == NULL);
    vault->indexes = must_alloc(RECORD_KIND_COUNT * sizeof *vault->indexes);
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        vault->indexes[kind].indexer = &indexers[kind];
        randombytes_buf(vault->indexes[kind].seed, sizeof vault->indexes[kind].seed);
    }
}

static const struct vault_index *built_index(const struct vault *vault, enum record_kind kind)
{
    ENSURE(vault->indexes != NULL && vault->indexes[kind].indexer->file != NULL);
    struct vault_index *index = &vault->indexes[kind];
    if (index->is_built)
        return index;
    index->is_built = true;
    struct table_cursor cursor = {0};
    for (struct row *row; (row = table_next(&vault->rows[kind], &cursor)) != NULL;)
        index_add_row(vault, kind, row);
    return index;
}

void vault_build_indexes(const struct vault *vault)
{
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        if (vault->indexes[kind].indexer->file != NULL)
            (void)built_index(vault, kind);
    }
}

bool index_walk_next(const struct vault *vault, struct index_walk *walk)
{
    struct buf group = {0};
    add_group(&group, walk->group, walk->detail);
    const char *text = buf_slice(&group).ptr;
    const struct index_entry *entry = seek(built_index(vault, walk->kind)->root, text, walk);
    bool is_found = entry != NULL && strcmp(entry->key, text) == 0;
    buf_free(&group);
    if (is_found) {
        walk->name = entry->name;
        walk->position = position_of(entry);
        walk->until = entry->until;
    }
    return is_found;
}

/* Adds up the entries of later groups, and unless ONLY_LATER those of GROUP after POSITION. */
static struct index_sum sum_after(const struct index_entry *top, const char *group,
                                  const char *position, bool only_later)
{
    struct index_sum sum = {0};
    while (top != NULL) {
        bool counts = (only_later ? strcmp(group, top->key) : compare(group, position, top)) < 0;
        const struct index_entry *left = top->child[0];
        if (counts) {
            sum.count += top->all_count - (left != NULL ? left->all_count : 0);
            sum.bytes += top->all_bytes - (left != NULL ? left->all_bytes : 0);
        }
        top = top->child[!counts];
    }
    return sum;
}

struct index_sum index_sum(const struct vault *vault, struct index_walk walk)
{
    struct buf group = {0};
    add_group(&group, walk.group, walk.detail);
    const struct index_entry *root = built_index(vault, walk.kind)->root;
    struct index_sum rest = sum_after(root, buf_slice(&group).ptr, walk.position, false);
    struct index_sum later = sum_after(root, buf_slice(&group).ptr, NULL, true);
    buf_free(&group);
    return (struct index_sum){rest.count - later.count, rest.bytes - later.bytes};
}

bool index_has(const struct vault *vault, struct index_walk walk)
{
    return index_walk_next(vault, &walk);
}
