#include "gateway/session/keyring.h"

#include <stdlib.h>

#define SLOT_TAG 0x736c6f74

struct slot {
    uint32_t tag;
    struct keyring *keyring;
    struct keeper_call keeper_call;
    bool loaded;
    struct credential credential;
    struct arena arena;
};

struct keyring {
    struct worker *worker;
    const char *session_id;
    void (*on_loaded)(void *owner);
    void *owner;
    struct secrets *secrets;
    bool dropped_copies; /* of `secrets`, which masks slowly until it has the live values again */
    size_t missing, count;
    uint64_t changes;
    uint64_t generation; /* of the settings whose parent's password is among `secrets` */
    struct slot slots[];
};

bool dest_list_read(struct dest_list *dest_list, struct slice list, struct arena *arena)
{
    struct dest *items = arena_must_alloc(arena, ipc_list_count(list), sizeof *items);
    struct slice text;
    struct error error;
    *dest_list = (struct dest_list){.items = items};
    while (ipc_list_next(&list, &text)) {
        if (!dest_parse_stored(text, &items[dest_list->count], &error))
            return false;
        dest_list->count++;
    }
    return true;
}

bool dest_list_includes(const struct dest_list *dest_list, const struct endpoint *to)
{
    for (size_t i = 0; i < dest_list->count; i++) {
        if (dest_matches(&dest_list->items[i], to))
            return true;
    }
    return false;
}

static void add_slots(struct keyring *keyring, const struct profile *profile)
{
    for (size_t i = 0; i < profile->credential_count; i++) {
        const char *name = profile->credentials[i];
        size_t at = 0;
        while (at < keyring->count && strcmp(keyring->slots[at].credential.name, name) != 0)
            at++;
        if (at == keyring->count)
            keyring->slots[keyring->count++] =
                (struct slot){.tag = SLOT_TAG, .keyring = keyring, .credential.name = name};
    }
}

struct keyring *keyring_new(struct worker *worker, const char *session_id,
                            const struct profile *profile, const struct profile *first,
                            void (*on_loaded)(void *owner), void *owner)
{
    size_t most = profile->credential_count + (first != profile ? first->credential_count : 0);
    struct keyring *keyring = must_alloc(sizeof *keyring + most * sizeof(struct slot));
    *keyring = (struct keyring){
        .worker = worker, .session_id = session_id, .on_loaded = on_loaded, .owner = owner};
    add_slots(keyring, profile);
    add_slots(keyring, first);
    keyring->missing = keyring->count;
    return keyring;
}

/* Of a value that is halted, replaced or removed, only fingerprints may stay. */
static void drop_copies(struct keyring *keyring)
{
    if (keyring->secrets != NULL)
        secrets_drop_copies(keyring->secrets);
    keyring->dropped_copies = keyring->secrets != NULL;
}

static void slot_empty(struct slot *slot)
{
    struct keyring *keyring = slot->keyring;
    drop_copies(keyring);
    head_free(&slot->credential.fields);
    head_free(&slot->credential.query);
    arena_free(&slot->arena);
    slot->credential = (struct credential){.name = slot->credential.name};
    keyring->changes++;
    keyring->missing += slot->loaded;
    slot->loaded = false;
}

void keyring_free(struct keyring *keyring)
{
    if (keyring == NULL)
        return;
    for (size_t i = 0; i < keyring->count; i++) {
        keeper_call_cancel(keyring->worker, &keyring->slots[i].keeper_call);
        slot_empty(&keyring->slots[i]);
    }
    secrets_release(keyring->secrets);
    free(keyring);
}

static bool read_pairs(struct slice list, struct head *pairs)
{
    struct slice name;
    struct slice value;
    while (ipc_list_next(&list, &name)) {
        if (!ipc_list_next(&list, &value) || !head_add(pairs, name, value))
            return false;
    }
    return true;
}

static bool fields_are_sound(const struct head *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->fields[i];
        if (!http_is_token(field->name) || http_is_structural_field(field->name) ||
            !http_is_field_value(field->value))
            return false;
    }
    return true;
}

static bool read_aws_keys(struct slot *slot, struct slice given)
{
    struct sigv4_keys *keys = &slot->credential.aws;
    struct slice list;
    return given.len == 0 ||
           (arena_copy(&slot->arena, given, &list) && ipc_list_next(&list, &keys->id) &&
            ipc_list_next(&list, &keys->secret) && ipc_list_next(&list, &keys->token));
}

static bool read_ssh_identity(struct slot *slot, struct slice given)
{
    struct ssh_identity *ssh = &slot->credential.ssh;
    struct slice list;
    return given.len == 0 ||
           (arena_copy(&slot->arena, given, &list) && ipc_list_next(&list, &ssh->user) &&
            ipc_list_next(&list, &ssh->blob) && ipc_list_next(&list, &ssh->private_key) &&
            ipc_list_next(&list, &ssh->host_keys));
}

static bool read_postgres_login(struct slot *slot, struct slice given)
{
    struct credential *credential = &slot->credential;
    struct slice list;
    struct slice mode = {0};
    bool ok = given.len == 0 ||
              (arena_copy(&slot->arena, given, &list) &&
               ipc_list_next(&list, &credential->postgres.user) && ipc_list_next(&list, &mode) &&
               ipc_list_next(&list, &credential->postgres.required) &&
               ipc_list_next(&list, &credential->postgres.password));
    credential->postgres.plain = slice_is(mode, "disable");
    return ok;
}

static bool slot_fill(struct slot *slot, const struct ipc_credential *given)
{
    struct credential *credential = &slot->credential;
    struct slice client_cert;
    if (!arena_copy(&slot->arena, given->client_cert, &client_cert))
        return false;
    credential->client_cert = client_cert_read(credential->name, client_cert);
    credential->version = given->version;
    credential->usable = given->usable != 0;
    credential->good_until = (int64_t)given->good_until;
    credential->halted = given->halted != 0;
    credential->is_private = given->is_private != 0;
    credential->in_head = given->in_head != 0;
    return arena_copy(&slot->arena, given->holder, &credential->holder) &&
           (credential->halted || arena_copy(&slot->arena, given->secrets, &credential->values)) &&
           read_aws_keys(slot, given->aws) && read_ssh_identity(slot, given->ssh) &&
           read_postgres_login(slot, given->postgres) &&
           places_read(&credential->places, given->places, given->paths, &slot->arena) &&
           dest_list_read(&credential->dest_list, given->destinations, &slot->arena) &&
           read_pairs(given->fields, &credential->fields) &&
           read_pairs(given->query, &credential->query) && fields_are_sound(&credential->fields);
}

/* VALUES is an IPC list. Fails when memory has run out. */
static bool add_secrets(struct keyring *keyring, struct slice values)
{
    if (keyring->secrets == NULL)
        keyring->secrets = secrets_new(NULL, 0);
    bool ok = keyring->secrets != NULL;
    for (struct slice value; ok && ipc_list_next(&values, &value);)
        ok = secrets_add(keyring->secrets, value);
    return ok;
}

static void on_answer(void *asker, const struct ipc_message *answer)
{
    struct slot *slot = tag_check(asker, SLOT_TAG);
    struct credential *credential = &slot->credential;
    credential->state = answer_reason(answer, IPC_CREDENTIAL);
    if (credential->state == REASON_NONE && !slot_fill(slot, &answer->credential))
        credential->state = REASON_CREDENTIAL_DAMAGED;
    /* Even a missing credential needs the matcher, since it may be put while a stream is open. */
    if (!add_secrets(slot->keyring,
                     answer->type == IPC_CREDENTIAL ? answer->credential.secrets : SLICE("")))
        credential->state = REASON_OVERLOADED;
    if (credential->halted)
        drop_copies(slot->keyring);
    if (answer->type == IPC_REFUSED)
        credential->detail = slice_of(arena_must_text(&slot->arena, answer->refusal.detail));
    slot->loaded = true;
    if (--slot->keyring->missing == 0)
        slot->keyring->on_loaded(slot->keyring->owner);
}

bool keyring_load(struct keyring *keyring)
{
    for (size_t i = 0; keyring->missing > 0 && i < keyring->count; i++) {
        struct slot *slot = &keyring->slots[i];
        struct ipc_message message = {
            .type = IPC_ASK_CREDENTIAL,
            .ask = {slice_of(keyring->session_id), slice_of(slot->credential.name)}};
        if (!slot->loaded && slot->keeper_call.id == 0)
            keeper_call_ask(keyring->worker, &slot->keeper_call, message, on_answer, slot);
    }
    return keyring->missing == 0;
}

bool keyring_is_loaded(const struct keyring *keyring)
{
    return keyring->missing == 0;
}

bool keyring_is_concerned(const struct keyring *keyring, const char *owner,
                          const struct ipc_forget *notice)
{
    bool may_borrow =
        notice->is_shared != 0 &&
        (notice->tenant.len == 0 || slice_equal(notice->tenant, tenant_of(slice_of(owner))));
    for (size_t i = 0; i < keyring->count; i++) {
        const struct slot *slot = &keyring->slots[i];
        const struct credential *credential = &slot->credential;
        if (!slice_is(notice->name, credential->name))
            continue;
        /* A damaged credential could be anyone's. */
        return slice_is(notice->owner, owner) || (may_borrow && !credential->is_private) ||
               (slot->loaded && (slice_equal(credential->holder, notice->owner) ||
                                 credential->state == REASON_CREDENTIAL_DAMAGED));
    }
    return false;
}

void keyring_forget(struct keyring *keyring, struct slice name)
{
    bool was_loading = false;
    for (size_t i = 0; i < keyring->count; i++) {
        struct slot *slot = &keyring->slots[i];
        was_loading |= slot->keeper_call.id != 0;
        if (slice_is(name, slot->credential.name)) {
            /* An answer on its way may have been read before the change. */
            keeper_call_cancel(keyring->worker, &slot->keeper_call);
            slot_empty(slot);
        }
    }
    if (was_loading && keyring_load(keyring))
        keyring->on_loaded(keyring->owner);
}

void keyring_forget_all(struct keyring *keyring)
{
    for (size_t i = 0; i < keyring->count; i++)
        keyring_forget(keyring, slice_of(keyring->slots[i].credential.name));
}

static bool is_same_token(const struct slot *slot, const struct ipc_credential *given)
{
    const struct credential *known = &slot->credential;
    return slot->loaded && known->usable && known->version == given->version &&
           known->good_until == (int64_t)given->good_until;
}

void keyring_take(struct keyring *keyring, const char *name, const struct ipc_message *answer)
{
    for (size_t i = 0; i < keyring->count; i++) {
        struct slot *slot = &keyring->slots[i];
        if (strcmp(name, slot->credential.name) != 0 || is_same_token(slot, &answer->credential))
            continue;
        keeper_call_cancel(keyring->worker, &slot->keeper_call);
        slot_empty(slot);
        on_answer(slot, answer);
    }
}

uint64_t keyring_revision(const struct keyring *keyring)
{
    return keyring->changes + 1;
}

const struct credential *keyring_at(const struct keyring *keyring, size_t index)
{
    ENSURE(keyring->missing == 0);
    return index < keyring->count ? &keyring->slots[index].credential : NULL;
}

const struct credential *keyring_find(const struct keyring *keyring, const char *name)
{
    const struct credential *credential = NULL;
    for (size_t i = 0; (credential = keyring_at(keyring, i)) != NULL; i++) {
        if (strcmp(credential->name, name) == 0)
            break;
    }
    return credential;
}

enum reason keyring_secrets(struct keyring *keyring, struct secrets **secrets, const char **detail)
{
    const struct settings *settings = keyring->worker->settings;
    struct slice of_parent = buf_slice(&settings->parent_secrets);
    ENSURE(keyring->missing == 0);
    for (size_t i = 0; keyring->dropped_copies && i < keyring->count; i++) {
        if (!add_secrets(keyring, keyring->slots[i].credential.values))
            return REASON_OVERLOADED;
    }
    if ((keyring->generation != settings->generation || keyring->dropped_copies) &&
        of_parent.len > 0 && !add_secrets(keyring, of_parent))
        return REASON_OVERLOADED;
    keyring->generation = settings->generation;
    keyring->dropped_copies = false;
    *secrets = keyring->secrets;
    for (size_t i = 0; i < keyring->count; i++) {
        struct slot *slot = &keyring->slots[i];
        enum reason state = slot->credential.state;
        if (state == REASON_NONE || state == REASON_CREDENTIAL_MISSING)
            continue;
        /* A lack of memory may pass, so the next request asks again. */
        if (state == REASON_OVERLOADED)
            slot_empty(slot);
        *detail = slot->credential.detail.ptr;
        return state;
    }
    return REASON_NONE;
}
