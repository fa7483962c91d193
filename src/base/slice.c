#include "base/slice.h"

int ascii_hex_value(int c)
{
    if (ascii_is_digit(c))
        return c - '0';
    if (c >= 'a' && c <= 'f')
        return c - 'a' + 10;
    if (c >= 'A' && c <= 'F')
        return c - 'A' + 10;
    return -1;
}

size_t slice_find(struct slice s, char c)
{
    const char *found = s.len > 0 ? memchr(s.ptr, c, s.len) : NULL;
    return found != NULL ? (size_t)(found - s.ptr) : s.len;
}

size_t slice_find_any(struct slice s, const char *set)
{
    for (; *set != '\0'; set++)
        s.len = slice_find(s, *set);
    return s.len;
}

typedef char byte_vector __attribute__((vector_size(16)));

/* Whether NEEDLE may start within a vector's length of TEXT, going by its first and last bytes. */
static inline bool may_start(const char *text, struct slice needle)
{
    byte_vector firsts;
    byte_vector lasts;
    uint64_t halves[2];
    memcpy(&firsts, text, sizeof firsts);
    memcpy(&lasts, &text[needle.len - 1], sizeof lasts);
    firsts = (byte_vector)((firsts == needle.ptr[0]) & (lasts == needle.ptr[needle.len - 1]));
    memcpy(halves, &firsts, sizeof halves);
    return (halves[0] | halves[1]) != 0;
}

size_t slice_search(struct slice s, struct slice needle)
{
    if (s.len == 0 || needle.len == 0)
        return 0;
    /* memmem moves on by no more than the needle's length, which is slow for a short one. */
    const size_t span = sizeof(byte_vector) + needle.len - 1;
    size_t at = 0;
    while (needle.len <= sizeof(byte_vector) && at + span <= s.len &&
           !(may_start(&s.ptr[at], needle) &&
             memmem(&s.ptr[at], span, needle.ptr, needle.len) != NULL))
        at += sizeof(byte_vector);
    const char *found = memmem(&s.ptr[at], s.len - at, needle.ptr, needle.len);
    return found != NULL ? (size_t)(found - s.ptr) : s.len;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

struct slice slice_trim(struct slice s)
{
    while (s.len > 0 && is_blank(s.ptr[0]))
        s = slice_skip(s, 1);
    while (s.len > 0 && is_blank(s.ptr[s.len - 1]))
        s.len--;
    return s;
}

struct slice slice_cut(struct slice *rest, char separator)
{
    struct slice before = slice_head(*rest, slice_find(*rest, separator));
    *rest = slice_skip(*rest, before.len + 1);
    return before;
}

bool slice_take_prefix(struct slice *rest, const char *prefix)
{
    if (!slice_starts(*rest, prefix))
        return false;
    *rest = slice_skip(*rest, strlen(prefix));
    return true;
}

bool slice_to_number(struct slice s, uint64_t max, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < s.len; i++) {
        if (!ascii_is_digit(s.ptr[i]) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, (uint64_t)(s.ptr[i] - '0'), &value))
            return false;
    }
    if (s.len == 0 || value > max)
        return false;
    *number = value;
    return true;
}

struct slice slice_of_number(uint64_t number, char room[DECIMAL_SIZE])
{
    size_t at = DECIMAL_SIZE;
    do {
        room[--at] = (char)('0' + number % 10);
        number /= 10;
    } while (number != 0);
    return slice_make(&room[at], DECIMAL_SIZE - at);
}

bool slice_to_text(struct slice s, char *out, size_t size)
{
    if (s.len >= size || slice_has(s, '\0'))
        return false;
    if (s.len > 0)
        memcpy(out, s.ptr, s.len);
    out[s.len] = '\0';
    return true;
}

bool slice_contains_nocase(struct slice s, const char *text)
{
    struct slice wanted = slice_of(text);
    for (; s.len > 0 && s.len >= wanted.len; s = slice_skip(s, 1)) {
        if (slice_equal_nocase(slice_head(s, wanted.len), wanted))
            return true;
    }
    return false;
}

bool text_is_word(struct slice text, const char *punctuation)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = slice_at(text, i);
        if (!ascii_is_alnum(c) && !slice_has(slice_of(punctuation), (char)c))
            return false;
    }
    return text.len > 0;
}
