#include "state/secret_files.h"

#include "base/encode.h"
#include "base/file.h"
#include "policy/presets/folder.h"
#include "vault/keys/key_file.h"

#include <dirent.h>
#include <stdlib.h>

static void visit_if_set(const char *path, file_visit *visit, void *context)
{
    if (path != NULL)
        visit(context, path);
}

/* An old key opens the backups of its time, and the next one may open the vault already. */
static void visit_other_keys(const char *key_file, file_visit *visit, void *context)
{
    const char *key_name = &strrchr(key_file, '/')[1];
    char *parent = file_parent(key_file);
    DIR *directory = opendir(parent);
    free(parent);
    if (directory == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        struct slice suffix = slice_of(entry->d_name);
        if (!slice_take_prefix(&suffix, key_name) ||
            !(slice_is(suffix, MASTER_NEXT_SUFFIX) || slice_starts(suffix, MASTER_OLD_SUFFIX)))
            continue;
        char *path = must_format("%s%.*s", key_file, SLICE_ARG(suffix));
        visit(context, path);
        free(path);
    }
    (void)closedir(directory);
}

void secret_files_of_store(const struct store_settings *store, file_visit *visit, void *context)
{
    struct slice query = slice_of(store->url);
    visit_if_set(store->password_file, visit, context);
    for ((void)slice_cut(&query, '?'); query.len > 0;) {
        struct slice value = slice_cut(&query, '&');
        struct slice key = slice_cut(&value, '=');
        struct buf path = {0};
        percent_decode(&path, value);
        if ((slice_is(key, "sslkey") || slice_is(key, "passfile")) && buf_len(&path) > 0)
            visit(context, buf_text(&path));
        buf_free(&path);
    }
}

void secret_files_visit(const struct paths *paths, const struct config *config, file_visit *visit,
                        void *context)
{
    const char *const named[] = {paths->key_file, paths->passphrase_file, paths->manifest,
                                 config->control.listen.key_file};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        visit_if_set(named[i], visit, context);
    for (size_t i = 0; i < config->listen_count; i++)
        visit_if_set(config->listen[i].key_file, visit, context);
    visit_other_keys(paths->key_file, visit, context);
    key_file_visit_tokens(paths->key_file, visit, context);
    secret_files_of_store(&config->store, visit, context);
    preset_folder_visit(config->presets, visit, context);
}
