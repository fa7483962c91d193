#include "sandbox/login.h"

#include "base/clock.h"
#include "base/file.h"
#include "policy/profiles/login_profile.h"
#include "sandbox/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* A sandbox is given its working directory, so we start in one that each sandbox sees anyway. */
#define START_DIRECTORY "/usr"

#define UPSTREAM_CA ".upstream-ca.pem"

/*
 * The home is in memory and ends with the sandbox, so the file has to be sent out from inside. The
 * program then shares the terminal through standard error.
 */
static const char script[] =
    "cd || exit; file=$1; shift; ca=$HOME/" UPSTREAM_CA "\n"
    "if [ -f \"$ca\" ]; then\n"
    "    cat \"$SSL_CERT_FILE\" >>\"$ca\" || exit\n"
    "    export SSL_CERT_FILE=\"$ca\" NODE_EXTRA_CA_CERTS=\"$ca\" CURL_CA_BUNDLE=\"$ca\"\n"
    "fi\n"
    "[ -n \"$file\" ] || exec \"$@\"\n"
    "\"$@\" >&2 || exit\n"
    "[ ! -f \"$file\" ] || cat \"$file\"";

/* Through passthrough the program checks certificates itself, so it needs the CAs that we trust. */
static bool add_upstream_ca(struct profile *profile, const char *path, struct error *error)
{
    struct buf text = {0};
    bool ok = file_read(path, &text, error);
    /* A stand-in file is UTF-8, which the comments between certificates need not be. */
    for (size_t i = 0; i < buf_len(&text); i++) {
        if (slice_at(buf_slice(&text), i) > '~')
            *buf_at(&text, i) = '\n';
    }
    struct pairs *files = &profile->files;
    struct pair *items = arena_must_alloc(&profile->arena, files->count + 1, sizeof *items);
    for (size_t i = 0; i < files->count; i++)
        items[i] = files->items[i];
    items[files->count++] = (struct pair){
        .name = UPSTREAM_CA, .value = arena_must_text(&profile->arena, buf_slice(&text))};
    files->items = items;
    buf_free(&text);
    return ok;
}

static void fill_plan(struct plan *plan, char **argv)
{
    const char *const wrapper[] = {"/bin/sh", "-c", script, "login"};
    const struct sandbox_settings *settings = &plan->profile->sandbox;
    uint64_t port = 0;
    plan->limits = settings->limits;
    (void)!duration_parse(slice_of(argv[LOGIN_TIMEOUT]), &plan->limits.timeout);
    if (slice_to_number(slice_of(argv[LOGIN_PORT]), UINT16_MAX, &port))
        plan->published[plan->published_count++] = (uint16_t)port;
    for (size_t i = 0; i < COUNT_OF(wrapper); i++)
        texts_add(&plan->command, wrapper[i]);
    for (size_t i = LOGIN_LEAVES; argv[i] != NULL; i++)
        texts_add(&plan->command, argv[i]);
    for (size_t i = 0; i < settings->pass_env.count; i++)
        texts_add(&plan->pass_env, settings->pass_env.items[i]);
    texts_add(&plan->ro, START_DIRECTORY);
}

static int run(const struct paths *paths, const struct config *config,
               const struct profile *profile, char **argv)
{
    struct plan plan = {
        .paths = paths,
        .config = config,
        .profile = profile,
        .project = START_DIRECTORY,
        .order = json_pack("{ss s{} s[]}", "profile", profile->name, "params", "labels"),
        .isolated = true,
        .quiet = true,
    };
    fill_plan(&plan, argv);
    int status = plan_run(&plan);
    texts_free(&plan.command);
    texts_free(&plan.pass_env);
    texts_free(&plan.ro);
    json_decref(plan.order);
    return status < 0 ? 128 - status : status;
}

int login_sandbox_main(int argc, char **argv)
{
    diag_set_program("vaultproxy");
    if (argc <= LOGIN_COMMAND) {
        diag_log(LOGIN_WORD " is only for `vaultctl login` to start");
        return EXIT_FAILURE;
    }
    struct error error;
    struct paths paths = {
        .home = argv[LOGIN_HOME], .config = argv[LOGIN_CONFIG], .key_file = argv[LOGIN_KEY_FILE]};
    if (argv[LOGIN_PASSPHRASE_FILE][0] != '\0')
        paths.passphrase_file = argv[LOGIN_PASSPHRASE_FILE];
    struct config *config = config_load(paths.config, &error);
    struct profile *profile =
        config != NULL ? login_profile_compile(slice_of(argv[LOGIN_PROFILE]), &error) : NULL;
    int status = EXIT_FAILURE;
    const char *ca = profile != NULL ? config->upstream.ca_file : NULL;
    if (profile == NULL || (ca != NULL && !add_upstream_ca(profile, ca, &error)))
        diag_log("%s", error.text);
    else if (chdir(START_DIRECTORY) != 0)
        diag_log("cannot enter " START_DIRECTORY ": %s", strerror(errno));
    else
        status = run(&paths, config, profile, argv);
    profile_free(profile);
    config_free(config);
    return status;
}
