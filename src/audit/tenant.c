#include "audit/tenant.h"

#include "src/base/json.h"

bool audit_line_is_of_tenant(const json_t *line, const char *tenant)
{
    struct slice owner = slice_of(json_text(line, "owner"));
    return tenant[0] != '\0' && (slice_is(slice_cut(&owner, '/'), tenant) ||
                                 slice_is(slice_of(json_text(line, "tenant")), tenant) ||
                                 slice_is(slice_of(json_text(line, "actor_tenant")), tenant));
}
