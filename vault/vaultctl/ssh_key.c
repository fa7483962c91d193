#include "vault/vaultctl/ssh_key.h"

#include "base/file.h"
#include "src/base/secret_text.h"
#include "vault/vaultctl/put_common.h"

#include <unistd.h>

#define LARGEST_HOST_KEYS ((size_t)512 << 10)

static bool has_ssh_host(const struct args *args)
{
    bool found = false;
    for (size_t i = 0; args_nth(args, "host", i) != NULL; i++)
        found |= slice_starts_nocase(slice_trim(slice_of(args_nth(args, "host", i))), "ssh://");
    return found;
}

bool read_ssh_options(const struct args *args, json_t *body, struct error *error)
{
    const char *path = args_value(args, "host-key");
    if (!has_ssh_host(args))
        return path == NULL || FAIL(error, "--host-key needs a host such as ssh://git.example.com");
    if (!args_has(args, "user"))
        return FAIL(error, "--user is missing: an SSH key logs in as one user, such as git");
    if (path == NULL)
        return FAIL(error, "--host-key is missing: give a file with the host's public keys, such "
                           "as your known_hosts or the checked output of ssh-keyscan");
    struct buf text = {.secret = true, .limit = LARGEST_HOST_KEYS};
    bool ok = file_read(path, &text, error);
    secret_text_decode(&text);
    json_t *value = ok ? secret_text_to_json(path, buf_slice(&text), error) : NULL;
    if (value != NULL)
        json_put(body, "host_key", value);
    json_put(body, "kind", json_string("ssh-key"));
    buf_free(&text);
    return value != NULL;
}

bool read_ssh_key(json_t *body, struct error *error)
{
    return isatty(STDIN_FILENO)
               ? FAIL(error, "give the private key's file as standard input: < id_ed25519")
               : read_text_input("", body, "ssh_key", error);
}
