#include "vault/capture.h"

#include "base/encode.h"
#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_KIND "vaultproxy-forensics "
#define FILE_HEADER FILE_KIND "1\n"
#define KEY_HEADER "vaultproxy-forensics-key 1\n"
#define BOX_HEADER "vaultproxy-evidence 1\n"
#define LARGEST_KEY_FILE 4096

static bool copy_id(struct slice id, char out[CAPTURE_ID_SIZE])
{
    for (size_t i = 0; i < id.len; i++) {
        if (!ascii_is_alnum(slice_at(id, i)) && slice_at(id, i) != '-')
            return false;
    }
    return id.len > 0 && slice_to_text(id, out, CAPTURE_ID_SIZE);
}

bool capture_name(struct capture *capture, struct slice session, struct slice request_id)
{
    return copy_id(session, capture->session) && copy_id(request_id, capture->request_id);
}

static char *path_of(const char *directory, const struct capture *capture)
{
    return must_format("%s/%lld.%s.%s", directory, (long long)capture->kept_at, capture->session,
                       capture->request_id);
}

uint64_t capture_size(struct slice sealed)
{
    return SLICE(FILE_HEADER).len + sealed.len;
}

bool capture_write(const char *directory, const struct capture *capture, struct slice sealed,
                   struct error *error)
{
    if (!file_make_directory(directory, 0700, error))
        return false;
    char *path = path_of(directory, capture);
    char *draft = must_format("%s/draft", directory);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool ok = (fd >= 0 && file_write_fd(fd, SLICE(FILE_HEADER)) && file_write_fd(fd, sealed) &&
               rename(draft, path) == 0) ||
              FAIL(error, "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    if (!ok)
        unlink(draft);
    free(draft);
    free(path);
    return ok;
}

bool capture_remove(const char *directory, const struct capture *capture, struct error *error)
{
    char *path = path_of(directory, capture);
    bool ok = unlink(path) == 0 || errno == ENOENT ||
              FAIL(error, "cannot remove %s: %s", path, strerror(errno));
    free(path);
    return ok;
}

static bool read_entry(DIR *listing, const char *name, struct capture *capture)
{
    struct slice rest = slice_of(name);
    uint64_t kept_at = 0;
    struct stat status;
    if (!slice_to_number(slice_cut(&rest, '.'), INT64_MAX, &kept_at))
        return false;
    struct slice session = slice_cut(&rest, '.');
    if (!capture_name(capture, session, rest) ||
        fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    capture->kept_at = (int64_t)kept_at;
    capture->size = (uint64_t)status.st_size;
    return S_ISREG(status.st_mode);
}

static int compare_ages(const void *a, const void *b)
{
    const struct capture *left = a;
    const struct capture *right = b;
    if (left->kept_at != right->kept_at)
        return left->kept_at < right->kept_at ? -1 : 1;
    return strcmp(left->request_id, right->request_id);
}

bool capture_list(const char *directory, struct capture **list, size_t *count, struct error *error)
{
    *list = NULL;
    *count = 0;
    DIR *listing = opendir(directory);
    if (listing == NULL)
        return errno == ENOENT || FAIL(error, "cannot read %s: %s", directory, strerror(errno));
    size_t room = 0;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        if (*count == room) {
            room = (2 * room) + 64;
            struct capture *grown = reallocarray(*list, room, sizeof *grown);
            ENSURE(grown != NULL);
            *list = grown;
        }
        *count += read_entry(listing, entry->d_name, &(*list)[*count]) ? 1 : 0;
    }
    closedir(listing);
    if (*count > 0)
        qsort(*list, *count, sizeof **list, compare_ages);
    return true;
}

struct key_pair {
    uint8_t public_key[crypto_box_PUBLICKEYBYTES], private_key[crypto_box_SECRETKEYBYTES];
};

bool capture_make_key(const char *key_file, struct buf *public_key, struct error *error)
{
    struct key_pair pair;
    struct buf text = {.secret = true};
    ENSURE(sodium_init() >= 0 && crypto_box_keypair(pair.public_key, pair.private_key) == 0);
    buf_add_text(&text, KEY_HEADER);
    base64_encode(&text, slice_make(pair.private_key, sizeof pair.private_key));
    buf_add_byte(&text, '\n');
    base64_encode(public_key, slice_make(pair.public_key, sizeof pair.public_key));
    ENSURE(!text.failed);
    bool ok = file_create(key_file, buf_slice(&text), 0600, error);
    explicit_bzero(&pair, sizeof pair);
    buf_free(&text);
    return ok;
}

static bool parse_key(struct slice text, struct key_pair *pair)
{
    struct buf bytes = {.secret = true};
    bool ok = slice_take_prefix(&text, KEY_HEADER) &&
              base64_decode(&bytes, slice_cut(&text, '\n')) &&
              buf_len(&bytes) == sizeof pair->private_key;
    if (ok)
        memcpy(pair->private_key, buf_slice(&bytes).ptr, sizeof pair->private_key);
    buf_free(&bytes);
    return ok && crypto_scalarmult_base(pair->public_key, pair->private_key) == 0;
}

static bool read_key(const char *key_file, struct key_pair *pair, struct error *error)
{
    struct buf text = {.secret = true, .limit = LARGEST_KEY_FILE};
    bool ok = file_read(key_file, &text, error) &&
              (parse_key(buf_slice(&text), pair) ||
               FAIL(error, "%s is not a key that `vaultctl forensics keygen` made", key_file));
    buf_free(&text);
    return ok;
}

static bool unseal(struct slice file, const struct key_pair *pair, struct buf *plain,
                   struct error *error)
{
    if (!slice_take_prefix(&file, FILE_HEADER))
        return FAIL(error, slice_starts(file, FILE_KIND)
                               ? "it was kept by a newer version of vaultproxy: upgrade"
                               : "its file is damaged");
    char *room = file.len > crypto_box_SEALBYTES ? buf_reserve(plain, file.len) : NULL;
    if (room == NULL || crypto_box_seal_open((uint8_t *)room, (const uint8_t *)file.ptr, file.len,
                                             pair->public_key, pair->private_key) != 0)
        return FAIL(error, "it was sealed to another key, or its file is damaged");
    buf_commit(plain, file.len - crypto_box_SEALBYTES);
    return true;
}

static bool unwrap(struct slice plain, struct buf *out, bool *is_whole, struct error *error)
{
    bool is_known = slice_take_prefix(&plain, BOX_HEADER);
    *is_whole = slice_take_prefix(&plain, "whole\n");
    if (!is_known || !(*is_whole || slice_take_prefix(&plain, "cut\n")))
        return FAIL(error, "its contents are in a form that this version cannot read: upgrade");
    buf_add(out, plain);
    return !out->failed || FAIL(error, "it is too large to read");
}

bool capture_open(const char *directory, const struct capture *capture, const char *key_file,
                  struct buf *out, bool *is_whole, struct error *error)
{
    struct key_pair pair;
    struct buf file = {0};
    struct buf plain = {.secret = true};
    char *path = path_of(directory, capture);
    ENSURE(sodium_init() >= 0);
    bool ok = read_key(key_file, &pair, error) && file_read(path, &file, error) &&
              unseal(buf_slice(&file), &pair, &plain, error) &&
              unwrap(buf_slice(&plain), out, is_whole, error);
    if (!ok)
        error_prefix(error, "cannot open request %s", capture->request_id);
    explicit_bzero(&pair, sizeof pair);
    buf_free(&plain);
    buf_free(&file);
    free(path);
    return ok;
}
