#include "sandbox/net/namespace.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool write_setting(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool written = file_write_fd(fd, slice_of(text));
    close(fd);
    return written;
}

static bool map_to_itself(const char *path, unsigned id)
{
    char line[32];
    text_format(line, sizeof line, "%u %u 1", id, id);
    return write_setting(path, line);
}

static bool set_address(int fd, unsigned long what, const struct address *address)
{
    struct ifreq request = {.ifr_name = "lo:proxy"};
    struct sockaddr_storage storage;
    (void)address_to_socket(address, &storage);
    memcpy(&request.ifr_addr, &storage, sizeof request.ifr_addr);
    return ioctl(fd, what, &request) == 0;
}

static bool raise_loopback(const struct address *stand_in)
{
    const struct address one_host = {AF_INET, 0, {255, 255, 255, 255}};
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool raised = ioctl(fd, SIOCSIFFLAGS, &up) == 0 && set_address(fd, SIOCSIFADDR, stand_in) &&
                  set_address(fd, SIOCSIFNETMASK, &one_host);
    close(fd);
    return raised;
}

static const char *remedy(int cause)
{
    if (cause == ENOSPC)
        return "Raise the sysctls user.max_user_namespaces and user.max_net_namespaces";
    return "It needs unprivileged user namespaces. On Ubuntu, load the AppArmor profile in "
           "vaultproxy-run(1); "
           "elsewhere, set kernel.unprivileged_userns_clone=1; in a container, allow unshare in "
           "its seccomp profile";
}

bool namespace_make(const struct address *stand_in, struct error *error)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    /* AppArmor lets unshare succeed, and refuses the later steps. */
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && map_to_itself("/proc/self/uid_map", user) &&
        write_setting("/proc/self/setgroups", "deny") &&
        map_to_itself("/proc/self/gid_map", group) && raise_loopback(stand_in))
        return true;
    int cause = errno;
    return FAIL(error, "cannot make the sandbox's network: %s. %s", strerror(cause), remedy(cause));
}
