/* Who can read the secrets' files and change the policy, and if the proxy can write its own. */
#include "base/file.h"
#include "cli/doctor/checks.h"
#include "sandbox/host/host.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CHECK "permissions"

/* The keeper writes each of these in place, so it must own them. */
static const char *const private_names[] = {
    HOME_STORE, HOME_STORE "-wal", HOME_STORE "-shm", HOME_AUDIT,
    HOME_LOCK,  HOME_SOCKET,       HOME_FORENSICS,
};

static void check_private(struct findings *findings, const char *path, uid_t owner)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return;
    if (status.st_uid != owner) {
        findings_add(findings, CHECK, GRADE_FAILED,
                     "%s belongs to user %u, and the state directory to user %u", path,
                     status.st_uid, owner);
        findings_advise(findings, "chown -R %u '%s'", owner, path);
    }
    if ((status.st_mode & S_IRUSR) == 0 || (status.st_mode & S_IWUSR) == 0) {
        findings_add(findings, CHECK, GRADE_FAILED, "its owner cannot read and write %s", path);
        findings_advise(findings, "chmod u+rw '%s'", path);
    }
    if ((status.st_mode & (S_IWGRP | S_IRWXO)) != 0) {
        findings_add(findings, CHECK, GRADE_WARNING, "%s is open to other users", path);
        findings_advise(findings, "chmod go= '%s'", path);
    }
}

static void check_home(struct findings *findings, const struct paths *paths)
{
    struct stat status;
    if (stat(paths->home, &status) != 0 || access(paths->home, R_OK | W_OK | X_OK) != 0) {
        bool is_missing = errno == ENOENT;
        findings_add(findings, CHECK, GRADE_FAILED, "cannot use the state directory %s: %s",
                     paths->home, strerror(errno));
        findings_advise(findings, "%s",
                        is_missing ? "give --home, or run `vaultctl init`"
                                   : "run as its owner, and give it mode 700 on a writable disk");
        return;
    }
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
        /* `serve` refuses to start if others can write it, so that is an error. */
        findings_add(findings, CHECK,
                     (status.st_mode & S_IWOTH) != 0 ? GRADE_FAILED : GRADE_WARNING,
                     "other users can write to the state directory %s", paths->home);
        findings_advise(findings, "chmod go-w '%s'", paths->home);
    }
    for (size_t i = 0; i < COUNT_OF(private_names); i++) {
        char *path = paths_in_home(paths, private_names[i]);
        check_private(findings, path, status.st_uid);
        free(path);
    }
}

/*
 * systemd and Kubernetes hand a secret over on a read-only mount, and let the service read it by an
 * ACL or a group. Both show as the group's bits.
 */
static bool is_handed_over(const char *path)
{
    struct statvfs mount;
    return statvfs(path, &mount) == 0 && (mount.f_flag & ST_RDONLY) != 0;
}

static bool lies_in(const char *path, const char *directory)
{
    char *real_path = realpath(path, NULL);
    char *real_directory = realpath(directory, NULL);
    bool does =
        real_path != NULL && real_directory != NULL && path_is_within(real_path, real_directory);
    free(real_path);
    free(real_directory);
    return does;
}

static void check_secret(struct findings *findings, const char *path, const char *home)
{
    struct stat status;
    if (path == NULL || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    if ((status.st_mode & (is_handed_over(path) ? S_IRWXO : S_IRWXG | S_IRWXO)) != 0) {
        findings_add(findings, CHECK, GRADE_WARNING,
                     "%s unlocks the vault, and is open to other users", path);
        findings_advise(findings, "chmod go= '%s'", path);
    }
    if (lies_in(path, home)) {
        findings_add(findings, CHECK, GRADE_WARNING,
                     "%s is in the state directory, so a copy of that holds every secret", path);
        findings_advise(findings, "move it out of %s, and give its new path", home);
    }
}

/* In a sticky directory, nobody can replace another's file. */
static void check_unchangeable(struct findings *findings, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || (status.st_mode & S_IWOTH) == 0 || is_handed_over(path) ||
        (S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX) != 0))
        return;
    findings_add(findings, CHECK, GRADE_FAILED,
                 "any user can write to %s, and so choose where credentials go", path);
    findings_advise(findings, "chmod o-w '%s'", path);
}

void doctor_check_permissions(struct findings *findings, const struct paths *paths)
{
    size_t before = findings_count(findings);
    char *policy_directory = file_parent(paths->config);
    check_home(findings, paths);
    check_secret(findings, paths->key_file, paths->home);
    check_secret(findings, paths->passphrase_file, paths->home);
    check_unchangeable(findings, paths->config);
    check_unchangeable(findings, policy_directory);
    free(policy_directory);
    if (findings_count(findings) == before)
        findings_add(findings, CHECK, GRADE_OK,
                     "other users cannot read the key or the state, or change the policy");
}
