/* Masks secrets in what a PostgreSQL server sends, at equal length. */
#pragma once

#include "inspect/filter.h"
#include "inspect/mask/secrets.h"

/* Its input starts with a message. It holds a reference to SECRETS. */
struct filter *pg_mask_filter_new(struct secrets *secrets);
