/*
 * What is read from disk. A digit, then: 0, damage and a record; 1, damage for a wrapped keyset;
 * 2, a backup's contents; 3, a backup without its checksum; 4, damage and a value for an audit
 * line; 5, an audit line or a checkpoint. Damage is three bytes: a place, and bits to flip there.
 */
#include "audit/line.h"
#include "audit/search/show.h"
#include "src/base/json.h"
#include "tests/fuzz/fuzz.h"
#include "vault/backup.h"

#include <sodium.h>

#define CHECKSUM_SIZE 16

static struct {
    struct master master;
    struct master_source source;
    struct keyset *keyset;
    struct buf wrapped;
} keys;

static void make_keys(void)
{
    keys.master.recipe = master_recipe_new(MASTER_KEY_FILE);
    keys.source = (struct master_source){
        .key_file = "/nonexistent/key", .never_prompts = true, .known = &keys.master};
    keys.keyset = keyset_create(&keys.master, NULL, &keys.wrapped);
}

/* Changes a byte of TEXT, or with no bits to flip, cuts it short. */
static void damage(struct buf *text, struct slice how)
{
    uint64_t number = 0;
    ENSURE(buf_len(text) > 0);
    (void)!slice_take_number(&how, 3, &number);
    size_t at = (number >> 8) % buf_len(text);
    uint8_t *byte = (uint8_t *)buf_at(text, at);
    *byte ^= (uint8_t)number;
    if ((uint8_t)number == 0)
        buf_truncate(text, at);
}

/* Whoever damages a file on purpose can mend its checksum. */
static void add_checksum(struct buf *file)
{
    uint8_t checksum[CHECKSUM_SIZE];
    struct slice bytes = buf_slice(file);
    crypto_generichash(checksum, sizeof checksum, (const uint8_t *)bytes.ptr, bytes.len, NULL, 0);
    buf_add(file, slice_make(checksum, sizeof checksum));
}

static bool check_record(struct slice input)
{
    struct slice plain = slice_skip(input, 3);
    struct buf sealed = {0};
    struct buf opened = {0};
    keyset_seal(keys.keyset, "kind", "name", plain, &sealed);
    ENSURE(!keyset_unseal(keys.keyset, "kind", "name", input, &opened));
    ENSURE(!keyset_unseal(keys.keyset, "kin", "dname", buf_slice(&sealed), &opened));
    ENSURE(keyset_unseal(keys.keyset, "kind", "name", buf_slice(&sealed), &opened));
    damage(&sealed, input);
    ENSURE(!keyset_unseal(keys.keyset, "kind", "name", buf_slice(&sealed), &opened));
    ENSURE_SAME(buf_slice(&opened), plain);
    buf_free(&sealed);
    buf_free(&opened);
    return true;
}

static bool check_keyset(struct slice input)
{
    struct buf wrapped = {0};
    struct error error;
    buf_add(&wrapped, slice_head(buf_slice(&keys.wrapped), buf_len(&keys.wrapped) - CHECKSUM_SIZE));
    damage(&wrapped, input);
    buf_add(&wrapped, slice_skip(input, 3));
    add_checksum(&wrapped);
    struct keyset *keyset = keyset_unwrap(buf_slice(&wrapped), &keys.source, NULL, &error);
    ENSURE(keyset == NULL || slice_equal(buf_slice(&wrapped), buf_slice(&keys.wrapped)));
    keyset_free(keyset);
    buf_free(&wrapped);
    return false;
}

static bool open_backup(struct slice start)
{
    struct buf file = {0};
    struct backup backup = {0};
    struct error error;
    buf_add(&file, start);
    add_checksum(&file);
    bool opened = backup_parse(&backup, buf_slice(&file), &error) &&
                  backup_unseal(&backup, &keys.source, &error);
    /* A restore must not bring back a session that was revoked since. */
    ENSURE(json_object_size(backup.records[RECORD_SESSION]) == 0);
    backup_free(&backup);
    buf_free(&file);
    return opened;
}

/* Lines of a kind, a name and a record, with a space between them; then any bytes. */
static void add_contents(struct buf *out, struct slice script)
{
    buf_add_number(out, 8, 0);
    while (slice_has(script, '\n')) {
        struct slice record = slice_cut(&script, '\n');
        struct buf parts[3] = {0};
        buf_add(&parts[0], slice_cut(&record, ' '));
        buf_add(&parts[1], slice_cut(&record, ' '));
        keyset_seal(keys.keyset, buf_text(&parts[0]), buf_text(&parts[1]), record, &parts[2]);
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            buf_add_sized(out, 4, buf_slice(&parts[i]));
            buf_free(&parts[i]);
        }
    }
    buf_add(out, script);
}

static bool check_contents(struct slice script)
{
    const char *id = keyset_master_id(keys.keyset);
    struct buf contents = {0};
    struct buf sealed = {0};
    struct buf file = {0};
    add_contents(&contents, script);
    keyset_seal(keys.keyset, "backup", id, buf_slice(&contents), &sealed);
    buf_add_text(&file, "vaultproxy-backup\n\1");
    buf_add_sized(&file, 4, slice_of(id));
    buf_add_sized(&file, 4, buf_slice(&keys.wrapped));
    buf_add_sized(&file, 4, buf_slice(&sealed));
    bool opened = open_backup(buf_slice(&file));
    buf_free(&contents);
    buf_free(&sealed);
    buf_free(&file);
    return opened;
}

static bool check_forged_backup(struct slice input)
{
    ENSURE(!open_backup(input));
    return false;
}

static struct audit_key the_audit_key(void)
{
    struct audit_key key;
    key.bytes = keyset_current(keys.keyset, KEY_FOR_AUDIT, &key.id);
    return key;
}

/* Whatever it holds, it is safe to show. */
static bool is_authentic(struct slice text)
{
    struct audit_key key = the_audit_key();
    struct audit_line line;
    struct buf shown = {0};
    audit_show_text(&shown, text);
    audit_show_json(&shown, text);
    ENSURE(fuzz_is_printable(buf_slice(&shown)));
    buf_free(&shown);
    return audit_line_read(text, &line) && audit_line_is_authentic(&line, &key);
}

static bool check_line(struct slice input)
{
    struct audit_key key = the_audit_key();
    struct audit_link link = audit_link_new();
    struct buf members = {0};
    struct buf line = {0};
    audit_add_text(&members, "path", slice_skip(input, 3));
    ENSURE(audit_line_write(&line, &key, &link, "request", buf_slice(&members)));
    buf_truncate(&line, buf_len(&line) - 1);
    json_t *parsed = json_loads(buf_text(&line), JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    ENSURE(parsed != NULL && !slice_has(buf_slice(&line), '\n') && is_authentic(buf_slice(&line)));
    damage(&line, input);
    ENSURE(!is_authentic(buf_slice(&line)));
    json_decref(parsed);
    buf_free(&members);
    buf_free(&line);
    return true;
}

static bool check_forged_line(struct slice input)
{
    struct audit_link link;
    struct error error;
    (void)!audit_link_read(input, &link, &error);
    ENSURE(!is_authentic(slice_cut(&input, '\n')));
    return false;
}

bool fuzz_stored(struct slice input)
{
    static fuzz_function *const checks[] = {check_record,        check_keyset, check_contents,
                                            check_forged_backup, check_line,   check_forged_line};
    if (keys.keyset == NULL)
        make_keys();
    fuzz_function *check = checks[fuzz_choose(&input, COUNT_OF(checks))];
    return check(input);
}
