#include "protocol/ssh/handshake.h"

#include "protocol/ssh/wire.h"

#define NEWKEYS 21
#define KEX_REPLY 31
#define GROUP_EXCHANGE_REPLY 33
#define LARGEST_PACKET 35000

/* Each method's reply is the host key, the server's share and the signature. */
static bool read_packet(struct ssh_handshake *handshake, struct slice rest, struct buf *signature)
{
    uint64_t padding = 0;
    uint64_t type = 0;
    struct slice string;
    if (!slice_take_number(&rest, 1, &padding) || !slice_take_number(&rest, 1, &type) ||
        type == NEWKEYS) {
        handshake->is_over = true;
        return false;
    }
    /* A group exchange has another message 31, with two strings. */
    bool is_reply = type == KEX_REPLY || type == GROUP_EXCHANGE_REPLY;
    for (int i = 0; is_reply && i < 3; i++)
        is_reply = rest.len > padding && ssh_take(&rest, &string);
    if (!is_reply || rest.len != padding)
        return false;
    buf_add(signature, string);
    handshake->is_over = true;
    return true;
}

/* Takes a line until the version has come, and then a packet. */
static bool take_unit(const struct ssh_handshake *handshake, struct slice *rest, struct slice *unit)
{
    return handshake->has_version ? ssh_take(rest, unit)
                                  : slice_take(rest, slice_find(*rest, '\n') + 1, unit);
}

bool ssh_handshake_read(struct ssh_handshake *handshake, struct slice bytes, struct buf *signature)
{
    bool is_found = false;
    if (handshake->is_over)
        return false;
    buf_add(&handshake->unread, bytes);
    struct slice rest = buf_slice(&handshake->unread);
    for (struct slice unit; !handshake->is_over && take_unit(handshake, &rest, &unit);) {
        if (unit.len > LARGEST_PACKET)
            handshake->is_over = true;
        else if (handshake->has_version)
            is_found = read_packet(handshake, unit, signature);
        else
            handshake->has_version = slice_starts(unit, "SSH-");
    }
    handshake->is_over |= handshake->unread.failed || rest.len > SSH_WIDTH + LARGEST_PACKET;
    if (handshake->is_over)
        buf_free(&handshake->unread);
    else
        buf_drop(&handshake->unread, buf_len(&handshake->unread) - rest.len);
    return is_found;
}

void ssh_handshake_free(struct ssh_handshake *handshake)
{
    buf_free(&handshake->unread);
}
