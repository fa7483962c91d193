#include "sandbox/net/netlink.h"

#include "base/buf.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>

#define LOOPBACK_INDEX 1
#define TABLE "vaultproxy"
#define CHAIN "divert"
#define DESTINATION_NAT_PRIORITY (-100)
#define BYTES_OF(value) slice_make(&(value), sizeof(value))

static void add_attribute(struct buf *out, unsigned type, struct slice value)
{
    const struct nlattr head = {(uint16_t)(sizeof head + value.len), (uint16_t)type};
    buf_add(out, BYTES_OF(head));
    buf_add(out, value);
    while (!out->failed && buf_len(out) % NLA_ALIGNTO != 0)
        buf_add_byte(out, 0);
}

static void add_text(struct buf *out, unsigned type, const char *text)
{
    add_attribute(out, type, slice_make(text, strlen(text) + 1));
}

static void add_number(struct buf *out, unsigned type, uint32_t number)
{
    const uint32_t bytes = htonl(number);
    add_attribute(out, type, BYTES_OF(bytes));
}

/* Like each function below that takes a second buffer, this one frees it. */
static void add_nested(struct buf *out, unsigned type, struct buf *inner)
{
    ENSURE(!inner->failed);
    add_attribute(out, type | NLA_F_NESTED, buf_slice(inner));
    buf_free(inner);
}

static void add_message(struct buf *out, unsigned type, unsigned flags, struct slice fixed,
                        struct buf *attributes)
{
    const struct nlmsghdr head = {.nlmsg_len =
                                      (uint32_t)(sizeof head + fixed.len + buf_len(attributes)),
                                  .nlmsg_type = (uint16_t)type,
                                  .nlmsg_flags = (uint16_t)(NLM_F_REQUEST | flags)};
    ENSURE(!attributes->failed);
    buf_add(out, BYTES_OF(head));
    buf_add(out, fixed);
    buf_add(out, buf_slice(attributes));
    buf_free(attributes);
}

/* The kernel works during the send, and answers only to report an error. */
static bool submit(int protocol, struct buf *messages)
{
    struct {
        struct nlmsghdr head;
        int error;
    } answer = {0};
    ENSURE(!messages->failed);
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
    bool is_sent = fd >= 0 && send(fd, buf_slice(messages).ptr, buf_len(messages), 0) > 0;
    if (is_sent)
        (void)recv(fd, &answer, sizeof answer, 0);
    int cause = is_sent ? -answer.error : errno;
    if (fd >= 0)
        close(fd);
    buf_free(messages);
    errno = cause;
    return cause == 0;
}

static struct slice bytes_of(const struct address *address)
{
    return slice_make(address->bytes, address->family == AF_INET ? 4 : 16);
}

bool netlink_add_address(const struct address *address)
{
    const struct ifaddrmsg fixed = {.ifa_family = (uint8_t)address->family,
                                    .ifa_prefixlen = (uint8_t)(8 * bytes_of(address).len),
                                    .ifa_flags = IFA_F_NODAD,
                                    .ifa_index = LOOPBACK_INDEX};
    struct buf attributes = {0};
    struct buf message = {0};
    add_attribute(&attributes, IFA_LOCAL, bytes_of(address));
    add_message(&message, RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, BYTES_OF(fixed), &attributes);
    return submit(NETLINK_ROUTE, &message);
}

static void add_expression(struct buf *list, const char *name, struct buf *attributes)
{
    struct buf expression = {0};
    add_text(&expression, NFTA_EXPR_NAME, name);
    add_nested(&expression, NFTA_EXPR_DATA, attributes);
    add_nested(list, NFTA_LIST_ELEM, &expression);
}

static void add_data(struct buf *out, unsigned type, struct slice value)
{
    struct buf data = {0};
    add_attribute(&data, NFTA_DATA_VALUE, value);
    add_nested(out, type, &data);
}

/* The rule goes on only if the packet has VALUE at OFFSET in that HEADER. */
static void add_match(struct buf *list, uint32_t header, uint32_t offset, struct slice value)
{
    struct buf attributes = {0};
    add_number(&attributes, NFTA_PAYLOAD_DREG, NFT_REG_1);
    add_number(&attributes, NFTA_PAYLOAD_BASE, header);
    add_number(&attributes, NFTA_PAYLOAD_OFFSET, offset);
    add_number(&attributes, NFTA_PAYLOAD_LEN, (uint32_t)value.len);
    add_expression(list, "payload", &attributes);
    add_number(&attributes, NFTA_CMP_SREG, NFT_REG_1);
    add_number(&attributes, NFTA_CMP_OP, NFT_CMP_EQ);
    add_data(&attributes, NFTA_CMP_DATA, value);
    add_expression(list, "cmp", &attributes);
}

static void add_load(struct buf *list, uint32_t target, struct slice value)
{
    struct buf attributes = {0};
    add_number(&attributes, NFTA_IMMEDIATE_DREG, target);
    add_data(&attributes, NFTA_IMMEDIATE_DATA, value);
    add_expression(list, "immediate", &attributes);
}

static void add_translation(struct buf *list, const struct address *to)
{
    const uint16_t port = htons(to->port);
    struct buf attributes = {0};
    add_load(list, NFT_REG_1, bytes_of(to));
    add_load(list, NFT_REG_2, BYTES_OF(port));
    add_number(&attributes, NFTA_NAT_TYPE, NFT_NAT_DNAT);
    add_number(&attributes, NFTA_NAT_FAMILY, NFPROTO_IPV4);
    add_number(&attributes, NFTA_NAT_REG_ADDR_MIN, NFT_REG_1);
    add_number(&attributes, NFTA_NAT_REG_PROTO_MIN, NFT_REG_2);
    add_expression(list, "nat", &attributes);
}

static void add_change(struct buf *batch, unsigned type, struct buf *attributes)
{
    const struct nfgenmsg fixed = {.nfgen_family = NFPROTO_IPV4};
    add_message(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE, BYTES_OF(fixed), attributes);
}

/* It is no error if the table and the chain exist. */
static void add_chain(struct buf *batch)
{
    struct buf attributes = {0};
    struct buf hook = {0};
    add_text(&attributes, NFTA_TABLE_NAME, TABLE);
    add_change(batch, NFT_MSG_NEWTABLE, &attributes);
    add_number(&hook, NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT);
    add_number(&hook, NFTA_HOOK_PRIORITY, (uint32_t)DESTINATION_NAT_PRIORITY);
    add_text(&attributes, NFTA_CHAIN_TABLE, TABLE);
    add_text(&attributes, NFTA_CHAIN_NAME, CHAIN);
    add_text(&attributes, NFTA_CHAIN_TYPE, "nat");
    add_nested(&attributes, NFTA_CHAIN_HOOK, &hook);
    add_change(batch, NFT_MSG_NEWCHAIN, &attributes);
}

/* In nft's words: ip protocol tcp ip daddr FROM tcp dport FROM dnat to TO. */
static void add_rule(struct buf *batch, const struct address *from, const struct address *to)
{
    const uint8_t tcp = IPPROTO_TCP;
    const uint16_t port = htons(from->port);
    struct buf attributes = {0};
    struct buf list = {0};
    add_match(&list, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, protocol), BYTES_OF(tcp));
    add_match(&list, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, daddr), bytes_of(from));
    add_match(&list, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest), BYTES_OF(port));
    add_translation(&list, to);
    add_text(&attributes, NFTA_RULE_TABLE, TABLE);
    add_text(&attributes, NFTA_RULE_CHAIN, CHAIN);
    add_nested(&attributes, NFTA_RULE_EXPRESSIONS, &list);
    add_change(batch, NFT_MSG_NEWRULE, &attributes);
}

bool netlink_redirect(const struct address *from, const struct address *to)
{
    const struct nfgenmsg fixed = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    struct buf none = {0};
    struct buf batch = {0};
    add_message(&batch, NFNL_MSG_BATCH_BEGIN, 0, BYTES_OF(fixed), &none);
    add_chain(&batch);
    add_rule(&batch, from, to);
    add_message(&batch, NFNL_MSG_BATCH_END, 0, BYTES_OF(fixed), &none);
    return submit(NETLINK_NETFILTER, &batch);
}
