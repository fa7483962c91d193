/* The top-level `owners` mapping. */
#include "policy/config/config.h"
#include "policy/yaml/schemas.h"

#define EVERY_OWNER "*"

static const struct setting owner_settings[] = {
    {"budget", read_budget, FIELD(owner, budget), .required = true},
};
const struct schema owner_schema = SCHEMA("an owner", owner_settings);

bool read_owners(struct reader *reader, struct node *node, void *field)
{
    if (!expect_map(reader, node))
        return false;
    for (struct node *value = node->first; value != NULL; value = value->next) {
        struct owner *owner = arena_must_alloc(reader->arena, 1, sizeof *owner);
        if (slice_has(value->key->text, '*') && !slice_is(value->key->text, EVERY_OWNER))
            return REFUSE(reader, value->key,
                          "write an owner's whole name, or \"" EVERY_OWNER "\" for all others");
        if (!schema_read(&owner_schema, reader, value, owner))
            return false;
        table_put(field, value->key->text, owner);
    }
    return true;
}

const struct budget *config_owner_budget(const struct config *config, struct slice name)
{
    const struct owner *owner = table_get(&config->owners, name);
    if (owner == NULL)
        owner = table_get(&config->owners, SLICE(EVERY_OWNER));
    return owner != NULL ? owner->budget : NULL;
}
