#include "audit/writes.h"

#include "audit/line.h"
#include "audit/tenant.h"
#include "policy/rules/reason.h"
#include "src/base/json.h"

#include <stdlib.h>

/* Only a broken gateway gets past this. A further write then has only its start line. */
#define MOST_OPEN_BYTES ((size_t)64 << 20)
#define LONGEST_ID 64

struct write {
    char id[LONGEST_ID];
    size_t id_length, members_length;
    char members[];
};

static struct slice write_members(const struct write *write)
{
    return slice_make(write->members, write->members_length);
}

void audit_writes_free(struct audit_writes *writes)
{
    table_free(&writes->open, free);
    json_decref(writes->unknown);
}

void audit_writes_start(struct audit_writes *writes, struct slice id, struct slice members)
{
    if (id.len == 0 || id.len > LONGEST_ID || table_get(&writes->open, id) != NULL ||
        writes->open_bytes + members.len > MOST_OPEN_BYTES)
        return;
    struct write *write = must_alloc(sizeof *write + members.len);
    memcpy(write->id, id.ptr, id.len);
    write->id_length = id.len;
    memcpy(write->members, members.ptr, members.len);
    write->members_length = members.len;
    writes->open_bytes += members.len;
    table_put(&writes->open, id, write);
}

static void note_unknown(struct audit_writes *writes, const struct write *write)
{
    struct buf text = {0};
    struct error ignored;
    buf_add_text(&text, "{\"outcome\":\"unknown\"");
    buf_add(&text, write_members(write));
    buf_add_byte(&text, '}');
    json_t *described = json_read(buf_slice(&text), &ignored);
    buf_free(&text);
    if (writes->unknown == NULL)
        writes->unknown = json_array();
    json_push(writes->unknown, described != NULL ? described : json_object());
    if (json_array_size(writes->unknown) > AUDIT_MOST_UNKNOWN)
        (void)json_array_remove(writes->unknown, 0);
    writes->unknown_count++;
}

void audit_writes_finish(struct audit_writes *writes, struct slice id, bool is_unknown)
{
    struct write *write = table_remove(&writes->open, id);
    if (write == NULL)
        return;
    if (is_unknown)
        note_unknown(writes, write);
    writes->open_bytes -= write->members_length;
    free(write);
}

void audit_writes_abandon(struct audit_writes *writes,
                          void (*report)(void *context, struct buf *members), void *context)
{
    struct table_cursor cursor = {0};
    for (struct write *write; (write = table_next(&writes->open, &cursor)) != NULL;) {
        struct buf members = {0};
        buf_add(&members, write_members(write));
        buf_printf(&members,
                   ",\"decision\":\"allow\",\"reason\":\"%s\",\"status\":null,\"bytes_up\":null,"
                   "\"bytes_down\":null,\"duration_ms\":null,\"outcome\":\"unknown\"",
                   reason_info(REASON_PROXY_DIED)->code);
        report(context, &members);
        buf_free(&members);
        audit_writes_finish(writes, slice_make(write->id, write->id_length), true);
    }
}

/* A quote inside a string is escaped, so neither mark can stand in a value. */
static struct slice members_of(struct slice text, struct slice *id)
{
    struct slice members = slice_skip(text, slice_search(text, SLICE(",\"request_id\":\"")));
    *id = slice_skip(members, strlen(",\"request_id\":\""));
    *id = slice_head(*id, slice_find(*id, '"'));
    return slice_head(members, slice_search(members, SLICE(",\"key\":")));
}

static void replay(struct audit_writes *writes, struct slice text, const struct audit_key *key)
{
    struct audit_line line;
    struct slice id;
    if (!audit_line_read(text, &line))
        return;
    struct slice members = members_of(text, &id);
    /* We are about to sign these members again, so they must be our own. */
    if (slice_is(line.event, "start") && audit_line_is_authentic(&line, key))
        audit_writes_start(writes, id, members);
    else if (slice_is(line.event, "request"))
        audit_writes_finish(writes, id, false);
}

void audit_writes_recover(struct audit_writes *writes, const char *path,
                          const struct audit_key *key)
{
    FILE *log = fopen(path, "re");
    if (log == NULL)
        return;
    char *line = must_alloc(AUDIT_LONGEST_LINE);
    while (fgets(line, (int)AUDIT_LONGEST_LINE, log) != NULL) {
        struct slice text = slice_of(line);
        replay(writes, slice_cut(&text, '\n'), key);
    }
    free(line);
    (void)fclose(log);
}

uint64_t audit_writes_list_unknown(const struct audit_writes *writes, uint64_t mark,
                                   const char *tenant, json_t *listing)
{
    uint64_t count = writes->unknown_count - mark;
    size_t kept = json_array_size(writes->unknown);
    uint64_t own = 0;
    for (size_t i = kept - size_min(kept, count); i < kept; i++) {
        json_t *write = json_array_get(writes->unknown, i);
        if (tenant[0] != '\0' && !audit_line_is_of_tenant(write, tenant))
            continue;
        own++;
        if (json_array_size(listing) < AUDIT_MOST_UNKNOWN)
            (void)json_array_append(listing, write);
    }
    return tenant[0] != '\0' ? own : count;
}
