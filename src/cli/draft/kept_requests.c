#include "cli/draft/kept_requests.h"

void kept_requests_define(struct scratch *scratch)
{
    scratch_define(scratch,
                   "CREATE TABLE requests (profile, number, credential, host, port, scheme, method,"
                   "  path, reason, bytes_up, websocket, asked, learned, unlisted, is_address,"
                   "  PRIMARY KEY (profile, number)) WITHOUT ROWID");
}

static bool is_new(struct scratch *scratch, const struct logged_request *request)
{
    struct buf key = {0};
    logged_request_describe(&key, request);
    buf_printf(&key, " %d%d%d%d %s %.*s", request->websocket, request->asked, request->learned,
               logged_request_lacked_rule(request), request->profile,
               SLICE_ARG(slice_of(request->credential)));
    bool is_first = scratch_is_new(scratch, buf_slice(&key));
    buf_free(&key);
    return is_first;
}

void kept_requests_add(struct scratch *scratch, int64_t number,
                       const struct logged_request *request)
{
    if (!is_new(scratch, request))
        return;
    const struct scratch_value values[] = {
        SCRATCH_BYTES(slice_of(request->profile)),
        SCRATCH_NUMBER(number),
        SCRATCH_BYTES(slice_of(request->credential)),
        SCRATCH_BYTES(slice_of(request->to.host.name)),
        SCRATCH_NUMBER(request->to.port),
        SCRATCH_BYTES(slice_of(endpoint_scheme(&request->to))),
        SCRATCH_BYTES(request->method),
        SCRATCH_BYTES(request->path),
        SCRATCH_NUMBER(request->reason),
        SCRATCH_NUMBER(request->bytes_up),
        SCRATCH_NUMBER(request->websocket),
        SCRATCH_NUMBER(request->asked),
        SCRATCH_NUMBER(request->learned),
        SCRATCH_NUMBER(request->unlisted),
        SCRATCH_NUMBER(request->to.host.is_address),
    };
    (void)scratch_run(scratch, "INSERT INTO requests VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                      values);
}

struct sqlite3_stmt *kept_requests_after(struct scratch *scratch, const char *profile,
                                         int64_t after)
{
    return scratch_query(scratch,
                         "SELECT * FROM requests WHERE profile = ? AND number > ? ORDER BY number",
                         SCRATCH_VALUES(SCRATCH_BYTES(slice_of(profile)), SCRATCH_NUMBER(after)));
}

int64_t kept_requests_next(struct scratch *scratch, struct sqlite3_stmt *query,
                           struct logged_request *request)
{
    if (!scratch_next(scratch, query))
        return 0;
    struct slice credential = scratch_bytes(query, 2);
    *request = (struct logged_request){
        .profile = scratch_bytes(query, 0).ptr,
        .credential = credential.len > 0 ? credential.ptr : NULL,
        .to = {.host.is_address = scratch_number(query, 14) != 0,
               .port = (uint16_t)scratch_number(query, 4)},
        .method = scratch_bytes(query, 6),
        .path = scratch_bytes(query, 7),
        .reason = (enum reason)scratch_number(query, 8),
        .bytes_up = (uint64_t)scratch_number(query, 9),
        .websocket = scratch_number(query, 10) != 0,
        .asked = scratch_number(query, 11) != 0,
        .learned = scratch_number(query, 12) != 0,
        .unlisted = scratch_number(query, 13) != 0,
    };
    ENSURE(endpoint_set_scheme(&request->to, scratch_bytes(query, 5)));
    struct host *host = &request->to.host;
    ENSURE(slice_to_text(scratch_bytes(query, 3), host->name, sizeof host->name));
    return scratch_number(query, 1);
}
