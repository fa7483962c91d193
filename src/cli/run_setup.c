#include "cli/run_setup.h"

#include "base/file.h"
#include "base/json.h"
#include "os/spawn.h"
#include "policy/presets/preset.h"
#include "sandbox/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_OFFERS 24

/* One way to get a credential. */
struct offer {
    const char *verb;     /* of vaultctl */
    const char *name;     /* of the credential and its preset */
    const char *variable; /* unless NULL, the key is taken from this */
};

struct offers {
    struct offer items[MOST_OFFERS];
    size_t count;
};

static bool has_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

/* WORDS end with NULL. */
static _Noreturn void become_vaultctl(const struct paths *paths, const char *const *words)
{
    const char *const flags[][2] = {{"--home", paths->home},
                                    {"--config", paths->config},
                                    {"--key-file", paths->key_file},
                                    {"--passphrase-file", paths->passphrase_file}};
    struct texts argv = {0};
    texts_add(&argv, "vaultctl");
    for (; *words != NULL; words++)
        texts_add(&argv, *words);
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (flags[i][1] != NULL)
            texts_take(&argv, must_format("%s=%s", flags[i][0], flags[i][1]));
    }
    /* `run` uses this machine's proxy, whichever one vaultctl is otherwise pointed at. */
    (void)unsetenv("VAULTPROXY_CONTROL_URL");
    (void)unsetenv("VAULTPROXY_CONTROL_CA");
    (void)unsetenv("VAULTPROXY_CONTROL_TOKEN_FILE");
    char *path = program_find("vaultctl");
    execv(path, argv.items);
    diag_log("cannot run vaultctl, which belongs beside vaultproxy: %s", strerror(errno));
    _exit(EXIT_FAILURE);
}

static bool succeeds(pid_t pid)
{
    int status = -1;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

/* Standard output is the command's alone. The value of VARIABLE, unless NULL, is the input. */
static bool vaultctl_run(const struct paths *paths, const char *const *words, const char *variable)
{
    pid_t pid = fork();
    if (pid != 0)
        return succeeds(pid);
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ||
        (variable != NULL && dup2(memory_file(slice_of(getenv(variable))), STDIN_FILENO) < 0))
        _exit(EXIT_FAILURE);
    become_vaultctl(paths, words);
}

/* Returns NULL if it fails. With no terminal, vaultctl cannot ask for a passphrase. */
static json_t *list_credentials(const struct paths *paths)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return NULL;
    pid_t pid = fork();
    if (pid == 0) {
        silence_up_to(STDERR_FILENO);
        if (setsid() < 0 || dup2(fds[1], STDOUT_FILENO) < 0)
            _exit(EXIT_FAILURE);
        become_vaultctl(paths, (const char *const[]){"list", "--json", NULL});
    }
    struct buf text = {0};
    struct error ignored;
    close(fds[1]);
    bool is_whole = file_read_fd(fds[0], "vaultctl", &text, &ignored);
    close(fds[0]);
    json_t *listing = succeeds(pid) && is_whole ? json_read(buf_slice(&text), &ignored) : NULL;
    buf_free(&text);
    return listing;
}

static bool lacks(const struct paths *paths, const char *name)
{
    char *path = paths_in_home(paths, name);
    bool is_missing = access(path, F_OK) != 0 && errno == ENOENT;
    free(path);
    return is_missing;
}

bool run_set_up(const struct paths *paths, struct error *error)
{
    if (!lacks(paths, HOME_STORE) || !lacks(paths, HOME_CA))
        return true;
    if (!has_terminal())
        return FAIL(error, "there is no vault in %s: run `vaultctl init`, or check --home",
                    paths->home);
    diag_log("this is the first run, so it starts with `vaultctl init`");
    return vaultctl_run(paths, (const char *const[]){"init", NULL}, NULL) ||
           FAIL(error, "`vaultctl init` failed, so nothing was run");
}

static bool node_lists(const struct node *list, const char *name)
{
    const struct node *item = list != NULL ? list->first : NULL;
    while (item != NULL && !slice_is(item->text, name))
        item = item->next;
    return item != NULL;
}

static bool profile_uses(const struct profile *profile, struct slice credential)
{
    return slice_matches_any(credential, slice_is, profile->credentials, profile->credential_count);
}

static void offers_add(struct offers *offers, struct offer offer)
{
    ENSURE(offers->count < MOST_OFFERS);
    offers->items[offers->count++] = offer;
}

static void offers_gather(struct offers *offers, const struct profile *profile,
                          const struct node *agent, struct arena *arena)
{
    const struct node *names = node_find(agent, "credentials");
    for (const struct node *name = names != NULL ? names->first : NULL; name != NULL;
         name = name->next) {
        struct preset preset;
        struct error ignored;
        if (!profile_uses(profile, name->text) ||
            !preset_load(&preset, name->text, arena, &ignored))
            continue;
        const struct node *variable = node_find(preset.put, "env");
        if (node_lists(node_find(agent, "logins"), preset.name))
            offers_add(offers, (struct offer){"login", preset.name, NULL});
        if (preset.put->count > 0)
            offers_add(offers, (struct offer){"put", preset.name, NULL});
        if (variable != NULL && slice_of(getenv(variable->text.ptr)).len > 0)
            offers_add(offers, (struct offer){"put", preset.name, variable->text.ptr});
    }
}

/* A vault that cannot be listed gets no offer, and the proxy's start will say what is wrong. */
static bool needs_credential(const struct plan *plan, const struct offers *offers)
{
    struct slice owner = slice_of(json_text(plan->order, "owner"));
    json_t *listing = offers->count > 0 ? list_credentials(plan->paths) : NULL;
    bool needs = listing != NULL;
    for (size_t i = 0; i < json_array_size(listing); i++) {
        const json_t *credential = json_array_get(listing, i);
        const char *tenant = json_text(credential, "tenant");
        bool is_usable = slice_equal(slice_of(json_text(credential, "owner")), owner) ||
                         (json_is_true(json_object_get(credential, "shared")) &&
                          (tenant == NULL || slice_is(tenant_of(owner), tenant)));
        for (size_t j = 0; is_usable && j < offers->count; j++)
            needs &= !slice_is(slice_of(json_text(credential, "name")), offers->items[j].name);
    }
    json_decref(listing);
    return needs;
}

static void offer_write(struct buf *out, const struct offer *offer, const char *owner)
{
    buf_printf(out, "`vaultctl %s %s --preset %s", offer->verb, offer->name, offer->name);
    if (owner != NULL)
        buf_printf(out, " --owner %s", text_is_word(slice_of(owner), "-_.@+") ? owner : "OWNER");
    buf_add_byte(out, '`');
}

static void advise(const char *title, const struct offers *offers, const char *owner)
{
    struct buf text = {0};
    for (size_t i = 0; i < offers->count; i++) {
        if (offers->items[i].variable != NULL)
            continue;
        buf_add_text(&text, buf_len(&text) > 0 ? " or " : "");
        offer_write(&text, &offers->items[i], owner);
    }
    diag_log("%s has no key or login in the vault: run %s", title, buf_text(&text));
    buf_free(&text);
}

static void print_menu(const char *title, const struct offers *offers, const char *owner)
{
    struct buf text = {0};
    buf_printf(&text, "%s has no key or login in the vault.\n", title);
    for (size_t i = 0; i < offers->count; i++) {
        const struct offer *offer = &offers->items[i];
        buf_printf(&text, "  %zu  ", i + 1);
        if (offer->variable != NULL) {
            buf_printf(&text, "Store the key that is in $%s\n", offer->variable);
            continue;
        }
        buf_add_text(&text, strcmp(offer->verb, "login") == 0 ? "Log in with a subscription: "
                                                              : "Store a key: ");
        offer_write(&text, offer, owner);
        buf_add_byte(&text, '\n');
    }
    buf_add_text(&text, "  n  Go on without\n");
    (void)fputs(buf_text(&text), stderr);
    buf_free(&text);
}

/* Returns NULL for none. It reads no further than its line, since the rest is not ours. */
static const struct offer *choose(const struct offers *offers)
{
    for (;;) {
        struct buf line = {.secret = true};
        char c = '\0';
        uint64_t number = 0;
        (void)fputs("Type a number, or n: ", stderr);
        while (read(STDIN_FILENO, &c, 1) == 1 && c != '\n')
            buf_add_byte(&line, (uint8_t)c);
        struct slice answer = slice_trim(buf_slice(&line));
        bool declines = c != '\n' || slice_is_nocase(answer, "n") || slice_is_nocase(answer, "no");
        bool is_listed = slice_to_number(answer, offers->count, &number) && number > 0;
        buf_free(&line);
        if (declines || is_listed)
            return declines ? NULL : &offers->items[number - 1];
    }
}

static bool store(const struct paths *paths, const struct offer *offer, const char *owner,
                  struct error *error)
{
    const char *const words[] = {
        offer->verb, offer->name, "--preset", offer->name, owner != NULL ? "--owner" : NULL,
        owner,       NULL};
    return vaultctl_run(paths, words, offer->variable) ||
           FAIL(error, "no credential was stored, so nothing was run");
}

bool run_offer_credential(const struct plan *plan, const char *command, struct error *error)
{
    const char *owner = json_text(plan->order, "owner");
    struct arena arena = {0};
    struct offers offers = {0};
    struct preset preset;
    bool ok = true;
    /* A child can use only what its parent could when that began. */
    if (json_text(plan->order, "parent") == NULL && preset_load_agent(&preset, command, &arena))
        offers_gather(&offers, plan->profile, preset.agent, &arena);
    if (needs_credential(plan, &offers)) {
        const struct node *title = node_find(preset.agent, "title");
        const char *name = title != NULL ? title->text.ptr : preset.name;
        (has_terminal() ? print_menu : advise)(name, &offers, owner);
        const struct offer *chosen = has_terminal() ? choose(&offers) : NULL;
        ok = chosen == NULL || store(plan->paths, chosen, owner, error);
    }
    arena_free(&arena);
    return ok;
}
