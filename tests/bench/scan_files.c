/*
 * Scans each file named on standard input as a request's body, with the built-in patterns and three
 * watched values. Prints the files with a finding, then the totals. Only scanning is timed.
 */
#include "base/encode.h"
#include "inspect/scan/scan.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define PIECE ((size_t)64 << 10)

struct totals {
    size_t files, alarms, bytes;
    double seconds;
};

static double cpu_seconds(void)
{
    struct timespec now;
    ENSURE(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct scan_watched *make_watched(void)
{
    char text[109];
    random_hex(text, sizeof text);
    const struct scan_value values[] = {{SCAN_CREDENTIAL, "short", slice_make(text, 40)},
                                        {SCAN_CREDENTIAL, "medium", slice_make(text, 93)},
                                        {SCAN_CREDENTIAL, "long", slice_make(text, 108)}};
    return scan_watched_new(values, COUNT_OF(values));
}

static enum scan_status pump(struct scan *scan, FILE *file, struct totals *totals)
{
    struct buf in = {0};
    struct buf out = {0};
    enum scan_status status = scan_body_open(scan, &(struct head){0});
    while (status == SCAN_CLEAN && !feof(file) && !ferror(file)) {
        char *room = buf_reserve(&in, PIECE);
        ENSURE(room != NULL);
        size_t count = fread(room, 1, PIECE, file);
        buf_commit(&in, count);
        totals->bytes += count;
        double start = cpu_seconds();
        while (status == SCAN_CLEAN && buf_len(&in) > 0)
            status = scan_body_run(scan, &in, &out);
        if (status == SCAN_CLEAN && count < PIECE)
            status = scan_body_end(scan, &out);
        totals->seconds += cpu_seconds() - start;
        buf_truncate(&out, 0);
    }
    buf_free(&in);
    buf_free(&out);
    return status;
}

static bool scan_file(const struct scan_options *options, const char *path, struct totals *totals)
{
    FILE *file = fopen(path, "rb");
    if (file == NULL)
        return false;
    struct scan *scan = scan_new(options);
    ENSURE(scan != NULL);
    enum scan_status status = pump(scan, file, totals);
    bool ok = (status == SCAN_CLEAN || status == SCAN_FOUND) && ferror(file) == 0;
    totals->files++;
    if (scan_finding(scan) != NULL) {
        totals->alarms++;
        printf("%s\t%s\n", scan_finding(scan)->detector, path);
    }
    scan_free(scan);
    fclose(file);
    return ok;
}

int main(void)
{
    ENSURE(sodium_init() >= 0);
    struct error error;
    double start = cpu_seconds();
    struct scan_options options = {.patterns = scan_patterns_new(NULL, 0, &error)};
    double compile = cpu_seconds() - start;
    if (options.patterns == NULL) {
        diag_log("%s", error.text);
        return 1;
    }
    options.scratch = scan_scratch_new();
    options.watched = make_watched();
    ENSURE(options.watched != NULL);

    struct totals totals = {0};
    bool ok = true;
    for (char path[4096]; ok && fgets(path, sizeof path, stdin) != NULL;) {
        path[strcspn(path, "\n")] = '\0';
        ok = scan_file(&options, path, &totals);
        if (!ok)
            diag_log("can't scan %s", path);
    }
    double megabytes = (double)totals.bytes / 1e6;
    printf("%zu files, %.1f MB, %zu alarms, %.0f MB/s; compiled in %.0f ms\n", totals.files,
           megabytes, totals.alarms, totals.bytes > 0 ? megabytes / totals.seconds : 0,
           compile * 1e3);
    scan_watched_release(options.watched);
    scan_patterns_release(options.patterns);
    scan_scratch_free(options.scratch);
    return ok ? 0 : 1;
}
