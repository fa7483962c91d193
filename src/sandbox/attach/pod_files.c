#include "sandbox/attach/pod_files.h"

#include "keeper/ca/authority.h"

#include <stdlib.h>
#include <unistd.h>

static void add_export(struct buf *out, const char *name, struct slice value)
{
    buf_printf(out, "export %s='", name);
    for (size_t i = 0; i < value.len; i++) {
        if (slice_at(value, i) == '\'')
            buf_add_text(out, "'\\'");
        buf_add_byte(out, slice_at(value, i));
    }
    buf_add_text(out, "'\n");
}

bool pod_files_write(const char *directory, const json_t *page, struct error *error)
{
    const struct paths paths = {.home = (char *)directory};
    json_t *env = json_object_get(page, "env");
    const json_t *files = json_object_get(page, "files");
    struct buf exports = {0};
    struct buf listing = {0};
    for (void *at = json_object_iter(env); at != NULL; at = json_object_iter_next(env, at)) {
        if (text_is_word(slice_of(json_object_iter_key(at)), "_"))
            add_export(&exports, json_object_iter_key(at),
                       slice_of(json_string_value(json_object_iter_value(at))));
    }
    if (json_is_object(files))
        json_write(&listing, files, JSON_SORT_KEYS);
    else
        buf_add_text(&listing, "{}");
    bool ok = authority_publish_file(&paths, "env", buf_slice(&exports), error) &&
              authority_publish_file(&paths, "files.json", buf_slice(&listing), error) &&
              authority_publish_roots(&paths, slice_of(json_text(page, "ca_certificate")), error);
    buf_free(&exports);
    buf_free(&listing);
    return ok;
}

bool pod_files_exist(const char *directory)
{
    char *path = must_format("%s/" HOME_WGETRC, directory);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}
