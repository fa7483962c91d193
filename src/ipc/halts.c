#include "ipc/halts.h"

#include "ipc/messages.h"

void halt_list_add(struct buf *halts, struct slice tenant, struct slice owner,
                   struct slice credential)
{
    ipc_list_add(halts, tenant);
    ipc_list_add(halts, owner);
    ipc_list_add(halts, credential);
}

bool halt_list_covers(struct slice halts, struct halt_subject subject)
{
    struct slice rest = subject.owner;
    struct slice own_tenant = slice_cut(&rest, '/');
    struct slice tenant;
    struct slice owner;
    struct slice credential;
    while (ipc_list_next(&halts, &tenant) && ipc_list_next(&halts, &owner) &&
           ipc_list_next(&halts, &credential)) {
        if ((tenant.len == 0 || slice_equal(tenant, own_tenant)) &&
            (owner.len == 0 || slice_equal(owner, subject.owner) ||
             slice_equal(owner, subject.holder)) &&
            (credential.len == 0 || slice_equal(credential, subject.credential)))
            return true;
    }
    return false;
}
