/* Searches this replica's audit log, on a thread, so that no request waits for the disk. */
#include "audit/search/page.h"
#include "base/background.h"
#include "base/encode.h"
#include "keeper/api/routes/routes.h"
#include "vault/sharing.h"

#include <sodium.h>

#define DEFAULT_LIMIT 100
#define MOST_SEARCHES 8
#define MOST_SEARCHES_OF_TENANTS 6
#define MOST_SEARCHES_OF_A_TENANT 2
#define LONE_REPLICA "local"
#define SEAL_SIZE crypto_aead_xchacha20poly1305_ietf_ABYTES

struct search {
    struct audit_page page;
    bool ok;
    struct error error;
};

/* A position says how much the log holds, so a caller gets it sealed. */
struct cursor {
    unsigned char nonce[crypto_aead_xchacha20poly1305_ietf_NPUBBYTES];
    unsigned char sealed[sizeof(struct audit_position) + SEAL_SIZE];
};

/* A process has one keeper, whose loop alone touches these. */
static unsigned char cursor_key[crypto_aead_xchacha20poly1305_ietf_KEYBYTES];
static const struct call *under_way[MOST_SEARCHES];

/* A cursor is good only for the same tenant and order. */
static size_t cursor_context(const struct audit_page *page, char out[OWNER_SIZE + 2])
{
    text_format(out, OWNER_SIZE + 2, "%c%s", page->oldest_first ? '<' : '>', page->tenant);
    return strlen(out);
}

static json_t *write_cursor(const struct audit_page *page)
{
    struct cursor cursor;
    char context[OWNER_SIZE + 2];
    char text[(2 * sizeof cursor) + 1];
    size_t length = cursor_context(page, context);
    randombytes_buf(cursor.nonce, sizeof cursor.nonce);
    crypto_aead_xchacha20poly1305_ietf_encrypt(
        cursor.sealed, NULL, (const unsigned char *)&page->position, sizeof page->position,
        (const unsigned char *)context, length, NULL, cursor.nonce, cursor_key);
    return json_string(
        sodium_bin2hex(text, sizeof text, (const unsigned char *)&cursor, sizeof cursor));
}

static bool read_cursor(struct audit_page *page, struct slice text, struct error *error)
{
    struct cursor cursor;
    char context[OWNER_SIZE + 2];
    size_t length = cursor_context(page, context);
    return (text.len == 2 * sizeof cursor &&
            sodium_hex2bin((unsigned char *)&cursor, sizeof cursor, text.ptr, text.len, NULL, NULL,
                           NULL) == 0 &&
            crypto_aead_xchacha20poly1305_ietf_decrypt(
                (unsigned char *)&page->position, NULL, NULL, cursor.sealed, sizeof cursor.sealed,
                (const unsigned char *)context, length, cursor.nonce, cursor_key) == 0) ||
           FAIL(error, "after must be the `next` of an earlier page in the same order, from this "
                       "replica since it last started: begin the search again");
}

static bool read_parameter(struct call *call, struct slice name, struct slice value,
                           struct error *error)
{
    struct audit_page *page = &((struct search *)call->state)->page;
    if (slice_is(name, "limit"))
        return listing_read_limit(call, value, error);
    if (slice_is(name, "order")) {
        page->oldest_first = slice_is(value, "oldest");
        return page->oldest_first || slice_is(value, "newest") ||
               FAIL(error, "order must be newest or oldest");
    }
    if (slice_is(name, "owner") && !slice_to_text(value, call->owner, sizeof call->owner))
        return FAIL(error, "the owner is too long, or has a NUL");
    return audit_filter_add(&page->filter, name, value, error);
}

/* Forms write a space as '+', which in an owner, a tag or a time is more likely to be itself. */
static void decode_value(struct buf *out, struct slice name, struct slice value)
{
    while (slice_is(name, "q") && slice_has(value, '+')) {
        percent_decode(out, slice_cut(&value, '+'));
        buf_add_byte(out, ' ');
    }
    percent_decode(out, value);
}

static bool read_search(struct call *call, struct slice query, struct error *error)
{
    struct audit_page *page = &((struct search *)call->state)->page;
    struct slice after = {0};
    bool ok = true;
    if (sodium_is_zero(cursor_key, sizeof cursor_key))
        randombytes_buf(cursor_key, sizeof cursor_key);
    page->tenant = call_tenant(call);
    while (ok && query.len > 0) {
        struct slice value = slice_cut(&query, '&');
        struct slice name = slice_cut(&value, '=');
        struct buf decoded = {0};
        decode_value(&decoded, name, value);
        if (slice_is(name, "after"))
            after = value;
        else
            ok = read_parameter(call, name, buf_slice(&decoded), error);
        buf_free(&decoded);
    }
    return ok && (after.ptr == NULL || read_cursor(page, after, error));
}

/* Each replica that has ever served has a checkpoint, and a log that only it can read. */
static json_t *describe_replicas(const struct keeper *keeper)
{
    bool is_shared = vault_is_shared(keeper->vault);
    const char *own = is_shared ? vault_replica(keeper->vault) : LONE_REPLICA;
    json_t *covered = json_array();
    json_t *missing = json_array();
    struct table_cursor cursor = {0};
    json_push(keeper->audits_to_stdout ? missing : covered, json_label(own));
    for (const char *key;
         is_shared && (key = vault_next(keeper->vault, RECORD_META, &cursor)) != NULL;) {
        struct slice rest = slice_of(key);
        if (!slice_is(slice_cut(&rest, '/'), META_CHECKPOINT))
            continue;
        const char *name = rest.len > 0 ? rest.ptr : REPLICA_FIRST;
        if (!slice_is(slice_of(own), name))
            json_push(missing, json_label(name));
    }
    return json_pack("{so so}", "covered", covered, "missing", missing);
}

static void set_page(struct call *call, json_t *items, json_t *next)
{
    call_set_reply(call, 200,
                   json_pack("{so so so s[]}", "items", items, "next", next, "replicas",
                             describe_replicas(call->keeper), "warnings"));
}

static void search_files(void *context)
{
    struct search *search = ((struct call *)tag_check(context, CALL_TAG))->state;
    search->ok = audit_page_read(&search->page, &search->error);
}

static void on_searched(void *context)
{
    struct call *call = tag_check(context, CALL_TAG);
    const struct search *search = call->state;
    const struct audit_page *page = &search->page;
    for (size_t i = 0; i < COUNT_OF(under_way); i++)
        under_way[i] = under_way[i] != call ? under_way[i] : NULL;
    if (!search->ok) {
        diag_log("warning: a search of the audit log failed: %s", search->error.text);
        call_refuse(call, 503, "audit_unavailable", "the audit log's directory cannot be read");
        return;
    }
    set_page(call, page->items, page->has_more ? write_cursor(page) : json_null());
    if (page->met_damage)
        call_warn(call, "damaged lines or unreadable files were passed over: see `vaultctl audit "
                        "verify`");
    call_finish(call);
}

/* Tenants never take the last places, which are the operator's. */
static bool take_place(const struct call *call)
{
    size_t own = 0;
    size_t of_tenants = 0;
    const struct call **place = NULL;
    for (size_t i = 0; i < COUNT_OF(under_way); i++) {
        if (under_way[i] == NULL) {
            place = &under_way[i];
            continue;
        }
        of_tenants += call_has_tenant(under_way[i]);
        own += strcmp(call_tenant(under_way[i]), call_tenant(call)) == 0;
    }
    if (place == NULL || (call_has_tenant(call) && (own >= MOST_SEARCHES_OF_A_TENANT ||
                                                    of_tenants >= MOST_SEARCHES_OF_TENANTS)))
        return false;
    *place = call;
    return true;
}

static void route_audit_search(struct call *call)
{
    struct keeper *keeper = call->keeper;
    struct audit_page *page = &((struct search *)call->state)->page;
    if (keeper->audits_to_stdout) {
        set_page(call, json_array(), json_null());
        call_warn(call, "nothing was searched, since the audit log goes to standard output: give "
                        "the collector's files to `vaultctl audit search`");
        call_finish(call);
        return;
    }
    if (!take_place(call)) {
        call_refuse(call, 503, "overloaded", "too many searches are under way: try again soon");
        return;
    }
    page->directory = keeper->paths->home;
    page->prefix = HOME_AUDIT;
    page->limit = call->limit != 0 ? call->limit : DEFAULT_LIMIT;
    if (keeper->searcher == NULL)
        keeper->searcher = background_new(keeper->base);
    background_run(keeper->searcher, search_files, on_searched, call);
}

static void free_search(void *state)
{
    audit_filter_free(&((struct search *)state)->page.filter);
}

const struct route audit_routes[] = {
    {"GET", "/v1/audit", FOR_AUDIT, .handle = route_audit_search, .tenancy = TENANCY_BY_HANDLER,
     .read_query = read_search, .state_size = sizeof(struct search), .free_state = free_search},
    {0},
};
