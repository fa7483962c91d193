#include "policy/profiles/login_profile.h"

#include "policy/yaml/node.h"

struct profile *login_profile_compile(struct slice name, struct error *error)
{
    struct arena arena = {0};
    struct subscription subscription;
    struct profile *profile = NULL;
    if (subscription_load(&subscription, slice_skip(name, strlen(LOGIN_PROFILE_PREFIX)), &arena,
                          error)) {
        struct buf text = {0};
        buf_printf(&text,
                   "{version: 1, profiles: {\"" LOGIN_PROFILE_PREFIX "%s\": ", subscription.name);
        node_write(node_find(subscription.root, "profile"), NULL, &text);
        buf_add_text(&text, "}}");
        profile = profile_parse(buf_slice(&text), error);
        buf_free(&text);
    }
    arena_free(&arena);
    return profile;
}
