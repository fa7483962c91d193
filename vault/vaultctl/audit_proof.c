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

static void print_as_json(const struct audit_proof *proof)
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
        {"unchecked", proof->unchecked},
    };
    (void)printf("{\"complete\": %s", audit_proof_is_complete(proof) ? "true" : "false");
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        (void)printf(", \"%s\": %" PRIu64, counts[i].name, counts[i].value);
    (void)printf(", \"has_start\": %s, \"ends_with_shutdown\": %s}\n",
                 proof->has_start ? "true" : "false", proof->ends_with_shutdown ? "true" : "false");
}

static void print_count(const char *label, uint64_t count)
{
    if (count > 0)
        (void)printf("%s: %" PRIu64 "\n", label, count);
}

static void print_as_text(const struct audit_proof *proof)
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
    print_count("diagnostics, which are never signed", proof->diagnostics);
}

int audit_verify_signatures(const struct args *args)
{
    size_t count = 0;
    while (args_operand(args, count) != NULL)
        count++;
    if (args_has(args, "partial") || args_has(args, "replica"))
        return args_misuse(args, "--partial and --replica are about the vault's checkpoint, which "
                                 "--public-key does not use");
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
              audit_prove(&key, files, count > 0 ? count : 1, &proof, &error);
    free((void *)files);
    if (!ok)
        return command_fail(&error);
    (args_has(args, "json") ? print_as_json : print_as_text)(&proof);
    return audit_proof_is_complete(&proof) ? EXIT_SUCCESS : EXIT_INCOMPLETE;
}
