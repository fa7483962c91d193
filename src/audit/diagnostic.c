#include "audit/diagnostic.h"

#include "base/json.h"
#include "base/json_reader.h"

#define EVENT "diagnostic"

/* No other member is allowed, or a forged record could pass as a diagnostic. */
bool audit_is_diagnostic(struct slice text)
{
    static const char *const members[] = {"ts", "level", "event", "process", "message"};
    json_t *object = json_loadb(text.ptr, text.len, JSON_REJECT_DUPLICATES, NULL);
    size_t known = 0;
    for (size_t i = 0; i < COUNT_OF(members); i++)
        known += json_is_string(json_object_get(object, members[i]));
    bool is =
        known == json_object_size(object) && slice_is(slice_of(json_text(object, "event")), EVENT);
    json_decref(object);
    return is;
}

bool audit_claims_diagnostic(struct slice object)
{
    return slice_is(json_member_text(object, "event"), "\"" EVENT "\"");
}

bool audit_is_plain_diagnostic(struct slice start)
{
    static const char *const programs[] = {
        "vaultproxy: ",         "vaultproxy gateway: ", "vaultproxy console: ",
        "vaultproxy control: ", "vaultproxy monitor: ", "vaultproxy-helper: "};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        if (slice_search(start, slice_of(programs[i])) < start.len)
            return true;
    }
    return false;
}
