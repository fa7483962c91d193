#include "keeper/api/console_access.h"

#include "base/encode.h"

#include <sodium.h>

/* Nothing here stores a credential, starts a session, or lifts a halt. '*' is an id. */
static const struct {
    const char *method, *path;
} allowed[] = {
    {"GET", "/v1/audit/*"},
    {"GET", "/v1/sessions"},
    {"GET", "/v1/sessions?limit=200"},
    {"GET", "/v1/sessions?limit=200&after=*"},
    {"GET", "/v1/sessions?all=true&limit=200"},
    {"GET", "/v1/sessions?all=true&limit=200&after=*"},
    {"GET", "/v1/sessions/*"},
    {"GET", "/v1/approvals"},
    {"GET", "/v1/approvals?watch=1"},
    {"GET", "/v1/approvals?all=true&watch=1"},
    {"GET", "/v1/approvals/*"},
    {"POST", "/v1/approvals/*/approve"},
    {"POST", "/v1/approvals/*/deny"},
    {"GET", "/v1/halts"},
    {"POST", "/v1/halt"},
};

static bool matches(const char *path, struct slice target)
{
    struct slice pattern = slice_of(path);
    struct slice start;
    size_t star = slice_find(pattern, '*');
    if (!slice_take(&target, star, &start) || !slice_equal(start, slice_head(pattern, star)))
        return false;
    size_t id = 0;
    while (star < pattern.len && id < target.len &&
           (ascii_is_alnum(slice_at(target, id)) || slice_at(target, id) == '-'))
        id++;
    return slice_equal(slice_skip(target, id), slice_skip(pattern, star + 1));
}

bool console_may_call(struct slice method, struct slice target)
{
    if (slice_is(method, "GET") &&
        slice_is(slice_head(target, slice_find(target, '?')), "/v1/audit"))
        return true;
    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        if (slice_is(method, allowed[i].method) && matches(allowed[i].path, target))
            return true;
    }
    return false;
}

static struct pass pass_of(struct slice token)
{
    struct pass pass = {0};
    crypto_generichash(pass.hash, sizeof pass.hash, (const unsigned char *)token.ptr, token.len,
                       NULL, 0);
    return pass;
}

int64_t passes_issue(struct passes *passes, enum pass_kind kind, int64_t now,
                     char token[CONSOLE_TOKEN_SIZE])
{
    struct pass *oldest = &passes->of[kind][0];
    for (size_t i = 1; i < CONSOLE_MOST_PASSES; i++) {
        if (passes->of[kind][i].expires_at < oldest->expires_at)
            oldest = &passes->of[kind][i];
    }
    random_hex(token, CONSOLE_TOKEN_SIZE);
    *oldest = pass_of(slice_of(token));
    oldest->expires_at = now + (kind == PASS_LINK ? CONSOLE_LINK_MS : CONSOLE_LOGIN_MS);
    return oldest->expires_at;
}

bool passes_accept(struct passes *passes, enum pass_kind kind, struct slice token, int64_t now)
{
    struct pass shown = pass_of(token);
    for (size_t i = 0; i < CONSOLE_MOST_PASSES; i++) {
        struct pass *pass = &passes->of[kind][i];
        if (now >= pass->expires_at ||
            sodium_memcmp(pass->hash, shown.hash, sizeof shown.hash) != 0)
            continue;
        if (kind == PASS_LINK)
            *pass = (struct pass){0};
        return true;
    }
    return false;
}
