/*
 * Standard input that is a file of the host's. Through /proc/self/fd a command could open it again
 * for writing, so it gets a sealed copy.
 */
#pragma once

/* Puts the copy in its place. Returns the original, or -1 if it stays. */
int input_replace(void);
/* Moves ORIGINAL to where the command stopped reading, and closes it. It may be -1. */
void input_restore(int original);
