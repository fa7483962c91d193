/* Waits for the database as the keeper starts. Meanwhile it answers probes, and obeys signals. */
#pragma once

#include "keeper/core/keeper.h"

/*
 * Opens the vault, and tries again for as long as the database is away. If a signal ends the wait,
 * this returns NULL with an empty ERROR.
 */
struct vault *store_wait_open(struct keeper *keeper, const struct vault_options *options,
                              struct error *error);
