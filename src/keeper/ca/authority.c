#include "keeper/ca/authority.h"

#include "base/clock.h"
#include "base/file.h"
#include "ipc/messages.h"

#include <stdlib.h>

bool authority_exists(const struct vault *vault)
{
    return vault_has(vault, RECORD_META, SLICE(AUTHORITY_RECORD));
}

json_t *authority_make(const char *chain, const char *key_pem, struct error *error)
{
    struct buf certificate = {0};
    struct buf key = {.secret = true};
    json_t *record = NULL;
    if (chain != NULL
            ? ca_import(slice_of(chain), slice_of(key_pem), clock_wall(), &certificate, &key, error)
            : ca_create(clock_wall(), &certificate, &key, error)) {
        record = json_object();
        json_put(record, "certificate", json_string(buf_text(&certificate)));
        json_put(record, "key", json_bytes(buf_slice(&key)));
    }
    buf_free(&certificate);
    buf_free(&key);
    return record;
}

bool authority_create(struct vault *vault, struct error *error)
{
    json_t *record = authority_make(NULL, NULL, error);
    struct vault_change change = {RECORD_META, AUTHORITY_RECORD, record};
    bool ok = record != NULL && vault_commit_now(vault, &change, 1, error);
    json_decref(record);
    /* Another replica may have been quicker. */
    return ok || authority_exists(vault);
}

json_t *authority_read(const struct vault *vault, struct error *error)
{
    json_t *record = NULL;
    enum record_state state = vault_get(vault, RECORD_META, SLICE(AUTHORITY_RECORD), &record);
    if (state == RECORD_MISSING)
        error_format(error, "the vault has no CA: run `vaultctl init`");
    else if (state == RECORD_DAMAGED)
        error_format(error, "the CA's record is damaged: restore the vault from a backup");
    return record;
}

struct ca *authority_parse(const json_t *record, struct error *error)
{
    struct buf key = {.secret = true};
    ENSURE(json_get_bytes(record, "key", &key));
    struct ca *ca = ca_load(slice_of(json_text(record, "certificate")), buf_slice(&key), error);
    buf_free(&key);
    return ca;
}

struct ca *authority_load(const struct vault *vault, struct error *error)
{
    json_t *record = authority_read(vault, error);
    struct ca *ca = record != NULL ? authority_parse(record, error) : NULL;
    json_decref(record);
    return ca;
}

static struct slice root_of(const json_t *record)
{
    return ca_root(slice_of(json_text(record, "certificate")));
}

bool authority_certificate(const struct vault *vault, struct buf *out, struct error *error)
{
    json_t *record = authority_read(vault, error);
    bool found = record != NULL;
    struct slice next = root_of(json_object_get(record, "next"));
    buf_add(out, root_of(record));
    if (!slice_equal(next, root_of(record)))
        buf_add(out, next);
    json_decref(record);
    return found;
}

bool authority_mint(const struct ca *ca, struct slice host, struct buf *chain, int64_t *renew_at,
                    struct error *error)
{
    struct buf der = {0};
    bool ok = ca_mint(ca, host, clock_wall(), &der, renew_at, error);
    bool more = ok;
    for (size_t i = 0; more; i++) {
        ipc_list_add(chain, buf_slice(&der));
        buf_free(&der);
        more = ca_issuer(ca, i, &der);
    }
    buf_free(&der);
    return ok;
}

/* Whether the file holds exactly TEXT or, if TEXT is NULL, anything. */
static bool is_published(const struct paths *paths, const char *name, const struct slice *text)
{
    char *path = paths_in_home(paths, name);
    struct buf old = {0};
    struct error unused;
    bool is = file_read(path, &old, &unused) &&
              (text != NULL ? slice_equal(buf_slice(&old), *text) : buf_len(&old) > 0);
    buf_free(&old);
    free(path);
    return is;
}

/* Replacing a file needlessly would detach it from a container that has it mounted. */
bool authority_publish_file(const struct paths *paths, const char *name, struct slice text,
                            struct error *error)
{
    char *path = paths_in_home(paths, name);
    bool ok = is_published(paths, name, &text) || file_replace(path, text, 0644, error);
    free(path);
    return ok;
}

/* The trust store is slow to make. It is written first, so it is never older than the bundle. */
static bool publish_bundle(const struct paths *paths, struct slice bundle, struct error *error)
{
    if (is_published(paths, HOME_BUNDLE, &bundle) && is_published(paths, HOME_TRUST_STORE, NULL))
        return true;
    struct buf store = {0};
    bool ok = ca_trust_store(bundle, &store, error) &&
              authority_publish_file(paths, HOME_TRUST_STORE, buf_slice(&store), error) &&
              authority_publish_file(paths, HOME_BUNDLE, bundle, error);
    buf_free(&store);
    return ok;
}

/* These files are for apt and wget, which read the bundle's path from no environment variable. */
static bool publish_tool_settings(const struct paths *paths, struct error *error)
{
    char *apt = must_format("Acquire::https::CAInfo \"%s/" HOME_BUNDLE "\";\n", paths->home);
    char *wget = must_format("ca_certificate = %s/" HOME_BUNDLE "\n", paths->home);
    bool ok = authority_publish_file(paths, HOME_APT_CONFIG, slice_of(apt), error) &&
              authority_publish_file(paths, HOME_WGETRC, slice_of(wget), error);
    free(apt);
    free(wget);
    return ok;
}

bool authority_publish_roots(const struct paths *paths, struct slice roots, struct error *error)
{
    struct buf bundle = {0};
    bool ok = authority_publish_file(paths, HOME_CA, roots, error) &&
              ca_bundle_for_sandbox(roots, &bundle, error) &&
              publish_bundle(paths, buf_slice(&bundle), error) &&
              publish_tool_settings(paths, error);
    buf_free(&bundle);
    return ok;
}

static bool publish_all(const struct vault *vault, const struct paths *paths, struct error *error)
{
    struct buf roots = {0};
    bool ok = authority_certificate(vault, &roots, error) &&
              authority_publish_roots(paths, buf_slice(&roots), error);
    buf_free(&roots);
    return ok;
}

bool authority_publish(const struct vault *vault, const struct paths *paths, struct error *error)
{
    return publish_all(vault, paths, error) &&
           (paths->trust == NULL ||
            publish_all(vault, &(struct paths){.home = paths->trust}, error));
}
