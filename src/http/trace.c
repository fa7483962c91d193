#include "http/trace.h"

static bool take_digits(struct slice *rest, size_t count, struct slice *digits)
{
    *digits = slice_cut(rest, '-');
    for (size_t i = 0; i < digits->len; i++) {
        if (!ascii_is_among(slice_at(*digits, i), "0123456789abcdef"))
            return false;
    }
    return digits->len == count;
}

struct slice head_trace_id(const struct head *head)
{
    struct slice whole = head_value(head, "traceparent");
    struct slice rest = whole;
    struct slice version;
    struct slice id;
    struct slice parent;
    struct slice flags;
    if (whole.len == 0 || head_count(head, "traceparent") != 1 ||
        !take_digits(&rest, 2, &version) || !take_digits(&rest, 32, &id) ||
        !take_digits(&rest, 16, &parent) || !take_digits(&rest, 2, &flags))
        return SLICE("");
    /* Only a later version may have more parts. */
    bool is_valid = !slice_is(version, "ff") &&
                    (!slice_is(version, "00") || (rest.len == 0 && !slice_ends(whole, "-"))) &&
                    !slice_is(id, "00000000000000000000000000000000") &&
                    !slice_is(parent, "0000000000000000");
    return is_valid ? id : SLICE("");
}
