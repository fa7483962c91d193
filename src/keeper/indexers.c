#include "keeper/indexers.h"

#include "keeper/approvals/approval_record.h"
#include "keeper/budgets/payer.h"
#include "keeper/core/groups.h"
#include "keeper/core/quota.h"
#include "keeper/credentials/manifest_plan.h"
#include "keeper/credentials/retired_secrets.h"
#include "keeper/pins/pin_record.h"
#include "keeper/sessions/pod.h"
#include "vault/credential/kind.h"

#include <stdlib.h>

#define FOREVER INT64_MAX

struct position_text {
    char text[POSITION_SIZE];
};

static struct position_text by_time(int64_t time, const char *name)
{
    struct position_text position;
    text_format(position.text, sizeof position.text, "%012jx%s", (uintmax_t)time, name);
    return position;
}

static void file_by_name(const struct filing *filing)
{
    filing_add(filing, GROUP_ALL, NULL, filing->name, FOREVER);
}

/* OWNER may be NULL. */
static void file_by_tenant(const struct filing *filing, const char *group, const char *owner,
                           const char *position, int64_t until)
{
    char tenant[OWNER_SIZE];
    if (slice_to_text(owner_tenant(owner), tenant, sizeof tenant) && tenant[0] != '\0')
        filing_add(filing, group, tenant, position, until);
}

static void file_needs(const struct filing *filing, const char *age, int64_t end)
{
    const json_t *session = filing->record;
    const json_t *ancestors = json_object_get(session, "ancestors");
    for (size_t i = 0; i < json_array_size(ancestors); i++)
        filing_add(filing, GROUP_DESCENDANTS, json_string_value(json_array_get(ancestors, i)), age,
                   end);
    filing_add(filing, GROUP_PROFILE, json_text(session, "digest"), age, end);
    if (json_text(session, "receipt") != NULL)
        filing_add(filing, GROUP_RECEIPT, json_text(session, "receipt"), age, end);
    if (json_object_get(session, "revoked_at") != NULL)
        return;
    json_t *names = json_object_get(session, "may_borrow");
    for (void *at = json_object_iter(names); at != NULL; at = json_object_iter_next(names, at))
        filing_add(filing, GROUP_USERS, json_object_iter_key(at), age, end);
}

static void file_pod(const struct filing *filing)
{
    int64_t seen_at = json_get_integer(filing->record, "seen_at");
    if (slice_starts(slice_of(filing->name), META_POD) && seen_at != 0)
        filing_add(filing, GROUP_BY_END, NULL, by_time(seen_at, filing->name).text, seen_at);
}

static void file_session(const struct filing *filing)
{
    const json_t *session = filing->record;
    struct position_text age = by_time(json_get_integer(session, "created_at"), filing->name);
    if (session == NULL) {
        filing_add(filing, GROUP_ALL, NULL, age.text, FOREVER);
        filing_add(filing, GROUP_DAMAGED, NULL, age.text, FOREVER);
        return;
    }
    int64_t revoked_at = json_get_integer(session, "revoked_at");
    int64_t end = revoked_at != 0 ? revoked_at : json_get_integer(session, "expires_at");
    struct position_text ending = by_time(end, filing->name);
    filing_add(filing, GROUP_ALL, NULL, age.text, end);
    filing_add(filing, GROUP_OWNER, json_text(session, "owner"), age.text, end);
    file_by_tenant(filing, GROUP_TENANT, json_text(session, "owner"), age.text, end);
    filing_add(filing, GROUP_BY_END, NULL, ending.text, end);
    file_needs(filing, age.text, end);
    quota_file(filing, json_text(session, "owner"),
               revoked_at == 0 ? session_serves_until(session) : end);
}

/* A tab sorts before all that a name can hold. MARK parts the two kinds that share a listing. */
static struct position_text file_by_owner(const struct filing *filing, char mark,
                                          char name[CREDENTIAL_NAME_SIZE])
{
    struct position_text position;
    const char *owner = credential_key_split(filing->name, name);
    text_format(position.text, sizeof position.text, "%s\t%.*s\t%c", name,
                SLICE_ARG(slice_of(owner)), mark);
    filing_add(filing, GROUP_ALL, NULL, position.text, FOREVER);
    filing_add(filing, GROUP_OWNER, owner, position.text, FOREVER);
    file_by_tenant(filing, GROUP_TENANT, owner, position.text, FOREVER);
    quota_file(filing, owner, FOREVER);
    return position;
}

static void file_by_manifest(const struct filing *filing)
{
    const char *manifest = manifest_of(filing->record);
    if (manifest == NULL)
        return;
    filing_add(filing, GROUP_APPLIED, NULL, filing->name, FOREVER);
    filing_add(filing, GROUP_MANIFEST, manifest, filing->name, FOREVER);
}

static void file_by_endpoint(const struct filing *filing, enum lending lending)
{
    const char *url = json_text(filing->record, "token_url");
    if (url == NULL)
        return;
    char *position = must_format("%s\t%c%s", filing->name, MARK_LENDING + (int)lending, url);
    filing_add(filing, GROUP_ENDPOINTS, NULL, position, FOREVER);
    free(position);
}

static void file_credential(const struct filing *filing)
{
    const json_t *record = filing->record;
    char name[CREDENTIAL_NAME_SIZE];
    struct position_text position = file_by_owner(filing, 'c', name);
    filing_add(filing, GROUP_NAME, name, position.text, FOREVER);
    if (json_text(record, "client") != NULL)
        filing_add(filing, GROUP_CLIENT, json_text(record, "client"), position.text, FOREVER);
    enum lending lending = lending_of(record);
    struct credential_key lent =
        lending_key(lending, name, credential_key_split(filing->name, name));
    if (lending != LENT_TO_NOBODY)
        filing_add(filing, GROUP_LENDERS, lent.text, position.text, FOREVER);
    file_by_endpoint(filing, lending);
    file_by_manifest(filing);
    if (!credential_is_local(record))
        return;
    filing_add(filing, GROUP_LOCAL, NULL, position.text, FOREVER);
    file_by_tenant(filing, GROUP_LOCAL, credential_key_split(filing->name, name), position.text,
                   FOREVER);
}

static void file_guard(const struct filing *filing)
{
    char name[CREDENTIAL_NAME_SIZE];
    (void)file_by_owner(filing, 'g', name);
    file_by_manifest(filing);
}

static void file_client(const struct filing *filing)
{
    file_by_name(filing);
    file_by_tenant(filing, GROUP_TENANT, json_text(filing->record, "tenant"), filing->name,
                   FOREVER);
    file_by_manifest(filing);
}

static void file_account(const struct filing *filing)
{
    struct account_name account;
    char id[SESSION_ID_SIZE];
    file_by_name(filing);
    if (!account_name_parse(slice_of(filing->name), &account))
        return;
    if (account.level == ACCOUNT_OF_OWNER)
        quota_file(filing, account.holder.ptr, FOREVER);
    else if (account_levels[account.level].is_of_session &&
             slice_to_text(account.holder, id, sizeof id))
        filing_add(filing, GROUP_SESSION, id, filing->name, FOREVER);
}

static void file_approval(const struct filing *filing)
{
    const json_t *record = filing->record;
    struct position_text age = by_time(json_get_integer(record, "created_at"), filing->name);
    int64_t until = approval_state_of(record) == APPROVAL_PENDING ? FOREVER : 0;
    filing_add(filing, GROUP_ALL, NULL, age.text, until);
    filing_add(filing, GROUP_OWNER, json_text(record, "owner"), age.text, until);
    file_by_tenant(filing, GROUP_TENANT, json_text(record, "owner"), age.text, until);
    quota_file(filing, json_text(record, "owner"), until);
}

static void file_pin(const struct filing *filing)
{
    const char *owner = json_text(filing->record, "owner");
    struct position_text position;
    text_format(position.text, sizeof position.text, "%.*s\t%.*s\t%s",
                SLICE_ARG(slice_head(slice_of(json_text(filing->record, "server")), 400)),
                SLICE_ARG(slice_head(slice_of(json_text(filing->record, "tool")), 400)),
                filing->name);
    filing_add(filing, GROUP_ALL, NULL, position.text, FOREVER);
    if (owner != NULL)
        filing_add(filing, GROUP_OWNER, owner, position.text, FOREVER);
    file_by_tenant(filing, GROUP_TENANT, owner, position.text, FOREVER);
    quota_file(filing, owner, FOREVER);
}

static void file_with_tenant(const struct filing *filing)
{
    file_by_name(filing);
    quota_file(filing, json_text(filing->record, "tenant"), FOREVER);
}

static void file_retired_secrets(const struct filing *filing)
{
    file_by_name(filing);
    quota_file(filing, retired_secrets_key_split(filing->name).owner, FOREVER);
}

static void file_stored_profile(const struct filing *filing)
{
    char name[CREDENTIAL_NAME_SIZE];
    struct position_text position = file_by_owner(filing, 'p', name);
    filing_add(filing, GROUP_NAME, name, position.text, FOREVER);
}

const struct indexer indexers[RECORD_KIND_COUNT] = {
    [RECORD_META] = {file_pod},
    [RECORD_SESSION] = {file_session},
    [RECORD_CREDENTIAL] = {file_credential},
    [RECORD_APPROVAL] = {file_approval},
    [RECORD_PIN] = {file_pin},
    [RECORD_GUARD] = {file_guard},
    [RECORD_ACCOUNT] = {file_account, .needs_only_names = true},
    [RECORD_STORED_PROFILE] = {file_stored_profile, .needs_only_names = true},
    [RECORD_CLIENT] = {file_client},
    [RECORD_TOKEN] = {file_with_tenant},
    [RECORD_PROFILE] = {file_with_tenant},
    [RECORD_FAMILY] = {file_by_name, .needs_only_names = true},
    [RECORD_IDEMPOTENCY] = {file_by_name, .needs_only_names = true},
    [RECORD_RETIRED_SECRETS] = {file_retired_secrets, .needs_only_names = true},
};
