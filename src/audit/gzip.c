#include "audit/gzip.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define BLOCK_SIZE 16384

gzFile audit_gzip_open(const char *path)
{
    return strcmp(path, "-") == 0 ? gzdopen(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "r")
                                  : gzopen(path, "re");
}

bool audit_gzip_is_whole(FILE *file)
{
    unsigned char packed[BLOCK_SIZE];
    unsigned char unpacked[BLOCK_SIZE];
    z_stream stream = {0};
    int code = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (code == Z_OK || code == Z_STREAM_END) {
        if (stream.avail_in == 0) {
            stream.next_in = packed;
            stream.avail_in = (unsigned)fread(packed, 1, sizeof packed, file);
        }
        if (code == Z_STREAM_END && (stream.avail_in == 0 || inflateReset(&stream) != Z_OK))
            break;
        stream.next_out = unpacked;
        stream.avail_out = sizeof unpacked;
        code = inflate(&stream, Z_NO_FLUSH);
    }
    (void)inflateEnd(&stream);
    return code == Z_STREAM_END;
}
