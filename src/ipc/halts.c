#include "ipc/halts.h"

#include "ipc/messages.h"

#include <stdlib.h>

/* Only a damaged name can be cut short by this, and no session has such an owner. */
struct key {
    char text[512];
};

static struct key key_of(struct halt_scope scope)
{
    struct key key;
    text_format(key.text, sizeof key.text, "%.*s\t%.*s\t%.*s", SLICE_ARG(scope.tenant),
                SLICE_ARG(scope.owner), SLICE_ARG(scope.credential));
    return key;
}

static size_t *count_of(const struct halt_set *set, struct halt_scope scope)
{
    return table_get(&set->counts, slice_of(key_of(scope).text));
}

void halt_set_add(struct halt_set *set, struct halt_scope scope)
{
    size_t *count = count_of(set, scope);
    if (count == NULL) {
        count = must_alloc(sizeof *count);
        table_put(&set->counts, slice_of(key_of(scope).text), count);
    }
    ++*count;
}

void halt_set_remove(struct halt_set *set, struct halt_scope scope)
{
    size_t *count = count_of(set, scope);
    if (count != NULL && --*count == 0)
        free(table_remove(&set->counts, slice_of(key_of(scope).text)));
}

static bool covers_owner(const struct halt_set *set, struct slice tenant, struct slice owner,
                         struct slice credential)
{
    return count_of(set, (struct halt_scope){tenant, owner, SLICE("")}) != NULL ||
           (credential.len > 0 &&
            count_of(set, (struct halt_scope){tenant, owner, credential}) != NULL);
}

static bool covers_in(const struct halt_set *set, struct slice tenant, struct halt_subject subject)
{
    bool borrows = subject.holder.len > 0 && !slice_equal(subject.holder, subject.owner);
    return covers_owner(set, tenant, SLICE(""), subject.credential) ||
           (subject.owner.len > 0 &&
            covers_owner(set, tenant, subject.owner, subject.credential)) ||
           (borrows && covers_owner(set, tenant, subject.holder, subject.credential));
}

bool halt_set_covers(const struct halt_set *set, struct halt_subject subject)
{
    if (set->counts.count == 0)
        return false;
    struct slice rest = subject.owner;
    struct slice tenant = slice_cut(&rest, '/');
    return covers_in(set, SLICE(""), subject) ||
           (tenant.len > 0 && covers_in(set, tenant, subject));
}

void halt_set_write(const struct halt_set *set, struct halt_scope scope, struct buf *list)
{
    ipc_list_add(list, scope.tenant);
    ipc_list_add(list, scope.owner);
    ipc_list_add(list, scope.credential);
    ipc_list_add(list, slice_of(count_of(set, scope) != NULL ? "halted" : ""));
}

struct slice halt_set_read(struct halt_set *set, struct slice list)
{
    struct slice tenant = {0};
    struct halt_scope scope;
    struct slice state;
    for (bool is_first = true;
         ipc_list_next(&list, &scope.tenant) && ipc_list_next(&list, &scope.owner) &&
         ipc_list_next(&list, &scope.credential) && ipc_list_next(&list, &state);
         is_first = false) {
        if (state.len == 0)
            halt_set_remove(set, scope);
        else if (count_of(set, scope) == NULL)
            halt_set_add(set, scope);
        tenant = is_first || slice_equal(tenant, scope.tenant) ? scope.tenant : SLICE("");
    }
    return tenant;
}

void halt_set_free(struct halt_set *set)
{
    table_free(&set->counts, free);
}
