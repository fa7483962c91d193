#include "base/clock.h"
#include "base/json.h"
#include "cli/args/commands.h"
#include "cli/find_profile.h"
#include "cli/run_forward.h"
#include "cli/run_repository.h"
#include "cli/run_setup.h"
#include "policy/profiles/tags.h"
#include "sandbox/plan.h"
#include "sandbox/project.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define DEFAULT_PROFILE "coding"

static bool put_text(json_t *object, struct slice key, const char *text, struct error *error)
{
    return text == NULL || json_object_setn_new(object, key.ptr, key.len, json_string(text)) == 0 ||
           FAIL(error, "the session's options must be UTF-8 text");
}

static bool read_order(const struct args *args, json_t *order, struct error *error)
{
    static const char *const copied[] = {"owner", "ttl", "parent"};
    json_t *params = json_object_get(order, "params");
    const char *text = NULL;
    for (size_t i = 0; i < COUNT_OF(copied); i++) {
        if (!put_text(order, slice_of(copied[i]), args_value(args, copied[i]), error))
            return false;
    }
    for (size_t i = 0; (text = args_nth(args, "label", i)) != NULL; i++) {
        if (json_array_append_new(json_object_get(order, "labels"), json_string(text)) != 0)
            return FAIL(error, "a label must be UTF-8 text");
    }
    for (size_t i = 0; (text = args_nth(args, "tag", i)) != NULL; i++) {
        if (!tags_add_option(order, text, error))
            return false;
    }
    for (size_t i = 0; (text = args_nth(args, "param", i)) != NULL; i++) {
        struct slice value = slice_of(text);
        struct slice name = slice_cut(&value, '=');
        if (strchr(text, '=') == NULL)
            return FAIL(error, "--param takes NAME=VALUE");
        if (!param_json_add(params, name, value, error))
            return false;
    }
    return true;
}

static bool only_accepts(const struct args *args)
{
    return args_has(args, "accept-remote") && !args_has(args, "explain") &&
           args_operand(args, 0) == NULL;
}

static bool check_combination(const struct args *args, struct error *error)
{
    static const char *const walled[] = {"ro",      "rw",      "hide",   "out",
                                         "publish", "forward", "explain"};
    for (size_t i = 0; i < COUNT_OF(walled); i++) {
        if (args_has(args, "no-isolation") && args_has(args, walled[i]))
            return FAIL(error, "--%s needs a sandbox, so it cannot go with --no-isolation",
                        walled[i]);
    }
    return args_has(args, "explain") || only_accepts(args) || args_operand(args, 0) != NULL ||
           FAIL(error, "the command is missing: put it after --");
}

static bool read_flags(const struct args *args, struct plan *plan, struct error *error)
{
    const char *text = args_value(args, "timeout");
    if (text != NULL &&
        (!duration_parse(slice_of(text), &plan->limits.timeout) || plan->limits.timeout == 0))
        return FAIL(error, "--timeout takes a time with its unit, such as 90s or 1h30m");
    for (size_t i = 0; (text = args_nth(args, "publish", i)) != NULL; i++) {
        uint64_t port = 0;
        if (i == PLAN_MOST_PUBLISHED)
            return FAIL(error, "at most %d ports can be published", PLAN_MOST_PUBLISHED);
        if (!slice_to_number(slice_of(text), UINT16_MAX, &port) || port == 0)
            return FAIL(error, "--publish takes a port, from 1 to 65535");
        plan->published[plan->published_count++] = (uint16_t)port;
    }
    for (size_t i = 0; (text = args_nth(args, "hide", i)) != NULL; i++) {
        if (access(text, F_OK) != 0)
            return FAIL(error, "cannot hide %s: %s", text, strerror(errno));
    }
    return check_combination(args, error) && run_read_forwards(args, plan, error) &&
           read_order(args, plan->order, error);
}

static void gather(struct texts *texts, struct text_list listed, const struct args *args,
                   const char *option)
{
    for (size_t i = 0; i < listed.count; i++)
        texts_add(texts, listed.items[i]);
    for (size_t i = 0; args_nth(args, option, i) != NULL; i++)
        texts_add(texts, args_nth(args, option, i));
}

static int carry_out(const struct args *args, struct plan *plan)
{
    const struct sandbox_settings *settings = &plan->profile->sandbox;
    int64_t timeout = plan->limits.timeout;
    plan->limits = settings->limits;
    if (timeout != 0 && (plan->limits.timeout == 0 || timeout < plan->limits.timeout))
        plan->limits.timeout = timeout;
    for (size_t i = 0; args_operand(args, i) != NULL; i++)
        texts_add(&plan->command, args_operand(args, i));
    gather(&plan->ro, settings->ro, args, "ro");
    gather(&plan->rw, settings->rw, args, "rw");
    gather(&plan->hide, settings->hide, args, "hide");
    gather(&plan->pass_env, settings->pass_env, args, "pass-env");
    int status = args_has(args, "explain") ? plan_explain(plan) : plan_run(plan);
    struct texts *lists[] = {&plan->command, &plan->ro, &plan->rw, &plan->hide, &plan->pass_env};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        texts_free(lists[i]);
    return status;
}

/* A shell tells a command that a signal ended from one that exited with 128 and its number. */
static int die_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    (void)signal(number, SIG_DFL);
    (void)sigprocmask(SIG_UNBLOCK, &set, NULL);
    (void)raise(number);
    return 128 + number;
}

static void prepare_process(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            ENSURE(open("/dev/null", O_RDONLY) == fd);
    }
    ENSURE(signal(SIGCHLD, SIG_DFL) != SIG_ERR && sodium_init() >= 0);
}

static int accept_remote(const struct paths *paths)
{
    struct project project;
    struct error error;
    bool ok = project_open(&project, paths, ".", PROJECT_ACCEPT, &error);
    if (ok)
        run_report_accepted(&project);
    project_free(&project);
    return ok ? EXIT_SUCCESS : command_fail(&error);
}

static bool choose_profile(const struct args *args, struct plan *plan, struct profile **stored,
                           struct error *error)
{
    const char *name = args_value(args, "profile");
    if (name == NULL && config_find_profile(plan->config, SLICE(DEFAULT_PROFILE)) == NULL)
        return FAIL(error,
                    "without --profile, `run` uses '" DEFAULT_PROFILE "', and %s has no such "
                    "profile: add one, or name another with --profile",
                    plan->paths->config);
    plan->profile = find_profile(plan->paths, plan->config, name != NULL ? name : DEFAULT_PROFILE,
                                 args_value(args, "owner"), stored, error);
    if (plan->profile != NULL)
        json_put(plan->order, "profile", json_string(plan->profile->name));
    return plan->profile != NULL;
}

static bool choose_project(const struct args *args, struct plan *plan, struct project *project,
                           struct error *error)
{
    enum project_use use = args_has(args, "explain") ? PROJECT_LOOK : PROJECT_REMEMBER;
    if (args_has(args, "accept-remote"))
        use = PROJECT_ACCEPT;
    if (!project_open(project, plan->paths, ".", use, error))
        return false;
    if (use == PROJECT_ACCEPT)
        run_report_accepted(project);
    if (project->doubtful_checkout != NULL)
        diag_log("a sandbox may have made %s a checkout, so it is shown only if you name it. If it "
                 "is yours, run: vaultproxy run --accept-remote",
                 project->doubtful_checkout);
    plan->project = project->path;
    plan->checkout = project->checkout;
    return run_choose_repositories(args, plan, project, error);
}

static int start(const struct args *args, struct plan *plan)
{
    struct project project = {0};
    struct error error;
    bool runs = !args_has(args, "explain");
    if (runs && !run_set_up(plan->paths, &error))
        return command_fail(&error);
    struct config *config = config_load(plan->paths->config, &error);
    struct profile *stored = NULL;
    struct profile *forwarding = NULL;
    plan->config = config;
    bool ok = config != NULL && choose_profile(args, plan, &stored, &error) &&
              choose_project(args, plan, &project, &error) &&
              run_add_forwards(plan, &forwarding, &error) &&
              (!runs || run_offer_credential(plan, args_operand(args, 0), &error));
    int status = ok ? carry_out(args, plan) : command_fail(&error);
    project_free(&project);
    profile_free(forwarding);
    profile_free(stored);
    config_free(config);
    return status;
}

static int run(const struct args *args)
{
    prepare_process();
    struct error error;
    struct plan plan = {
        .paths = args_paths(args),
        .order = json_pack("{s:{},s:[]}", "params", "labels"),
        .out = args_value(args, "out"),
        .isolated = !args_has(args, "no-isolation"),
        .quiet = args_has(args, "quiet"),
        .forgets_labels = args_has(args, "forget-labels"),
    };
    if (!read_flags(args, &plan, &error)) {
        json_decref(plan.order);
        return args_misuse(args, "%s", error.text);
    }
    int status = only_accepts(args) ? accept_remote(plan.paths) : start(args, &plan);
    json_decref(plan.order);
    return status < 0 ? die_of(-status) : status;
}

const struct command run_command = {
    .name = "run",
    .operands = "[COMMAND...]",
    .summary = "Run the command after -- in a sandbox whose only way out is the proxy.",
    .options =
        (const struct command_option[]){
            {.name = "profile", .value = "NAME", .help = "its scope in the policy (coding)"},
            {.name = "repo",
             .value = "OWNER/NAME",
             .help = "use this, not the checkout's remote",
             .repeats = true},
            {.name = "accept-remote", .help = "trust the checkout's remote as it is now"},
            {.name = "parent", .value = "ID", .help = "make its session this one's child"},
            {.name = "label", .value = "LABEL", .help = "start with this label", .repeats = true},
            {.name = "tag", .value = "K=V", .help = "put this on its audit lines", .repeats = true},
            {.name = "owner", .value = "OWNER", .help = "whose credentials it uses"},
            {.name = "ttl", .value = "DURATION", .help = "how long its session lasts"},
            {.name = "param", .value = "K=V", .help = "a profile's parameter", .repeats = true},
            {.name = "ro", .value = "PATH", .help = "show this, read-only", .repeats = true},
            {.name = "rw", .value = "PATH", .help = "show this, writable", .repeats = true},
            {.name = "hide", .value = "PATH", .help = "cover this", .repeats = true},
            {.name = "pass-env", .value = "NAME", .help = "pass this variable", .repeats = true},
            {.name = "publish",
             .value = "PORT",
             .help = "show its port to the host",
             .repeats = true},
            {.name = "forward",
             .value = "PORT",
             .help = "let it reach the host's localhost:PORT",
             .repeats = true},
            {.name = "out", .value = "DIR", .help = "copy the files of $VAULTPROXY_OUT here"},
            {.name = "timeout", .value = "DURATION", .help = "stop it after this long"},
            {.name = "forget-labels", .help = "drop the labels that its directories remember"},
            {.name = "explain", .help = "print the sandbox's contract, and run nothing"},
            {.name = "quiet", .letter = 'q', .help = "print no summary"},
            {.name = "no-isolation", .help = "run with the proxy's variables and no sandbox"},
            {0},
        },
    .run = run,
};
