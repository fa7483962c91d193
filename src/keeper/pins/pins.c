#include "keeper/pins/pins.h"

#include "keeper/core/groups.h"
#include "keeper/core/quota.h"
#include "keeper/pins/pin_record.h"
#include "keeper/replica/replica.h"
#include "keeper/sessions/session.h"
#include "vault/credential/credential.h"
#include "vault/sharing.h"

#include <stdlib.h>

#define LISTING_TAG 0x70696e72
#define LONGEST_NAME 512
#define MOST_ASKED 64
#define MOST_WAITING_BYTES ((size_t)64 << 20)
/* A hostile server must not fill the store, nor take all the room from the others. */
#define MOST_PINS_OF_A_SERVER 1024
#define MOST_BYTES_OF_A_SERVER ((size_t)8 << 20)
#define MOST_BYTES_OF_AN_OWNER ((size_t)32 << 20)
#define MOST_BYTES ((size_t)128 << 20)
/* An owner may have this much even if the others have taken all the room. */
#define ASSURED_BYTES_OF_AN_OWNER ((size_t)1 << 20)

/* The tools of one listing. */
struct tool_listing {
    uint32_t tag;
    struct keeper *keeper;
    struct asker asker;
    char session[SESSION_ID_SIZE], owner[OWNER_SIZE], server[LONGEST_NAME];
    struct buf tools; /* an IPC list: name, definition... */
    json_t *records;  /* by id: those to be stored */
    bool is_measured;
    size_t server_pins, server_bytes, owner_bytes, all_bytes;
    size_t new_pins, new_bytes;
};

static size_t listing_size(const struct tool_listing *listing)
{
    return sizeof *listing + buf_len(&listing->tools);
}

static void listing_free(void *context)
{
    struct tool_listing *listing = tag_check(context, LISTING_TAG);
    listing->keeper->listing_bytes -= listing_size(listing);
    buf_free(&listing->tools);
    json_decref(listing->records);
    listing->tag = 0;
    free(listing);
}

static bool is_another_owners(const struct vault *vault, const char *id, const char *owner)
{
    json_t *pin = NULL;
    bool is = vault_get(vault, RECORD_PIN, slice_of(id), &pin) == RECORD_FOUND &&
              !slice_is(slice_of(json_text(pin, "owner")), owner);
    json_decref(pin);
    return is;
}

/*
 * A tenant chooses its owners' names, and could find one whose digits are another owner's. A pin
 * that has had to take its spare id keeps it, even once the usual one is free.
 */
static void choose_id(const struct vault *vault, const char *owner, struct slice server,
                      struct slice tool, char id[PIN_ID_SIZE])
{
    if (owner == NULL) {
        pin_id(NULL, server, tool, id);
        return;
    }
    pin_spare_id(owner, server, tool, id);
    if (vault_has(vault, RECORD_PIN, slice_of(id)) && !is_another_owners(vault, id, owner))
        return;
    pin_id(owner, server, tool, id);
    if (is_another_owners(vault, id, owner))
        pin_spare_id(owner, server, tool, id);
}

/* An id is short, so another tool's pin may have it; that counts as damage. */
static enum record_state get_pin(const struct vault *vault, const char *owner, struct slice server,
                                 struct slice tool, json_t **pin)
{
    char id[PIN_ID_SIZE];
    choose_id(vault, owner, server, tool, id);
    enum record_state state = vault_get(vault, RECORD_PIN, slice_of(id), pin);
    if (state != RECORD_FOUND ||
        (slice_equal(slice_of(owner), slice_of(json_text(*pin, "owner"))) &&
         slice_equal(server, slice_of(json_text(*pin, "server"))) &&
         slice_equal(tool, slice_of(json_text(*pin, "tool")))))
        return state;
    json_decref(*pin);
    *pin = NULL;
    return RECORD_DAMAGED;
}

/* Finds the owner's own pin, or else the shared one. */
static enum record_state find_pin(const struct vault *vault, const char *owner, struct slice server,
                                  struct slice tool, json_t **pin)
{
    enum record_state state = get_pin(vault, owner, server, tool, pin);
    return state != RECORD_MISSING ? state : get_pin(vault, NULL, server, tool, pin);
}

static bool has_definition(const json_t *pin, struct slice definition)
{
    struct buf pinned = {0};
    bool same =
        json_get_bytes(pin, "definition", &pinned) && slice_equal(buf_slice(&pinned), definition);
    buf_free(&pinned);
    return same;
}

/*
 * Answers with the state of each tool's pin. If IS_LISTING, each name in TOOLS is followed by its
 * definition, and the answer carries no definitions.
 */
static void tell_pins(struct keeper *keeper, struct asker asker, const char *owner,
                      struct slice server, struct slice tools, bool is_listing)
{
    struct buf pins = {0};
    for (struct slice tool, seen = {0};
         ipc_list_next(&tools, &tool) && (!is_listing || ipc_list_next(&tools, &seen));) {
        json_t *pin = NULL;
        struct buf definition = {0};
        bool is_missing = find_pin(keeper->vault, owner, server, tool, &pin) == RECORD_MISSING;
        bool holds =
            pin_holds(pin) && (is_listing ? has_definition(pin, seen)
                                          : json_get_bytes(pin, "definition", &definition));
        const char *state = holds ? IPC_PIN_HOLDS : IPC_PIN_CHANGED;
        ipc_list_add(&pins, slice_of(is_missing ? IPC_PIN_NONE : state));
        ipc_list_add(&pins, buf_slice(&definition));
        buf_free(&definition);
        json_decref(pin);
    }
    if (pins.failed)
        workers_refuse(keeper->workers, asker, REASON_OVERLOADED, NULL);
    else
        workers_answer(keeper->workers, asker,
                       (struct ipc_message){.type = IPC_PINS, .pins = {buf_slice(&pins)}});
    buf_free(&pins);
}

static void answer_listing(struct tool_listing *listing)
{
    tell_pins(listing->keeper, listing->asker, listing->owner, slice_of(listing->server),
              buf_slice(&listing->tools), true);
    listing_free(listing);
}

static void on_replicas_confirmed(void *context)
{
    struct tool_listing *listing = tag_check(context, LISTING_TAG);
    listing->keeper->unconfirmed_listings--;
    answer_listing(listing);
}

static void record_pins(const struct tool_listing *listing)
{
    json_t *pins = listing->records;
    for (void *at = json_object_iter(pins); at != NULL; at = json_object_iter_next(pins, at)) {
        const json_t *pin = json_object_iter_value(at);
        json_t *view = pin_describe(json_object_iter_key(at), pin);
        record_pin(listing->keeper, view, pin_holds(pin) ? "mcp_pin" : "mcp_change",
                   listing->session);
        json_decref(view);
    }
}

static void on_stored(void *context, const struct error *error)
{
    struct tool_listing *listing = tag_check(context, LISTING_TAG);
    struct keeper *keeper = listing->keeper;
    if (error == NULL || !vault_is_shared(keeper->vault))
        record_pins(listing);
    if (error != NULL) {
        keeper_complain(keeper, "MCP pins were not stored, so a listing is withheld: %s",
                        error->text);
        workers_refuse(keeper->workers, listing->asker, REASON_STORE_UNAVAILABLE, NULL);
        listing_free(listing);
    } else if (json_object_size(listing->records) > 0 || keeper->unconfirmed_listings > 0) {
        /* A listing that changes nothing may rely on pins that the other replicas still lack. */
        keeper->unconfirmed_listings++;
        replicas_await(keeper, on_replicas_confirmed, listing);
    } else {
        answer_listing(listing);
    }
}

static void measure(const struct vault *vault, struct tool_listing *listing)
{
    char own[PIN_ID_SIZE];
    pin_id(listing->owner, slice_of(listing->server), SLICE(""), own);
    listing->all_bytes += vault_bytes(vault, RECORD_PIN);
    for (struct index_walk walk = {RECORD_PIN, GROUP_OWNER, .detail = listing->owner};
         index_walk_next(vault, &walk);) {
        size_t size = vault_sealed(vault, RECORD_PIN, slice_of(walk.name)).len;
        bool is_servers = strncmp(walk.name, own, PIN_SERVER_DIGITS) == 0;
        listing->owner_bytes += size;
        listing->server_bytes += is_servers ? size : 0;
        listing->server_pins += is_servers;
    }
    listing->is_measured = true;
}

static bool take_room(const struct vault *vault, struct tool_listing *listing, size_t size)
{
    if (!listing->is_measured)
        measure(vault, listing);
    listing->server_pins++;
    listing->server_bytes += size;
    listing->owner_bytes += size;
    listing->all_bytes += size;
    return listing->server_pins <= MOST_PINS_OF_A_SERVER &&
           listing->server_bytes <= MOST_BYTES_OF_A_SERVER &&
           listing->owner_bytes <= (listing->all_bytes <= MOST_BYTES ? MOST_BYTES_OF_AN_OWNER
                                                                     : ASSURED_BYTES_OF_AN_OWNER);
}

static bool take_quota(struct keeper *keeper, struct tool_listing *listing, size_t size)
{
    char tenant[OWNER_SIZE];
    struct error error;
    tenant_declared_for(keeper, listing->owner, tenant);
    listing->new_bytes += size;
    if (tenant_quota_check(keeper, tenant, QUOTA_PINS, ++listing->new_pins, listing->new_bytes,
                           &error))
        return true;
    keeper_complain(keeper, "new tools of %s stay hidden, since %s", listing->server, error.text);
    return false;
}

/* Returns NULL if there is no room for another pin. */
static json_t *make_pin(struct keeper *keeper, struct tool_listing *listing, struct slice tool,
                        struct slice definition)
{
    if (!take_quota(keeper, listing, definition.len))
        return NULL;
    if (!take_room(keeper->vault, listing, definition.len)) {
        keeper_complain(keeper,
                        "there is no room to pin more tools of %s, so they stay hidden: make some "
                        "with `vaultctl mcp forget`",
                        listing->server);
        return NULL;
    }
    json_t *pin = json_object();
    json_put(pin, "server", json_string(listing->server));
    json_put(pin, "tool", json_stringn(tool.ptr, tool.len));
    json_put(pin, "definition", json_bytes(definition));
    json_put(pin, "pinned_at", json_integer(clock_wall()));
    return pin;
}

/* A change to a shared pin is kept in a copy that is the owner's own. */
static void note_tool(struct keeper *keeper, struct tool_listing *listing, struct slice tool,
                      struct slice definition)
{
    char id[PIN_ID_SIZE];
    struct slice server = slice_of(listing->server);
    choose_id(keeper->vault, listing->owner, server, tool, id);
    json_t *pin = json_incref(json_object_get(listing->records, id));
    bool must_store = false;
    if (pin == NULL &&
        find_pin(keeper->vault, listing->owner, server, tool, &pin) == RECORD_MISSING) {
        pin = make_pin(keeper, listing, tool, definition);
        must_store = pin != NULL;
    } else if (pin_holds(pin) && !has_definition(pin, definition)) {
        json_put(pin, "change", json_bytes(definition));
        json_put(pin, "changed_at", json_integer(clock_wall()));
        must_store = true;
    }
    if (must_store) {
        json_put(pin, "version", json_integer(PIN_VERSION));
        json_put(pin, "owner", json_string(listing->owner));
        json_put(listing->records, id, json_incref(pin));
    }
    json_decref(pin);
}

static void prepare(void *context, struct write_batch *batch)
{
    struct tool_listing *listing = tag_check(context, LISTING_TAG);
    struct slice tools = buf_slice(&listing->tools);
    json_t *pins = listing->records;
    for (struct slice tool, seen; ipc_list_next(&tools, &tool) && ipc_list_next(&tools, &seen);)
        note_tool(listing->keeper, listing, tool, seen);
    for (void *at = json_object_iter(pins); at != NULL; at = json_object_iter_next(pins, at))
        write_batch_add(batch, RECORD_PIN, json_object_iter_key(at), json_object_iter_value(at));
    /* A changed tool must be denied even if the change cannot be stored. */
    batch->withdraws = true;
}

static void enqueue(struct keeper *keeper, struct asker asker, const char *owner,
                    const struct ipc_tools *question)
{
    static const struct write_ops ops = {prepare, on_stored, listing_free};
    bool has_room = keeper->listing_bytes <= MOST_WAITING_BYTES;
    struct tool_listing *listing = must_alloc(sizeof *listing);
    *listing = (struct tool_listing){
        .tag = LISTING_TAG, .keeper = keeper, .asker = asker, .records = json_object()};
    text_format(listing->session, sizeof listing->session, "%.*s", SLICE_ARG(question->session));
    text_format(listing->owner, sizeof listing->owner, "%s", owner);
    text_format(listing->server, sizeof listing->server, "%.*s", SLICE_ARG(question->server));
    buf_add(&listing->tools, question->tools);
    keeper->listing_bytes += listing_size(listing);
    if (has_room && !listing->tools.failed) {
        writes_submit(keeper->writes, &ops, listing);
    } else {
        workers_refuse(keeper->workers, asker, REASON_OVERLOADED, NULL);
        listing_free(listing);
    }
}

static bool is_name(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (slice_at(text, i) < ' ' || slice_at(text, i) > '~')
            return false;
    }
    return text.len > 0 && text.len < LONGEST_NAME;
}

static bool is_sound(const struct ipc_tools *question, bool is_listing)
{
    struct slice tools = question->tools;
    for (struct slice item; ipc_list_next(&tools, &item);) {
        if (!is_name(item) || (is_listing && !ipc_list_next(&tools, &item)))
            return false;
    }
    return tools.len == 0 && is_name(question->server) &&
           (is_listing || ipc_list_count(question->tools) <= MOST_ASKED);
}

bool pins_answer(struct keeper *keeper, struct asker asker, const struct ipc_message *question)
{
    const struct ipc_tools *tools = &question->tools;
    bool is_listing = question->type == IPC_PIN_TOOLS;
    if (!is_sound(tools, is_listing))
        return false;
    struct session_record session;
    enum reason standing = session_open(keeper->vault, tools->session, clock_wall(), &session);
    if (standing != REASON_NONE)
        workers_refuse(keeper->workers, asker, standing, NULL);
    else if (is_listing)
        enqueue(keeper, asker, session.owner, tools);
    else
        tell_pins(keeper, asker, session.owner, tools->server, tools->tools, false);
    session_close(&session);
    return true;
}
