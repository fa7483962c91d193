#include "sandbox/ssh/client_files.h"

#include "base/file.h"
#include "protocol/ssh/host_keys.h"
#include "protocol/ssh/key.h"
#include "sandbox/ssh/agent_socket.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static bool has_key_of_type(struct slice lines, const char *type)
{
    bool found = false;
    while (!found && lines.len > 0)
        found = slice_starts(slice_cut(&lines, '\n'), type);
    return found;
}

/* Left to itself, ssh prefers a host's certificate, to which the agent would not be bound. */
static void add_host(struct buf *config, const json_t *login)
{
    const struct ssh_algorithm *algorithm = NULL;
    const char *separator = "\tHostKeyAlgorithms ";
    buf_printf(config, "Host %s\n\tUser %s\n\tPort %u\n\tStrictHostKeyChecking yes\n",
               json_text(login, "host"), json_text(login, "user"),
               (unsigned)json_get_integer(login, "port"));
    for (size_t i = 0; (algorithm = ssh_algorithm_at(i)) != NULL; i++) {
        if (has_key_of_type(slice_of(json_text(login, "host_key")), algorithm->key_type)) {
            buf_printf(config, "%s%s", separator, algorithm->name);
            separator = ",";
        }
    }
    buf_add_byte(config, '\n');
}

/* Two names may lead to one server, which would take either's key, so each offers its own first. */
static void add_identity(json_t *files, struct buf *config, const json_t *login, size_t number)
{
    char *path = must_format("/etc/ssh/vaultproxy-%zu.pub", number);
    buf_printf(config, "\tIdentityFile %s\n", path);
    json_put(files, path, json_label(json_text(login, "public_key")));
    free(path);
}

static void add_known_host(struct buf *known, const json_t *login)
{
    char *name = ssh_host_name(json_text(login, "host"), (uint16_t)json_get_integer(login, "port"));
    for (struct slice rest = slice_of(json_text(login, "host_key")); rest.len > 0;) {
        struct slice line = slice_cut(&rest, '\n');
        buf_printf(known, "%s %.*s\n", name, SLICE_ARG(line));
    }
    free(name);
}

/* Takes TEXT. */
static void put_file(json_t *files, const char *path, struct buf *text)
{
    (void)json_object_set_new(files, path, json_string_nocheck(buf_text(text)));
    buf_free(text);
}

/*
 * ssh stops if it cannot look its user up, and takes ~/.ssh from that entry. The host may know the
 * user only from a directory, which the sandbox cannot reach.
 */
static void add_user(json_t *files, const char *home)
{
    const struct passwd *user = getpwuid(getuid());
    struct buf text = {0};
    struct buf others = {0};
    struct error ignored;
    buf_printf(&text, "%s:x:%u:%u::%s:/bin/sh\n", user != NULL ? user->pw_name : "sandbox",
               getuid(), getgid(), strpbrk(home, ":\n") == NULL ? home : "/");
    if (file_read("/etc/passwd", &others, &ignored))
        buf_add(&text, buf_slice(&others));
    buf_free(&others);
    put_file(files, "/etc/passwd", &text);
}

/* The host's ssh_config is replaced: ssh won't include files whose owner, root, is unmapped. */
void ssh_client_files_add(json_t *files, const json_t *logins, const char *home)
{
    struct buf config = {0};
    struct buf known = {0};
    buf_add_text(&config, "IdentityAgent " AGENT_SOCKET "\nUpdateHostKeys no\n");
    for (size_t i = 0; i < json_array_size(logins); i++) {
        add_host(&config, json_array_get(logins, i));
        add_identity(files, &config, json_array_get(logins, i), i);
        add_known_host(&known, json_array_get(logins, i));
    }
    put_file(files, "/etc/ssh/ssh_config", &config);
    put_file(files, "/etc/ssh/ssh_known_hosts", &known);
    add_user(files, home);
}
