/* `vaultctl audit key`, and `vaultctl audit verify --public-key`, which opens no vault. */
#include "audit/proof.h"
#include "keeper/core/keeper.h"
#include "keeper/open.h"
#include "vault/vaultctl/vaultctl.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_INCOMPLETE 3
#define KEY_FILE_HEAD 16384

static int print_key(const struct args *args)
{
    struct error error;
    struct vault_options options = {.mode = STORE_READ};
    struct keeper *keeper = keeper_open(args_paths(args), -1, options, &error);
    if (keeper == NULL)
        return command_fail(&error);
    struct audit_key secret = recorder_key(keeper->vault);
    struct audit_public_key key = audit_public_key_of(&secret);
    keeper_close(keeper);
    if (args_has(args, "json"))
        (void)printf("{\"public_key\": \"%s\"}\n", key.text);
    else
        (void)printf("-----BEGIN PUBLIC KEY-----\n%s\n-----END PUBLIC KEY-----\n", key.text);
    return EXIT_SUCCESS;
}

const struct command audit_key_command = {
    .name = "audit key",
    .summary = "Print the public key that verifies the audit log.",
    .options = (const struct command_option[]){JSON_OPTION, {0}},
    .run = print_key,
};

static bool read_key(const char *given, struct audit_public_key *key, struct error *error)
{
    if (strlen(given) == AUDIT_PUBLIC_KEY_LENGTH && audit_public_key_find(slice_of(given), key))
        return true;
    FILE *file = fopen(given, "re");
    if (file == NULL)
        return FAIL(error, "cannot open the public key %s: %s", given, strerror(errno));
    char head[KEY_FILE_HEAD];
    struct slice text = slice_make(head, fread(head, 1, sizeof head, file));
    (void)fclose(file);
    if (!audit_public_key_find(text, key))
        return FAIL(error,
                    "%s holds no Ed25519 public key: give what `vaultctl audit key` printed, or "
                    "the public_key of the log's first line",
                    given);
    if (slice_search(text, SLICE("\"chain\":")) < text.len)
        diag_log("warning: a key taken from the log itself proves nothing, unless it was saved "
                 "before anyone could change the log");
    return true;
}

static void print_as_json(const struct audit_proof *proof, bool is_pinned)
{
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"lines", proof->lines},
        {"signed_lines", proof->signed_lines},
        {"first_seq", proof->first_seq},
        {"last_seq", proof->last_seq},
        {"unsigned_tail", proof->unsigned_tail},
        {"crashes", proof->crashes},
        {"diagnostics", proof->diagnostics},
        {"signed_diagnostics", proof->signed_diagnostics},
        {"absent_diagnostics", proof->absent_diagnostics},
        {"unchecked", proof->unchecked},
    };
    (void)printf("{\"complete\": %s", audit_proof_is_complete(proof) ? "true" : "false");
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        (void)printf(", \"%s\": %" PRIu64, counts[i].name, counts[i].value);
    (void)printf(", \"has_start\": %s, \"ends_with_shutdown\": %s, \"end_is_known\": %s",
                 proof->has_start ? "true" : "false", proof->ends_with_shutdown ? "true" : "false",
                 is_pinned ? "true" : "false");
    (void)printf(", \"last_hash\": \"%s\"}\n", proof->last_hash);
}

static void print_count(const char *label, uint64_t count)
{
    if (count > 0)
        (void)printf("%s: %" PRIu64 "\n", label, count);
}

static void print_diagnostics(const struct audit_proof *proof)
{
    struct audit_place first = proof->first_unsigned_diagnostic;
    if (proof->diagnostics > 0)
        (void)printf("signatures cover %" PRIu64 " of the %" PRIu64
                     " diagnostics, and their order, "
                     "but not their places among the audit lines\n",
                     proof->signed_diagnostics, proof->diagnostics);
    if (first.path != NULL)
        (void)printf("first unsigned diagnostic, which could say anything: %s:%" PRIu64 "\n",
                     first.path, first.line);
    if (first.path != NULL && proof->has_older_run)
        (void)puts("not covered: added diagnostics, since an older version, which signed none, "
                   "wrote some of this log");
    print_count("not here: signed diagnostics, which go to standard error (--with-diagnostics "
                "requires them)",
                proof->absent_diagnostics);
}

static void print_as_text(const struct audit_proof *proof, bool is_pinned)
{
    (void)printf("%s: signatures cover %" PRIu64 " of the %" PRIu64 " lines from seq %" PRIu64
                 " to %" PRIu64 "\n",
                 audit_proof_is_complete(proof) ? "ok" : "incomplete", proof->signed_lines,
                 proof->lines, proof->first_seq, proof->last_seq);
    (void)puts(proof->ends_with_shutdown
                   ? "the log ends with a signed shutdown"
                   : "the log does not end with a signed shutdown: the proxy is running, or "
                     "crashed, or the end was cut or forged");
    if (proof->first_seq > 1)
        (void)printf("not here: the lines before seq %" PRIu64 ", which %s\n", proof->first_seq,
                     proof->has_start ? "are from before the proxy first started"
                                      : "were rotated away or removed");
    print_count("seq of the first unsigned line, which could say anything",
                proof->first_unsigned_seq);
    print_count("lines after the last signature", proof->unsigned_tail);
    print_count("earlier runs with no shutdown, whose last lines may be missing", proof->crashes);
    print_count("unchecked plain messages, unfinished lines or ends of piped gzip",
                proof->unchecked);
    print_diagnostics(proof);
    if (is_pinned)
        (void)puts("the last line is the one that --last names");
    else if (proof->ends_with_shutdown)
        (void)printf("not covered: whether later lines, or whole runs, were cut from the end\n"
                     "to rule out a cut from now on, keep this elsewhere: --last %s\n",
                     proof->last_hash);
}

/* What the operator knows of the log from elsewhere. */
struct expectation {
    uint64_t last_seq;      /* or 0 */
    struct slice last_hash; /* or empty */
    bool has_diagnostics;
};

static bool read_last(struct slice text, struct expectation *expected)
{
    text = slice_trim(text);
    if (text.len != (size_t)2 * crypto_hash_sha256_BYTES)
        return slice_to_number(text, UINT64_MAX, &expected->last_seq) && expected->last_seq > 0;
    expected->last_hash = text;
    for (size_t i = 0; i < text.len; i++) {
        if (ascii_hex_value(slice_at(text, i)) < 0)
            return false;
    }
    return true;
}

static bool check_expectation(const struct expectation *expected, const struct audit_proof *proof,
                              struct error *error)
{
    if (expected->last_seq > 0 && expected->last_seq != proof->last_seq)
        return FAIL(error, "the log ends at seq %" PRIu64 ", and --last says %" PRIu64 ": %s",
                    proof->last_seq, expected->last_seq,
                    proof->last_seq < expected->last_seq ? "its end was cut, or is in another file"
                                                         : "lines were added since");
    if (expected->last_hash.len > 0 && !slice_is_nocase(expected->last_hash, proof->last_hash))
        return FAIL(error,
                    "the last line, seq %" PRIu64 ", is not the one that --last names: the "
                    "log's end was cut, edited or added to",
                    proof->last_seq);
    return !expected->has_diagnostics || proof->absent_diagnostics == 0 ||
           FAIL(error,
                "signed diagnostics are missing, %" PRIu64 " in all: they were removed, or "
                "standard error is in another file",
                proof->absent_diagnostics);
}

int audit_verify_signatures(const struct args *args)
{
    size_t count = 0;
    while (args_operand(args, count) != NULL)
        count++;
    if (args_has(args, "partial") || args_has(args, "replica"))
        return args_misuse(args, "--partial and --replica are about the vault's checkpoint, which "
                                 "--public-key does not use");
    struct expectation expected = {.has_diagnostics = args_has(args, "with-diagnostics")};
    if (args_has(args, "last") && !read_last(slice_of(args_value(args, "last")), &expected))
        return args_misuse(args,
                           "--last takes the seq of the last audit line, or its SHA-256 as 64 "
                           "hexadecimal digits");
    if (count == 0 && isatty(STDIN_FILENO))
        return args_misuse(args, "give the log's files, or pipe the log in");
    const char **files = must_alloc((count + 1) * sizeof *files);
    files[0] = "-";
    for (size_t i = 0; i < count; i++)
        files[i] = args_operand(args, i);
    struct error error;
    struct audit_public_key key;
    struct audit_proof proof;
    bool ok = read_key(args_value(args, "public-key"), &key, &error) &&
              audit_prove(&key, files, count > 0 ? count : 1, &proof, &error) &&
              check_expectation(&expected, &proof, &error);
    free((void *)files);
    if (!ok)
        return command_fail(&error);
    (args_has(args, "json") ? print_as_json : print_as_text)(&proof, args_has(args, "last"));
    return audit_proof_is_complete(&proof) ? EXIT_SUCCESS : EXIT_INCOMPLETE;
}
