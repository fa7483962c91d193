#include "keeper/approvals/approval_record.h"

#include "base/encode.h"

#define RECORD_VERSION 1
/* A release that knows no standing answers must not take one for a remembered rule. */
#define UNLISTED_RECORD_VERSION 2
#define ID_PREFIX "a-"
#define LONGEST_NAME 512
#define LONGEST_TARGET ((size_t)64 << 10)
#define MOST_AUDIT_FIELDS 18

static const char *const state_names[APPROVAL_STATE_COUNT] = {
    [APPROVAL_PENDING] = "pending",       [APPROVAL_APPROVED] = "approved",
    [APPROVAL_REMEMBERED] = "remembered", [APPROVAL_USED] = "used",
    [APPROVAL_DENIED] = "denied",
};

/* Nothing that this writes can act on a terminal, reorder text or pass for another letter. */
static void escape(struct buf *out, struct slice bytes, bool keeps_lines)
{
    for (size_t i = 0; i < bytes.len; i++) {
        uint8_t byte = slice_at(bytes, i);
        if ((byte >= ' ' && byte <= '~') || (byte == '\n' && keeps_lines))
            buf_add_byte(out, byte);
        else
            buf_printf(out, "\\x%02x", byte);
    }
}

static void put_text(json_t *record, const char *name, struct slice text, size_t most)
{
    struct buf escaped = {0};
    escape(&escaped, slice_head(text, most), false);
    if (text.len > most) {
        buf_add_text(&escaped, "...");
        json_put(record, "preview_cut", json_true());
    }
    json_put(record, name, json_label(buf_text(&escaped)));
    buf_free(&escaped);
}

static void put_origin(json_t *record, const struct ipc_ask_host *ask)
{
    struct buf origin = {0};
    bool needs_brackets = slice_has(ask->host, ':') && !slice_starts(ask->host, "[");
    buf_printf(&origin, needs_brackets ? "%.*s://[%.*s]" : "%.*s://%.*s", SLICE_ARG(ask->scheme),
               SLICE_ARG(ask->host));
    if (!slice_starts(ask->scheme, "http") ||
        ask->port != scheme_port(slice_is(ask->scheme, "http")))
        buf_printf(&origin, ":%u", (unsigned)ask->port);
    put_text(record, "origin", buf_slice(&origin), LONGEST_NAME);
    buf_free(&origin);
}

bool approval_ask_is_valid(const struct ipc_ask_approval *ask)
{
    return ask->digest.len == IPC_DIGEST_SIZE && ask->preview.len <= IPC_LARGEST_PREVIEW &&
           ask->method.len > 0 && ask->host.len > 0 && ask->host.len <= LONGEST_NAME &&
           ask->scheme.len <= LONGEST_NAME && ask->port <= UINT16_MAX &&
           ask->body_size <= INT64_MAX && ask->is_cut <= 1 && ask->is_read <= 1 &&
           ask->may_remember <= 1 && ask->by_auto <= 1 && ask->by_unlisted <= 1 &&
           ask->is_for_host <= ask->by_unlisted && ask->by_unlisted + ask->by_auto <= 1 &&
           ask->by_unlisted + ask->may_remember <= 1;
}

bool approval_host_ask_is_valid(const struct ipc_ask_host *ask)
{
    return ask->host.len > 0 && ask->host.len <= LONGEST_NAME && ask->scheme.len <= LONGEST_NAME &&
           ask->port <= UINT16_MAX && ask->is_read <= 1;
}

static void put_unlisted(json_t *record, const json_t *session, bool is_for_host)
{
    json_t *project = json_object_get(session, "project");
    json_put(record, "v", json_integer(UNLISTED_RECORD_VERSION));
    json_put(record, "unlisted", json_boolean(is_for_host));
    json_put(record, "project", project != NULL ? json_incref(project) : json_null());
}

json_t *approval_make_for_host(const struct ipc_ask_host *ask, const json_t *session)
{
    json_t *record = json_object();
    put_unlisted(record, session, true);
    put_text(record, "session", ask->session, LONGEST_NAME);
    json_put(record, "owner", json_label(json_text(session, "owner")));
    put_origin(record, ask);
    json_put(record, "is_read", json_boolean(ask->is_read != 0));
    return record;
}

json_t *approval_make(const struct ipc_ask_approval *ask, const json_t *session, int64_t ttl)
{
    const struct {
        const char *name;
        struct slice text;
    } texts[] = {
        {"session", ask->session},     {"request_id", ask->request_id},
        {"rule", ask->rule},           {"credential", ask->credential},
        {"method", ask->method},       {"host", ask->host},
        {"operation", ask->operation}, {"name", ask->name},
        {"cause", ask->cause},
    };
    char digits[IPC_APPROVAL_ID_SIZE - sizeof ID_PREFIX + 1];
    random_hex(digits, sizeof digits);
    int64_t now = clock_wall();
    json_t *record = json_object();
    json_put(record, "v", json_integer(RECORD_VERSION));
    json_put(record, "id", json_sprintf(ID_PREFIX "%s", digits));
    json_put(record, "state", json_string(state_names[APPROVAL_PENDING]));
    json_put(record, "digest", json_bytes(ask->digest));
    json_put(record, "owner", json_label(json_text(session, "owner")));
    json_put(record, "profile", json_label(json_text(session, "profile")));
    json_put(record, "preview", json_bytes(ask->preview));
    json_put(record, "preview_cut", json_boolean(ask->is_cut != 0));
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        put_text(record, texts[i].name, texts[i].text, LONGEST_NAME);
    if (ask->by_unlisted != 0)
        put_unlisted(record, session, ask->is_for_host != 0);
    put_origin(record,
               &(struct ipc_ask_host){.scheme = ask->scheme, .host = ask->host, .port = ask->port});
    put_text(record, "target", ask->target, LONGEST_TARGET);
    json_put(record, "body_size", json_integer((json_int_t)ask->body_size));
    json_put(record, "may_remember", json_boolean(ask->may_remember != 0 && ask->rule.len > 0));
    json_put(record, "is_read", json_boolean(ask->is_read != 0));
    json_put(record, "ttl", json_integer(ttl));
    json_put(record, "created_at", json_integer(now));
    json_put(record, "expires_at", json_integer(now + ttl));
    return record;
}

json_t *approval_advance(const json_t *record, enum approval_state state, int64_t expires_at)
{
    json_t *copy = json_deep_copy(record);
    json_put(copy, "state", json_string(state_names[state]));
    json_put(copy, "expires_at", json_integer(expires_at));
    return copy;
}

enum approval_state approval_state_of(const json_t *record)
{
    if (json_get_integer(record, "v") != RECORD_VERSION && !approval_is_by_unlisted(record))
        return APPROVAL_STATE_COUNT;
    struct slice name = slice_of(json_text(record, "state"));
    enum approval_state state = APPROVAL_PENDING;
    while (state < APPROVAL_STATE_COUNT && !slice_is(name, state_names[state]))
        state++;
    return state;
}

enum reason approval_answer(enum approval_state state)
{
    static const enum reason answers[APPROVAL_STATE_COUNT] = {
        [APPROVAL_PENDING] = REASON_APPROVAL_PENDING, [APPROVAL_APPROVED] = REASON_NONE,
        [APPROVAL_REMEMBERED] = REASON_NONE,          [APPROVAL_USED] = REASON_APPROVAL_USED,
        [APPROVAL_DENIED] = REASON_APPROVAL_DENIED,
    };
    ENSURE(state < APPROVAL_STATE_COUNT);
    return answers[state];
}

bool approval_flag(const json_t *record, const char *name)
{
    return json_is_true(json_object_get(record, name));
}

bool approval_shares(const json_t *a, const json_t *b, const char *name)
{
    return slice_equal(slice_of(json_text(a, name)), slice_of(json_text(b, name)));
}

bool approval_is_by_unlisted(const json_t *record)
{
    return json_get_integer(record, "v") == UNLISTED_RECORD_VERSION;
}

bool approval_is_for_project(const json_t *record)
{
    return slice_is(slice_of(json_text(record, "for")), "project");
}

/* A yes to a read says nothing of writes, and a no to a write says nothing of reads. */
bool approval_covers(const json_t *answer, const json_t *record)
{
    if (json_text(answer, "for") == NULL || !approval_is_by_unlisted(record) ||
        !approval_shares(answer, record, "origin") || !approval_shares(answer, record, "owner") ||
        !approval_shares(answer, record, approval_is_for_project(answer) ? "project" : "session"))
        return false;
    if (approval_state_of(answer) == APPROVAL_DENIED)
        return approval_flag(answer, "is_read") || !approval_flag(record, "is_read");
    return approval_flag(record, "unlisted") &&
           (approval_flag(record, "is_read") || !approval_flag(answer, "is_read"));
}

static json_t *describe_preview(const json_t *record)
{
    struct buf bytes = {0};
    struct buf text = {0};
    ENSURE(json_get_bytes(record, "preview", &bytes));
    escape(&text, buf_slice(&bytes), true);
    json_t *preview = json_string(buf_text(&text));
    buf_free(&bytes);
    buf_free(&text);
    return preview;
}

json_t *approval_describe(const json_t *record, bool with_preview)
{
    static const char *const copied[] = {
        "id",         "state",       "session",    "owner",     "profile",
        "request_id", "rule",        "credential", "method",    "host",
        "operation",  "name",        "cause",      "body_size", "may_remember",
        "decided_by", "preview_cut", "origin",     "for",
    };
    static const char *const times[] = {"created_at", "decided_at", "expires_at"};
    json_t *view = json_object();
    for (size_t i = 0; i < COUNT_OF(copied); i++) {
        json_t *value = json_object_get(record, copied[i]);
        json_put(view, copied[i], value != NULL ? json_incref(value) : json_null());
    }
    json_put(view, "unlisted", json_boolean(approval_flag(record, "unlisted")));
    json_put(view, "read", json_boolean(approval_flag(record, "is_read")));
    put_text(view, "project", slice_of(json_text(record, "project")), SIZE_MAX);
    struct slice target = slice_of(json_text(record, "target"));
    json_put(view, "url", json_sprintf("%s%.*s", json_text(record, "origin"), SLICE_ARG(target)));
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        int64_t time = json_get_integer(record, times[i]);
        json_put(view, times[i], time != 0 ? json_time(time) : json_null());
    }
    if (with_preview)
        json_put(view, "preview", describe_preview(record));
    return view;
}

static uint16_t port_of(struct slice scheme, struct slice authority)
{
    struct slice host;
    uint16_t port = 0;
    return authority_split(authority, &host, &port) && port != 0
               ? port
               : scheme_port(slice_is(scheme, "http"));
}

void approval_audit(struct keeper *keeper, const char *event, const json_t *record,
                    const struct audit_field *more, size_t count)
{
    static const char *const names[] = {"request_id", "session", "owner",     "rule",
                                        "method",     "host",    "operation", "name"};
    struct slice target = slice_of(json_text(record, "target"));
    struct slice origin = slice_of(json_text(record, "origin"));
    struct slice scheme = slice_cut(&origin, ':');
    struct audit_field fields[MOST_AUDIT_FIELDS] = {
        AUDIT_TEXT("approval", json_text(record, "id")),
        AUDIT_SLICE("path", slice_head(slice_cut(&target, '?'), LONGEST_NAME)),
    };
    size_t used = 2;
    ENSURE(used + 2 + COUNT_OF(names) + count <= COUNT_OF(fields));
    fields[used++] = AUDIT_SLICE("scheme", scheme);
    fields[used++] = AUDIT_NUMBER("port", port_of(scheme, slice_skip(origin, strlen("//"))));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        fields[used++] = AUDIT_TEXT(names[i], json_text(record, names[i]));
    for (size_t i = 0; i < count; i++)
        fields[used++] = more[i];
    recorder_event(keeper->recorder, event, fields, used);
}
