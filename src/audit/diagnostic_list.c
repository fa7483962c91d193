#include "audit/diagnostic_list.h"

#include "base/encode.h"

#include <sodium.h>

/* Further diagnostics within one second stay unsigned, and verification says so. */
#define MOST_KEPT 4096
/* This keeps a line within PIPE_BUF, so that no collector splits it. */
#define MOST_IN_LINE 48

/* Any thread may write a diagnostic, so the lock of stderr guards these. */
static struct audit_hash kept[MOST_KEPT];
static size_t kept_count;

struct audit_hash audit_hash_diagnostic(struct slice line)
{
    struct audit_hash hash;
    (void)crypto_generichash(hash.bytes, sizeof hash.bytes, (const unsigned char *)line.ptr,
                             line.len, NULL, 0);
    return hash;
}

static void keep(const char *line)
{
    if (kept_count < MOST_KEPT)
        kept[kept_count++] = audit_hash_diagnostic(slice_make(line, strlen(line) - 1));
}

void audit_watch_diagnostics(void)
{
    ENSURE(sodium_init() >= 0);
    diag_watch_json(keep);
}

static void list(struct audit *audit, struct slice hashes)
{
    struct buf array = {0};
    for (struct slice hash; slice_take(&hashes, sizeof(struct audit_hash), &hash);) {
        buf_add_text(&array, buf_len(&array) == 0 ? "[\"" : "\",\"");
        hex_encode(&array, hash);
    }
    buf_add_text(&array, "\"]");
    if (!array.failed)
        audit_event(audit, AUDIT_DIAGNOSTICS_EVENT,
                    &(struct audit_field){"hashes", buf_slice(&array), .is_json = true}, 1);
    buf_free(&array);
}

void audit_list_diagnostics(struct audit *audit)
{
    const size_t step = MOST_IN_LINE * sizeof *kept;
    struct buf taken = {0};
    flockfile(stderr);
    buf_add(&taken, slice_make(kept, kept_count * sizeof *kept));
    kept_count = 0;
    funlockfile(stderr);
    for (struct slice rest = buf_slice(&taken); rest.len > 0; rest = slice_skip(rest, step))
        list(audit, slice_head(rest, step));
    buf_free(&taken);
}
