/* What the kernel and the installation allow, found by trying it. */
#include "base/file.h"
#include "cli/doctor/checks.h"
#include "os/confine.h"
#include "os/spawn.h"
#include "sandbox/host/host.h"
#include "sandbox/launch.h"
#include "sandbox/net/namespace.h"
#include "sandbox/net/netns.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRIAL_PATIENCE_S 20
#define LOCKED_SIZE ((size_t)64 << 10)

/* A trial returns its result, or replaces the process with a program that must exit with 0. */
typedef bool trial(const char *program, struct error *error);

static _Noreturn void become_trial(trial *attempt, const char *program, int output)
{
    struct error error;
    ENSURE(dup2(output, STDERR_FILENO) == STDERR_FILENO);
    (void)alarm(TRIAL_PATIENCE_S);
    if (attempt(program, &error))
        _exit(EXIT_SUCCESS);
    (void)fputs(error.text, stderr);
    _exit(EXIT_FAILURE);
}

/*
 * Runs a trial in its own process, since it cannot be undone. ERROR gets its first line of output.
 */
static bool try_apart(trial *attempt, const char *program, struct error *error)
{
    int ends[2];
    int status = -1;
    (void)signal(SIGCHLD, SIG_DFL);
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(error, "cannot make a pipe: %s", strerror(errno));
    pid_t pid = fork();
    if (pid == 0)
        become_trial(attempt, program, ends[1]);
    struct buf said = {0};
    if (pid < 0)
        buf_printf(&said, "cannot fork: %s", strerror(errno));
    close(ends[1]);
    bool ok = file_read_fd(ends[0], "its output", &said, error);
    close(ends[0]);
    ok = pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 && ok;
    struct slice lines = buf_len(&said) > 0 ? buf_slice(&said) : SLICE("it ended without a word");
    struct slice first = slice_cut(&lines, '\n');
    error_format(error, "%.*s", SLICE_ARG(first));
    buf_free(&said);
    return ok;
}

static bool try_confinement(const char *unused, struct error *error)
{
    (void)unused;
    return confine_process(error) && confine_thread(error) &&
           (socket(AF_UNIX, SOCK_STREAM, 0) < 0 ||
            FAIL(error, "a seccomp filter is accepted, but not enforced"));
}

static void check_seccomp(struct findings *findings, bool is_waived)
{
    struct error error;
    if (try_apart(try_confinement, NULL, &error)) {
        findings_add(findings, "confinement", GRADE_OK, "seccomp confines the gateway");
        return;
    }
    findings_add(findings, "confinement", is_waived ? GRADE_WARNING : GRADE_FAILED, "%s",
                 error.text);
    findings_advise(findings,
                    "use a kernel with CONFIG_SECCOMP_FILTER, and let the container or "
                    "unit call seccomp and prctl; until then the gateway %s",
                    is_waived ? "runs unconfined"
                              : "starts only with `confinement: {seccomp: optional}`");
}

static void check_landlock(struct findings *findings)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version > 0) {
        findings_add(findings, "confinement", GRADE_OK, "Landlock has version %ld", version);
        return;
    }
    findings_add(findings, "confinement", GRADE_WARNING,
                 "there is no Landlock (%s), so the gateway can open no file, not even /etc/hosts",
                 strerror(errno));
    findings_advise(findings, "use Linux 5.13 or later with landlock in its lsm= list, and let the "
                              "container or unit make the landlock calls; or put the names that "
                              "you need in upstream.hosts");
}

/* This makes the system call itself, since sanitizers make mlock do nothing. */
static void check_locked_memory(struct findings *findings)
{
    void *memory = must_alloc(LOCKED_SIZE);
    if (syscall(SYS_mlock, memory, LOCKED_SIZE) == 0) {
        (void)syscall(SYS_munlock, memory, LOCKED_SIZE);
        findings_add(findings, "memory", GRADE_OK, "keys can be locked in memory");
    } else {
        findings_add(findings, "memory", GRADE_WARNING,
                     "memory cannot be locked (%s), so keys may be written to swap",
                     strerror(errno));
        findings_advise(findings, "allow 1 MiB or more with `ulimit -l` or LimitMEMLOCK=");
    }
    free(memory);
}

static void check_needed_program(struct findings *findings, const char *name)
{
    char *path = program_find(name);
    if (access(path, X_OK) != 0) {
        findings_add(findings, "helper", GRADE_FAILED,
                     "%s cannot be run (%s), so the proxy cannot start", path, strerror(errno));
        findings_advise(findings, "install vaultproxy again");
    }
    free(path);
}

static void check_helper(struct findings *findings)
{
    char *path = program_find(HELPER_PROGRAM);
    if (access(path, X_OK) == 0) {
        findings_add(findings, "helper", GRADE_OK, "vaultproxy-helper is installed");
    } else {
        findings_add(findings, "helper", GRADE_WARNING,
                     "%s cannot be run (%s), so no token is renewed and no webhook sent", path,
                     strerror(errno));
        findings_advise(findings, "install vaultproxy again, or put vaultproxy-helper beside it");
    }
    free(path);
}

/* The steps of `run` that a system can forbid, and the newest options that it gives bubblewrap. */
static bool try_sandbox(const char *bwrap, struct error *error)
{
    struct address stand_in;
    ENSURE(address_parse(SLICE(NETNS_STAND_IN), &stand_in));
    /* The process must be dumpable, or the files that map its ids would belong to root. */
    (void)prctl(PR_SET_DUMPABLE, 1);
    if (!namespace_make(&stand_in, error))
        return false;
    char directory[16];
    text_format(directory, sizeof directory, "%d", open("/etc", O_PATH));
    /* AppArmor can take from bubblewrap's children the capability that the sandbox's init needs. */
    execl(bwrap, "bwrap", "--unshare-user", "--unshare-pid", "--disable-userns",
          "--die-with-parent", "--ro-bind", "/", "/", "--ro-bind-fd", directory, "/etc", "--proc",
          "/proc", "--dev", "/dev", "--cap-drop", "ALL", "--cap-add", "CAP_SYS_ADMIN", "/bin/sh",
          "-c", "PATH=/usr/bin:/bin:$PATH; unshare --mount --propagation unchanged true", NULL);
    return FAIL(error, "cannot run %s: %s", bwrap, strerror(errno));
}

static bool try_version(const char *bwrap, struct error *error)
{
    ENSURE(dup2(STDERR_FILENO, STDOUT_FILENO) == STDOUT_FILENO);
    execl(bwrap, "bwrap", "--version", NULL);
    return FAIL(error, "cannot run %s: %s", bwrap, strerror(errno));
}

/* Before 0.12, a link that one sandbox leaves can make the next one's setup write to the host. */
static void check_bubblewrap_version(struct findings *findings, const char *bwrap)
{
    struct error said;
    if (try_apart(try_version, bwrap, &said) && slice_starts(slice_of(said.text), "bubblewrap ") &&
        strverscmp(said.text, "bubblewrap 0.12") >= 0)
        return;
    findings_add(findings, "bubblewrap", GRADE_WARNING,
                 "its version is \"%s\", and before 0.12 a sandbox's symbolic link can make it "
                 "write outside the sandbox (CVE-2026-87766)",
                 said.text);
    findings_advise(findings, "install bubblewrap 0.12 or later, unless your distribution has "
                              "patched this build; Debian 12 and 13 have it as a security update");
}

static void check_bubblewrap(struct findings *findings)
{
    struct error error;
    char *bwrap = launch_find_bwrap(&error);
    if (bwrap == NULL) {
        findings_add(findings, "bubblewrap", GRADE_WARNING,
                     "it is missing; only `vaultproxy run` needs it");
        findings_advise(findings, "install bubblewrap, or put bwrap's path in VAULTPROXY_BWRAP");
    } else if (!try_apart(try_sandbox, bwrap, &error)) {
        findings_add(findings, "bubblewrap", GRADE_WARNING,
                     "`vaultproxy run` could not build its sandbox: %s", error.text);
        findings_advise(
            findings,
            "install bubblewrap 0.12 or later, and let users make namespaces "
            "and mount /proc in them; Ubuntu needs an AppArmor profile: see vaultproxy-run(1)");
    } else {
        findings_add(findings, "bubblewrap", GRADE_OK, "%s can build a sandbox", bwrap);
        check_bubblewrap_version(findings, bwrap);
    }
    free(bwrap);
}

void doctor_check_machine(struct findings *findings, bool waives_seccomp)
{
    check_seccomp(findings, waives_seccomp);
    check_landlock(findings);
    check_locked_memory(findings);
    check_helper(findings);
    check_needed_program(findings, KEEPER_PROGRAM);
    check_needed_program(findings, GATEWAY_PROGRAM);
    check_bubblewrap(findings);
}
