#include "vault/vaultctl/client_cert.h"

#include "base/file.h"
#include "src/base/secret_text.h"
#include "vault/credential/client_cert.h"
#include "vault/vaultctl/put_common.h"

#include <unistd.h>

/* The member holds the file's path until now. */
static bool read_pem(json_t *body, const char *member, struct error *error)
{
    const char *path = json_text(body, member);
    struct buf text = {.secret = true, .limit = LARGEST_CLIENT_PEM};
    if (path == NULL)
        return true;
    bool ok = file_read(path, &text, error);
    secret_text_decode(&text);
    struct slice pem = buf_slice(&text);
    pem = slice_skip(pem, slice_search(pem, SLICE("-----BEGIN ")));
    if (ok && pem.len == 0)
        ok = FAIL(error,
                  "%s is not in PEM: convert a .p12 or .pfx with `openssl pkcs12 -noenc -in FILE`, "
                  "and DER with `openssl x509` or `openssl pkey`",
                  path);
    json_t *value = ok ? secret_text_to_json(path, pem, error) : NULL;
    if (value != NULL)
        json_put(body, member, value);
    buf_free(&text);
    return value != NULL;
}

bool read_client_cert(json_t *body, struct error *error)
{
    return read_pem(body, "client_cert", error) && read_pem(body, "client_key", error);
}

/* Any member but these says where a secret goes. */
static bool places_secret(json_t *body)
{
    static const char *const others[] = {"hosts", "shared", "tenant", "client_cert", "client_key"};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        count += json_object_get(body, others[i]) != NULL;
    return json_object_size(body) > count;
}

bool read_secret_beside_cert(const struct args *args, json_t *body, body_reader *read_secret,
                             struct error *error)
{
    if (!args_has(args, "client-cert") || args_has(args, "with-secret") || places_secret(body))
        return read_secret(args, body, error);
    if (!isatty(STDIN_FILENO) && !read_text_input("", body, "secret", error))
        return false;
    if (slice_of(json_text(body, "secret")).len == 0) {
        (void)json_object_del(body, "secret");
        json_put(body, "kind", json_string("client-cert"));
        diag_log("the certificate stands alone; to send a secret too, pipe that in or give "
                 "--with-secret");
    }
    return true;
}
