#include "audit/line.h"

#include "base/clock.h"
#include "base/encode.h"

#include <sodium.h>

#define LINE_START "{\"v\":1,\"chain\":\""
#define KEY_MEMBER ",\"key\":"
#define PREV_MEMBER ",\"prev\":\""
#define MAC_MEMBER ",\"mac\":\""
/* The most that a line has besides its event's name and members. */
#define FRAME_SIZE 320

struct audit_link audit_link_new(void)
{
    struct audit_link link = {0};
    random_hex(link.chain, sizeof link.chain);
    memset(link.mac, '0', AUDIT_MAC_DIGITS);
    return link;
}

void audit_link_write(struct buf *out, const struct audit_link *link)
{
    buf_printf(out, "1 %s %llu %s", link->chain, (unsigned long long)link->seq, link->mac);
}

static bool take_digits(struct slice *rest, char *out, size_t count)
{
    struct slice digits;
    if (!slice_take(rest, count, &digits) || !slice_to_text(digits, out, count + 1))
        return false;
    return strspn(out, "0123456789abcdef") == count;
}

static bool take_decimal(struct slice *rest, uint64_t *number)
{
    size_t length = slice_find_any(*rest, ", ");
    struct slice digits = slice_head(*rest, length);
    *rest = slice_skip(*rest, length);
    return slice_to_number(digits, UINT64_MAX, number);
}

bool audit_link_read(struct slice text, struct audit_link *link, struct error *error)
{
    bool ok = slice_take_prefix(&text, "1 ") &&
              take_digits(&text, link->chain, AUDIT_CHAIN_DIGITS) &&
              slice_take_prefix(&text, " ") && take_decimal(&text, &link->seq) &&
              slice_take_prefix(&text, " ") && take_digits(&text, link->mac, AUDIT_MAC_DIGITS) &&
              text.len == 0;
    return ok ||
           FAIL(error, "the audit checkpoint in the store is damaged or from a later version");
}

static void compute_mac(const struct audit_key *key, struct slice bytes,
                        char out[AUDIT_MAC_DIGITS + 1])
{
    unsigned char mac[AUDIT_MAC_DIGITS / 2];
    ENSURE(key->bytes.len == AUDIT_KEY_SIZE);
    ENSURE(crypto_generichash(mac, sizeof mac, (const unsigned char *)bytes.ptr, bytes.len,
                              (const unsigned char *)key->bytes.ptr, key->bytes.len) == 0);
    (void)sodium_bin2hex(out, AUDIT_MAC_DIGITS + 1, mac, sizeof mac);
}

/* Hexadecimal digits need no escapes. */
static void add_mac(struct buf *out, const char *before, const struct audit_link *link)
{
    buf_add_text(out, before);
    buf_add(out, slice_make(link->mac, AUDIT_MAC_DIGITS));
    buf_add_byte(out, '"');
}

void audit_line_begin(struct buf *out, const struct audit_link *link, const char *event)
{
    char time[CLOCK_TEXT_SIZE];
    clock_format(clock_wall(), time);
    buf_add_text(out, LINE_START);
    buf_add_text(out, link->chain);
    buf_add_byte(out, '"');
    audit_add_number(out, "seq", link->seq + 1);
    audit_add_text(out, "ts", slice_of(time));
    audit_add_text(out, "event", slice_of(event));
}

void audit_line_add_link(struct buf *out, const struct audit_key *key,
                         const struct audit_link *link)
{
    audit_add_number(out, "key", key->id);
    add_mac(out, PREV_MEMBER, link);
}

void audit_line_end(struct buf *out, size_t start, const struct audit_key *key,
                    struct audit_link *link)
{
    audit_line_add_link(out, key, link);
    link->seq++;
    compute_mac(key, slice_skip(buf_slice(out), start), link->mac);
    add_mac(out, MAC_MEMBER, link);
    buf_add_text(out, "}\n");
    ENSURE(!out->failed);
}

bool audit_line_write(struct buf *out, const struct audit_key *key, struct audit_link *link,
                      const char *event, struct slice members)
{
    size_t size = FRAME_SIZE + strlen(event) + members.len;
    ENSURE(size < AUDIT_LONGEST_LINE);
    if (buf_reserve(out, size) == NULL) {
        out->failed = false;
        return false;
    }
    size_t start = buf_len(out);
    audit_line_begin(out, link, event);
    buf_add(out, members);
    audit_line_end(out, start, key, link);
    return true;
}

static bool take_string(struct slice *rest, const char *before, struct slice *value)
{
    return slice_take_prefix(rest, before) && slice_take(rest, slice_find(*rest, '"'), value) &&
           slice_take_prefix(rest, "\"");
}

static bool read_front(struct slice *rest, struct audit_line *line)
{
    if (!slice_take_prefix(rest, LINE_START) ||
        !take_digits(rest, line->link.chain, AUDIT_CHAIN_DIGITS) ||
        !slice_take_prefix(rest, "\",\"seq\":") || !take_decimal(rest, &line->link.seq) ||
        !take_string(rest, ",\"ts\":\"", &line->time) ||
        !take_string(rest, ",\"event\":\"", &line->event))
        return false;
    return !slice_is(line->event, "log_opened") ||
           (slice_take_prefix(rest, ",\"first_seq\":") && take_decimal(rest, &line->first_seq));
}

/* The last is the line's own, since an object within the line may have a member of that name. */
static size_t find_key_member(struct slice text)
{
    for (size_t at = text.len; at > 0; at--) {
        if (slice_at(text, at - 1) == ',' && slice_starts(slice_skip(text, at - 1), KEY_MEMBER))
            return at - 1;
    }
    return text.len;
}

bool audit_line_read(struct slice text, struct audit_line *line)
{
    *line = (struct audit_line){0};
    struct slice rest = text;
    if (!read_front(&rest, line))
        return false;
    line->members = slice_head(rest, find_key_member(rest));
    rest = slice_skip(rest, line->members.len);
    line->link_members = rest;
    if (!slice_take_prefix(&rest, KEY_MEMBER) || !take_decimal(&rest, &line->key_id) ||
        !take_string(&rest, PREV_MEMBER, &line->prev))
        return false;
    line->link_members.len -= rest.len;
    line->signed_bytes = slice_head(text, text.len - rest.len);
    return slice_take_prefix(&rest, MAC_MEMBER) &&
           take_digits(&rest, line->link.mac, AUDIT_MAC_DIGITS) && slice_is(rest, "\"}");
}

bool audit_line_could_start_with(struct slice text)
{
    struct slice start = SLICE(LINE_START);
    return slice_equal(slice_head(text, start.len), slice_head(start, text.len));
}

bool audit_line_is_authentic(const struct audit_line *line, const struct audit_key *key)
{
    char mac[AUDIT_MAC_DIGITS + 1];
    compute_mac(key, line->signed_bytes, mac);
    return sodium_memcmp(mac, line->link.mac, AUDIT_MAC_DIGITS) == 0;
}

bool audit_line_restarts(const struct audit_line *line, const struct audit_link *last,
                         const char *last_time)
{
    char time[CLOCK_TEXT_SIZE];
    return line->first_seq > 0 && line->first_seq == line->link.seq &&
           line->link.seq <= last->seq && slice_to_text(line->time, time, sizeof time) &&
           strcmp(time, last_time) > 0;
}

struct slice audit_cut_last(struct slice *text)
{
    const char *newline = text->len > 0 ? memrchr(text->ptr, '\n', text->len) : NULL;
    size_t start = newline != NULL ? (size_t)(newline - text->ptr) + 1 : 0;
    struct slice last = slice_skip(*text, start);
    *text = slice_head(*text, start);
    return last;
}
