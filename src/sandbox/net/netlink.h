/* Changes to this process's network namespace, in which it must have CAP_NET_ADMIN. */
#pragma once

#include "base/address.h"

/* Each sets errno if it fails. */

/* Gives the loopback interface this one address too. */
MUST_USE bool netlink_add_address(const struct address *address);
/* Has nftables send TCP connections for FROM to TO instead. Both are IPv4, with ports. */
MUST_USE bool netlink_redirect(const struct address *from, const struct address *to);
