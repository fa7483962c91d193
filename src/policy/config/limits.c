/* The `limits` mapping. */
#include "base/clock.h"
#include "policy/config/config.h"
#include "policy/yaml/schemas.h"

#define KIB(count) ((uint64_t)(count) << 10)
#define MIB(count) ((uint64_t)(count) << 20)
#define MILLION UINT64_C(1000000)

#define LIMIT(key, read, member, usual, low, high)                                                 \
    {key, read, FIELD(limits, member), .fallback = (usual), .least = (low), .most = (high)}
#define TIMEOUT(member, usual) LIMIT(#member, read_duration, member, usual, 1, 7 * DAY_MS)

static const struct setting limits_settings[] = {
    LIMIT("head_size", read_size, head.size, "64KiB", 256, MIB(1)),
    LIMIT("head_fields", read_count, head.fields, "256", 4, 10000),
    LIMIT("target_size", read_size, head.target, "16KiB", 16, MIB(1)),
    LIMIT("body_buffer", read_size, body_buffer, "256KiB", KIB(16), MIB(16)),
    LIMIT("held_body", read_size, held_body, "32MiB", KIB(1), MIB(32)),
    LIMIT("held_session", read_size, held_session, NULL, KIB(1), MIB(MILLION)),
    LIMIT("held_total", read_size, held_total, "1GiB", KIB(1), MIB(MILLION)),
    LIMIT("scan_hold", read_size, scan_hold, "1MiB", KIB(1), MIB(32)),
    LIMIT("decoder_memory", read_size, decoder_memory, "256MiB", MIB(1), MIB(MILLION)),
    LIMIT("decompression_ratio", read_count, decompression_ratio, "1000", 1, MILLION),
    TIMEOUT(head_timeout, "10s"),
    TIMEOUT(handshake_timeout, "10s"),
    TIMEOUT(dial_timeout, "10s"),
    TIMEOUT(silence_timeout, "15m"),
    TIMEOUT(idle_timeout, "2m"),
    TIMEOUT(drain_timeout, "30s"),
    {"drain_delay", read_duration, FIELD(limits, drain_delay), .fallback = "0s", .most = HOUR_MS},
    LIMIT("session_connections", read_count, session_connections, "1024", 1, MILLION),
    LIMIT("anonymous_connections", read_count, anonymous_connections, "256", 1, MILLION),
    LIMIT("denial_rate", read_rate, denial_rate, "100/s", 1, MILLION),
    LIMIT("mint_rate", read_rate, mint_rate, "20/s", 1, MILLION),
    LIMIT("secret_size", read_size, secret_size, "64KiB", 16, MIB(1)),
    LIMIT("policy_size", read_size, policy_size, "16MiB", 256, POLICY_LARGEST_FILE),
    LIMIT("policy_rules", read_count, policy_rules, "100000", 1, MILLION),
};
const struct schema limits_schema = SCHEMA("'limits'", limits_settings);
