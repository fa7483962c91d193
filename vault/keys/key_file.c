#include "vault/keys/key_file.h"

#include "base/clock.h"
#include "base/file.h"
#include "os/child.h"
#include "os/spawn.h"
#include "src/base/secret_text.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define READING_TAG 0x6b657972
#define ENTRY_VERSION 1
#define LARGEST_INPUT 65536
#define PATIENCE_MS (30 * SECOND_MS)
#define BLANKS " \t\r\n"

struct key_reading {
    uint32_t tag;
    struct event_base *base;
    char *path;
    bool with_next, is_cancelled;
    struct buf text;
    struct slice rest; /* of `text` */
    struct child *child;
    bool child_is_helper;
    struct key_list *keys;
    key_file_done *done;
    void *context;
};

static void note_failure(struct key_list *keys, const struct error *error)
{
    if (!keys->has_failed)
        keys->failure = *error;
    keys->has_failed = true;
}

static struct slice skip_blanks(struct slice text)
{
    while (text.len > 0 && slice_has(SLICE(BLANKS), text.ptr[0]))
        text = slice_skip(text, 1);
    return text;
}

static bool take_key(struct slice *rest, struct key_list *keys)
{
    const char *end = NULL;
    size_t length = 0;
    if (keys->count == KEY_FILE_MOST_KEYS || !slice_take_prefix(rest, KEY_FILE_PREFIX) ||
        sodium_hex2bin(keys->keys[keys->count], KEY_SIZE, rest->ptr, rest->len, "\r\n", &length,
                       &end) != 0 ||
        length != KEY_SIZE)
        return false;
    keys->count++;
    *rest = skip_blanks(slice_skip(*rest, (size_t)(end - rest->ptr)));
    return true;
}

static json_t *take_object(struct slice *rest)
{
    json_error_t where;
    json_t *entry =
        json_loadb(rest->ptr, rest->len, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &where);
    *rest = entry != NULL ? skip_blanks(slice_skip(*rest, (size_t)where.position)) : SLICE("");
    return entry;
}

static bool take_keys(struct buf *text, struct key_list *keys, struct error *error)
{
    secret_text_decode(text);
    struct slice rest = secret_text_trim(buf_slice(text));
    do {
        if (!take_key(&rest, keys))
            return FAIL(error, "gave no master key, which is " KEY_FILE_PREFIX
                               " and 64 hexadecimal digits");
    } while (rest.len > 0);
    return true;
}

/* The helper has parsed a server's bytes, so its complaint is made printable. */
static bool take_plaintext(struct slice output, struct key_list *keys, struct error *error)
{
    struct buf plain = {.secret = true};
    json_t *result = json_read(output, error);
    json_t *complaint = json_label(json_text(result, "error"));
    bool ok = json_get_bytes(result, "plaintext", &plain);
    if (!ok)
        error_format(error, "gave no key: %.*s", SLICE_ARG(slice_of(json_string_value(complaint))));
    else if (buf_len(&plain) == KEY_SIZE && keys->count < KEY_FILE_MOST_KEYS)
        memcpy(keys->keys[keys->count++], buf_slice(&plain).ptr, KEY_SIZE);
    else
        ok = take_keys(&plain, keys, error);
    json_decref(complaint);
    json_decref(result);
    buf_free(&plain);
    return ok;
}

static void advance(struct key_reading *reading);

static void on_exit_of_child(void *context, struct buf *output, const struct error *failure)
{
    struct key_reading *reading = tag_check(context, READING_TAG);
    struct error error = failure != NULL ? *failure : (struct error){0};
    reading->child = NULL;
    if (failure != NULL ||
        !(reading->child_is_helper ? take_plaintext(buf_slice(output), reading->keys, &error)
                                   : take_keys(output, reading->keys, &error))) {
        error_format(&error, "the %s that %s names %s",
                     reading->child_is_helper ? "KMS" : "command", reading->path, error.text);
        note_failure(reading->keys, &error);
    }
    advance(reading);
}

/* Frees the plan's environment. */
static void start_child(struct key_reading *reading, struct child_plan plan)
{
    plan.patience = PATIENCE_MS;
    plan.largest_output = LARGEST_INPUT;
    reading->child = child_start(reading->base, &plan, on_exit_of_child, reading);
    free((void *)plan.environment);
}

static bool start_command(struct key_reading *reading, const json_t *entry, struct error *error)
{
    static const struct json_member members[] = {{"version", JSON_INTEGER, true},
                                                 {"command", JSON_ARRAY, true}};
    static const char *const ours[] = {"VAULTPROXY_"};
    const json_t *words = json_object_get(entry, "command");
    const char **argv = must_alloc((json_array_size(words) + 1) * sizeof *argv);
    bool ok = json_array_size(words) > 0;
    for (size_t i = 0; ok && i < json_array_size(words); i++) {
        argv[i] = json_string_value(json_array_get(words, i));
        ok = argv[i] != NULL;
    }
    ok = (ok || FAIL(error, "an entry needs \"kms\", or \"command\" with a list of strings such as "
                            "[\"/bin/program\", \"argument\"]")) &&
         json_check(entry, members, COUNT_OF(members), error);
    if (ok)
        start_child(reading, (struct child_plan){.argv = argv,
                                                 .environment = child_environment(ours, 1, false)});
    free((void *)argv);
    return ok;
}

static void start_helper(struct key_reading *reading, json_t *entry)
{
    struct buf input = {.secret = true};
    char *path = program_find(HELPER_PROGRAM);
    json_t *job = json_pack("{si ss sO}", "v", 1, "action", "decrypt", "credential", entry);
    json_write(&input, job, JSON_COMPACT);
    start_child(reading, (struct child_plan){.argv = (const char *[]){path, NULL},
                                             .environment = child_bare_environment(),
                                             .input = buf_slice(&input),
                                             .keeps_stderr = true});
    json_decref(job);
    buf_free(&input);
    free(path);
}

static bool start_entry(struct key_reading *reading, json_t *entry, struct error *error)
{
    reading->keys->is_indirect = true;
    reading->child_is_helper = json_object_get(entry, "kms") != NULL;
    if (entry == NULL)
        return FAIL(error, "an entry is not valid JSON");
    if (json_get_integer(entry, "version") != ENTRY_VERSION)
        return FAIL(error, "an entry needs \"version\": %d", ENTRY_VERSION);
    if (!reading->child_is_helper)
        return start_command(reading, entry, error);
    start_helper(reading, entry);
    return true;
}

static void take_entry(struct key_reading *reading)
{
    struct error error;
    if (slice_starts(reading->rest, "{")) {
        json_t *entry = take_object(&reading->rest);
        if (!start_entry(reading, entry, &error)) {
            error_prefix(&error, "%s", reading->path);
            note_failure(reading->keys, &error);
        }
        json_decref(entry);
    } else if (!take_key(&reading->rest, reading->keys)) {
        if (reading->keys->count == KEY_FILE_MOST_KEYS)
            error_format(&error, "%s has more than %d keys: remove the oldest", reading->path,
                         KEY_FILE_MOST_KEYS);
        else
            error_format(&error, "%s is not a master key, or is damaged: check --key-file",
                         reading->path);
        note_failure(reading->keys, &error);
        reading->rest = SLICE("");
    }
}

/*
 * A Kubernetes Secret is mounted so: only one container sees it, and that container cannot change
 * its modes.
 */
static bool is_mounted_read_only(const char *path)
{
    struct statvfs mount;
    return statvfs(path, &mount) == 0 && (mount.f_flag & ST_RDONLY) != 0;
}

static bool read_text(const char *path, struct buf *text, struct slice *entries,
                      struct error *error)
{
    *text = (struct buf){.secret = true, .limit = LARGEST_INPUT};
    bool ok = file_read(path, text, error);
    secret_text_decode(text);
    *entries = ok ? secret_text_trim(buf_slice(text)) : SLICE("");
    return ok;
}

static void open_file(struct key_reading *reading)
{
    const char *path = reading->path;
    struct stat status;
    struct error error;
    buf_free(&reading->text);
    if (stat(path, &status) != 0) {
        error_format(&error, "cannot read the master key %s: %s; check --key-file", path,
                     strerror(errno));
        note_failure(reading->keys, &error);
        return;
    }
    if (S_ISREG(status.st_mode) && (status.st_mode & S_IRWXO) != 0 && !is_mounted_read_only(path))
        diag_log("warning: other users can reach the master key: run `chmod 600 %s`", path);
    if (read_text(path, &reading->text, &reading->rest, &error))
        take_entry(reading);
    else
        note_failure(reading->keys, &error);
}

static void open_next_file(struct key_reading *reading)
{
    char *next = must_format("%s" MASTER_NEXT_SUFFIX, reading->path);
    free(reading->path);
    reading->path = next;
    reading->with_next = false;
    if (access(next, F_OK) == 0)
        open_file(reading);
}

static void advance(struct key_reading *reading)
{
    while (reading->child == NULL && !reading->is_cancelled &&
           (reading->rest.len > 0 || reading->with_next))
        (reading->rest.len > 0 ? take_entry : open_next_file)(reading);
    if (reading->child != NULL)
        return;
    reading->done(reading->context, reading->keys);
    sodium_free(reading->keys);
    buf_free(&reading->text);
    free(reading->path);
    reading->tag = 0;
    free(reading);
}

static void on_start(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct key_reading *reading = tag_check(argument, READING_TAG);
    if (!reading->is_cancelled)
        open_file(reading);
    advance(reading);
}

struct key_reading *key_file_start(struct event_base *base, const char *path, bool with_next,
                                   key_file_done *done, void *context)
{
    struct key_reading *reading = must_alloc(sizeof *reading);
    *reading = (struct key_reading){.tag = READING_TAG,
                                    .base = base,
                                    .path = must_strdup(path),
                                    .with_next = with_next,
                                    .keys = key_memory(sizeof *reading->keys),
                                    .done = done,
                                    .context = context};
    ENSURE(event_base_once(base, -1, EV_TIMEOUT, on_start, reading, NULL) == 0);
    return reading;
}

void key_file_cancel(struct key_reading *reading)
{
    reading->is_cancelled = true;
    if (reading->child != NULL)
        child_cancel(reading->child);
}

static void keep_copy(void *context, const struct key_list *keys)
{
    struct key_list **copy = context;
    *copy = key_memory(sizeof **copy);
    **copy = *keys;
}

struct key_list *key_file_read(const char *path)
{
    struct key_list *keys = NULL;
    struct event_base *base = event_base_new();
    if (base == NULL) {
        keys = key_memory(sizeof *keys);
        note_failure(keys, &(struct error){"cannot make an event loop: check the limit on open "
                                           "files"});
        return keys;
    }
    struct sigaction before;
    ENSURE(sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, &before) == 0);
    (void)key_file_start(base, path, false, keep_copy, (void *)&keys);
    while (keys == NULL)
        ENSURE(event_base_loop(base, EVLOOP_ONCE) >= 0);
    ENSURE(sigaction(SIGPIPE, &before, NULL) == 0);
    event_base_free(base);
    return keys;
}

void key_file_visit_tokens(const char *path, void (*visit)(void *context, const char *path),
                           void *context)
{
    struct stat status;
    struct buf text;
    struct slice rest;
    struct error ignored;
    /* A pipe can be read only once. */
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    (void)read_text(path, &text, &rest, &ignored);
    while ((rest = slice_skip(rest, slice_find(rest, '{'))).len > 0) {
        json_t *entry = take_object(&rest);
        if (json_text(entry, "token_file") != NULL)
            visit(context, json_text(entry, "token_file"));
        json_decref(entry);
    }
    buf_free(&text);
}
