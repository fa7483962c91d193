#include "sandbox/net/dial.h"

#include <errno.h>
#include <netinet/in.h>
#include <unistd.h>

/* Netfilter's SO_ORIGINAL_DST and IP6T_SO_ORIGINAL_DST, whose headers clash with libc's. */
#define ORIGINAL_DESTINATION 80

/* On loopback, a second connect already has the outcome of the first. */
static int dial(const struct sockaddr *address, socklen_t length)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, address, length) == 0)
        return fd;
    if (errno == EINPROGRESS && (connect(fd, address, length) == 0 || errno == EALREADY))
        return fd;
    close(fd);
    return -1;
}

int dial_address(const struct address *address)
{
    struct sockaddr_storage storage;
    socklen_t length = address_to_socket(address, &storage);
    return dial((struct sockaddr *)&storage, length);
}

/* A server that binds "localhost" may have taken either address. */
int dial_loopback(uint16_t port)
{
    const struct address loopbacks[] = {{AF_INET, port, {127, 0, 0, 1}},
                                        {AF_INET6, port, {[15] = 1}}};
    int fd = -1;
    for (size_t i = 0; fd < 0 && i < COUNT_OF(loopbacks); i++)
        fd = dial_address(&loopbacks[i]);
    return fd;
}

int dial_proxy(const struct sandbox_conns *all)
{
    return all->proxy_size > 0 ? dial((const struct sockaddr *)&all->proxy, all->proxy_size) : -1;
}

struct address dialled_address(int fd, bool is_redirected)
{
    struct sockaddr_storage storage = {0};
    (void)getsockname(fd, (struct sockaddr *)&storage, &(socklen_t){sizeof storage});
    struct address ours = address_from_socket((struct sockaddr *)&storage);
    if (!is_redirected)
        return ours;
    (void)getsockopt(fd, ours.family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6, ORIGINAL_DESTINATION,
                     &storage, &(socklen_t){sizeof storage});
    struct address original = address_from_socket((struct sockaddr *)&storage);
    return original.port != ours.port || !address_same_host(&original, &ours) ? original
                                                                              : (struct address){0};
}
