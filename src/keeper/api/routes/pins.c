/* Shows MCP pins, and accepts or rejects changes. Workers keep no pins, so they are not told. */
#include "keeper/api/routes/routes.h"
#include "keeper/pins/pin_record.h"

static void route_pin_list(struct call *call)
{
    call_reply_listing(call, RECORD_PIN, pin_describe);
}

static bool find_pin(struct call *call, json_t **pin)
{
    return call_find_record(call, RECORD_PIN, pin, "no_such_pin",
                            "no tool's pin has that id: see `vaultctl mcp list`");
}

static void route_pin_show(struct call *call)
{
    json_t *pin = NULL;
    if (!find_pin(call, &pin))
        return;
    json_t *view = pin_describe(call->item, pin);
    json_put(view, "definition", pin_lines(pin, "definition"));
    json_put(view, "change", pin_lines(pin, "change"));
    json_decref(pin);
    call_reply(call, 200, view);
}

static void record_accept(struct call *call)
{
    record_pin(call->keeper, call->reply, "mcp_accept", NULL);
}

static void record_reject(struct call *call)
{
    record_pin(call->keeper, call->reply, "mcp_reject", NULL);
}

static void record_forget(struct call *call)
{
    record_pin(call->keeper, call->reply, "mcp_forget", NULL);
}

/* Stores PIN, or removes the pin if that is NULL. The call's reply must be set already. */
static void store(struct call *call, const json_t *pin, call_step *record)
{
    call->status = 200;
    call_commit(call, &(struct vault_change){RECORD_PIN, call->item, pin}, 1, record, NULL);
}

static void rule_on_change(struct call *call, bool accept)
{
    json_t *pin = NULL;
    if (!find_pin(call, &pin))
        return;
    if (json_object_get(pin, "change") == NULL) {
        call_refuse(call, 409, "not_changed",
                    pin != NULL ? "this tool has not changed since it was pinned"
                                : "this pin is damaged: remove it with `vaultctl mcp forget`");
        json_decref(pin);
        return;
    }
    if (accept) {
        json_put(pin, "definition", json_incref(json_object_get(pin, "change")));
        json_put(pin, "pinned_at", json_integer(clock_wall()));
    }
    (void)json_object_del(pin, "change");
    (void)json_object_del(pin, "changed_at");
    call->reply = pin_describe(call->item, pin);
    store(call, pin, accept ? record_accept : record_reject);
    json_decref(pin);
}

static void route_pin_accept(struct call *call)
{
    rule_on_change(call, true);
}

static void route_pin_reject(struct call *call)
{
    rule_on_change(call, false);
}

static void route_pin_forget(struct call *call)
{
    json_t *pin = NULL;
    if (!find_pin(call, &pin))
        return;
    call->reply = pin_describe(call->item, pin);
    json_put(call->reply, "state", json_string("forgotten"));
    json_decref(pin);
    store(call, NULL, record_forget);
}

const struct route pin_routes[] = {
    {"GET", "/v1/mcp/pins", TAKES_PAGE | FOR_APPROVALS, .handle = route_pin_list,
     .tenancy = TENANCY_LISTING},
    {"GET", "/v1/mcp/pins/", FOR_APPROVALS, .handle = route_pin_show, .tenancy = TENANCY_PIN},
    {"DELETE", "/v1/mcp/pins/", RECORDS | NEEDS_WRITE_LOCK | FOR_APPROVALS,
     .handle = route_pin_forget, .tenancy = TENANCY_PIN},
    {"POST", "/v1/mcp/pins/*/accept", RECORDS | NEEDS_WRITE_LOCK | FOR_APPROVALS,
     .handle = route_pin_accept, .tenancy = TENANCY_PIN},
    {"POST", "/v1/mcp/pins/*/reject", RECORDS | NEEDS_WRITE_LOCK | FOR_APPROVALS,
     .handle = route_pin_reject, .tenancy = TENANCY_PIN},
    {0},
};
