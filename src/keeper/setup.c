#include "keeper/setup.h"

#include "base/file.h"

#include <stdlib.h>
#include <sys/stat.h>

bool setup_home(const struct paths *paths, struct vault_options *options, struct error *error)
{
    struct stat status;
    options->mode = STORE_CREATE;
    /* A passphrase file beside a new key file would protect nothing. */
    options->new_master = paths->passphrase_file != NULL ? MASTER_PASSPHRASE : MASTER_KEY_FILE;
    if (!file_make_directory(paths->home, 0700, error))
        return FAIL(error, "%s; give --home a place on a writable volume", error->text);
    return stat(paths->home, &status) != 0 || (status.st_mode & S_IWOTH) == 0 ||
           FAIL(error,
                "any user can write to the state directory %s: if it is a volume's top, give "
                "--home a directory below it, which will be made",
                paths->home);
}

static bool lies_within(const char *path, const char *directory)
{
    char *real = path != NULL ? realpath(path, NULL) : NULL;
    struct slice rest = slice_of(real);
    bool within = real != NULL && slice_take_prefix(&rest, directory) &&
                  (rest.len == 0 || slice_starts(rest, "/") || strcmp(directory, "/") == 0);
    free(real);
    return within;
}

bool setup_trust_directory(const struct paths *paths, struct error *error)
{
    const char *const secrets[] = {paths->home, paths->key_file, paths->passphrase_file,
                                   paths->manifest};
    if (paths->trust == NULL)
        return true;
    mode_t mask = umask(022);
    bool ok = file_make_directory(paths->trust, 0755, error);
    (void)umask(mask);
    char *real = ok ? realpath(paths->trust, NULL) : NULL;
    for (size_t i = 0; ok && real != NULL && i < COUNT_OF(secrets); i++) {
        if (lies_within(secrets[i], real))
            ok = FAIL(error,
                      "%s is for sandboxes to see, and would show them %s: give --export-trust a "
                      "directory of its own",
                      paths->trust, secrets[i]);
    }
    free(real);
    return ok;
}
