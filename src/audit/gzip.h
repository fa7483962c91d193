/* Opens a file of the log for reading, whether or not it was gzipped after its rotation. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <zlib.h>

/* The PATH "-" is standard input, which gzclose leaves open. Returns NULL and sets errno. */
gzFile audit_gzip_open(const char *path);

/* Whether FILE holds whole compressed data, and nothing after it. */
bool audit_gzip_is_whole(FILE *file);
