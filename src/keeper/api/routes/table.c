#include "keeper/api/routes/routes.h"

const struct route *const route_table[] = {
    status_routes,    credential_routes, guard_routes,
    budget_routes,    manifest_routes,   client_routes,
    owner_routes,     session_routes,    approval_routes,
    halt_routes,      console_routes,    pin_routes,
    authority_routes, upkeep_routes,     token_routes,
    profile_routes,   audit_routes,      NULL,
};
