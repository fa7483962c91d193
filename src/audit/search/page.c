#include "audit/search/page.h"

#include "audit/tenant.h"
#include "src/base/json.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MOST_SEARCHED ((uint64_t)64 << 20)
#define LARGEST_PAGE ((size_t)1 << 20)
/* A file is searched backwards in windows of this size, each of which is read forwards. */
#define WINDOW_SIZE ((uint64_t)256 << 10)
#define FIRST_LINE_WITHIN ((uint64_t)2 << 20)
#define FILE_END UINT64_MAX

struct log_file {
    const char *path;
    struct audit_position start;
    uint64_t size;
};

struct scan {
    struct audit_page *page;
    struct audit_lines input;
    uint64_t searched;
    size_t gathered; /* bytes of items */
};

static int compare_files(const struct audit_position *a, const struct audit_position *b)
{
    int order = strcmp(a->time, b->time);
    return order != 0 ? order : (a->digest > b->digest) - (a->digest < b->digest);
}

/* The largest of several copies comes first, and stands for them all. */
static int compare_listed(const void *left, const void *right)
{
    const struct log_file *a = left;
    const struct log_file *b = right;
    int order = compare_files(&a->start, &b->start);
    return order != 0 ? order : (a->size < b->size) - (a->size > b->size);
}

static bool read_start(struct audit_lines *input, struct audit_position *start)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    struct audit_entry entry;
    struct slice text;
    *start = (struct audit_position){0};
    while (input->offset < FIRST_LINE_WITHIN && audit_lines_next(input, &text)) {
        if (audit_entry_read(text, &entry) != AUDIT_SORT_LINE)
            continue;
        memcpy(start->time, entry.time.ptr, entry.time.len);
        crypto_shorthash((unsigned char *)&start->digest, (const unsigned char *)text.ptr, text.len,
                         key);
        return true;
    }
    return false;
}

/* Fills FILES, oldest first, and returns their count. */
static size_t list_files(struct audit_page *page, const struct audit_paths *paths,
                         struct log_file *files)
{
    size_t count = 0;
    for (size_t i = 0; i < paths->count; i++) {
        struct audit_lines input;
        struct error ignored;
        struct stat status;
        if (stat(paths->items[i], &status) != 0 || status.st_size == 0)
            continue;
        files[count] = (struct log_file){paths->items[i], .size = (uint64_t)status.st_size};
        if (audit_lines_open(&input, paths->items[i], &ignored) &&
            read_start(&input, &files[count].start))
            count++;
        else
            page->met_damage = true;
        audit_lines_close(&input);
    }
    qsort(files, count, sizeof *files, compare_listed);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || compare_files(&files[kept - 1].start, &files[i].start) != 0)
            files[kept++] = files[i];
    }
    return kept;
}

/* Many readers refuse a NUL in a string, and one line must not spoil a page. */
static json_t *parse_line(struct slice line)
{
    struct buf text = {0};
    while (line.len > 0) {
        size_t plain = slice_find(line, '\\');
        buf_add(&text, slice_head(line, plain));
        line = slice_skip(line, plain);
        if (slice_take_prefix(&line, "\\u0000")) {
            buf_add_text(&text, "\\ufffd");
        } else {
            buf_add(&text, slice_head(line, 2));
            line = slice_skip(line, 2);
        }
    }
    json_t *item = json_loads(buf_text(&text), 0, NULL);
    buf_free(&text);
    return item;
}

/* The filter must also match what is left to see, or words could be guessed in the rest. */
static json_t *item_for_tenant(const struct audit_page *page, struct audit_entry entry)
{
    struct buf shown = {0};
    audit_line_show_tenant(&shown, entry.text, page->tenant);
    entry.text = buf_slice(&shown);
    json_t *item = audit_filter_match(&page->filter, &entry) == AUDIT_MATCH_YES
                       ? parse_line(entry.text)
                       : NULL;
    buf_free(&shown);
    if (audit_line_is_of_tenant(item, page->tenant))
        return item;
    json_decref(item);
    return NULL;
}

/* Returns NULL unless the search wants the line. */
static json_t *item_of(struct audit_page *page, struct slice text)
{
    struct slice tenant = slice_of(page->tenant);
    struct audit_entry entry;
    if (tenant.len > 0 && slice_search(text, tenant) == text.len)
        return NULL;
    enum audit_sort sort = audit_entry_read(text, &entry);
    enum audit_match match =
        sort == AUDIT_SORT_LINE ? audit_filter_match(&page->filter, &entry) : AUDIT_MATCH_NO;
    page->met_damage |= sort == AUDIT_SORT_DAMAGED || match == AUDIT_MATCH_DAMAGED;
    if (match != AUDIT_MATCH_YES)
        return NULL;
    return tenant.len > 0 ? item_for_tenant(page, entry) : parse_line(entry.text);
}

static bool is_full(const struct scan *scan)
{
    return json_array_size(scan->page->items) >= scan->page->limit ||
           scan->gathered >= LARGEST_PAGE || scan->searched >= MOST_SEARCHED;
}

/* A last line with no newline may be one that is being written. */
static bool next_whole_line(struct scan *scan, struct slice *text)
{
    uint64_t start = scan->input.offset;
    return audit_lines_next(&scan->input, text) &&
           !(scan->input.at_end && scan->input.offset - start == text->len);
}

/* Both directions move the page's offset, and return whether they have finished the file. */
static bool scan_forwards(struct scan *scan)
{
    struct audit_page *page = scan->page;
    audit_lines_seek(&scan->input, page->position.offset);
    for (struct slice text; next_whole_line(scan, &text);) {
        if (is_full(scan))
            return false;
        json_t *item = item_of(page, text);
        if (item != NULL) {
            json_push(page->items, item);
            scan->gathered += text.len;
        }
        scan->searched += text.len + 1;
        page->position.offset = scan->input.offset;
    }
    return true;
}

/* The last lines of a window that match, as many as the page has room for. */
struct window {
    json_t *items;
    struct buf places; /* the offset and length of each */
    size_t bytes;
};

static uint64_t drop_first(struct window *window)
{
    struct slice places = buf_slice(&window->places);
    uint64_t offset = 0;
    uint64_t length = 0;
    ENSURE(slice_take_number(&places, sizeof offset, &offset) &&
           slice_take_number(&places, sizeof length, &length));
    buf_drop(&window->places, sizeof offset + sizeof length);
    json_array_remove(window->items, 0);
    window->bytes -= length;
    return offset;
}

/* Takes the lines that start from START up to the page's offset, and moves that back. */
static void scan_window(struct scan *scan, uint64_t start)
{
    struct audit_page *page = scan->page;
    struct window window = {.items = json_array()};
    size_t room = page->limit - json_array_size(page->items);
    uint64_t end = page->position.offset;
    struct slice text;
    audit_lines_seek(&scan->input, start);
    scan->searched += end - start;
    page->position.offset = start;
    for (uint64_t at; (at = scan->input.offset) < end && next_whole_line(scan, &text);) {
        json_t *item = item_of(page, text);
        if (item == NULL)
            continue;
        json_push(window.items, item);
        buf_add_number(&window.places, sizeof at, at);
        buf_add_number(&window.places, sizeof at, text.len);
        window.bytes += text.len;
        while (json_array_size(window.items) > room ||
               (json_array_size(window.items) > 1 && window.bytes > LARGEST_PAGE))
            page->position.offset = drop_first(&window) + 1;
    }
    for (size_t i = json_array_size(window.items); i > 0; i--)
        json_push(page->items, json_incref(json_array_get(window.items, i - 1)));
    scan->gathered += window.bytes;
    json_decref(window.items);
    buf_free(&window.places);
}

static bool scan_backwards(struct scan *scan, const struct log_file *file)
{
    uint64_t *offset = &scan->page->position.offset;
    bool is_packed = !gzdirect(scan->input.file);
    /* A packed file can be read only from its start, so it is gone through as seldom as can be. */
    uint64_t size = is_packed ? MOST_SEARCHED / 4 : WINDOW_SIZE;
    if (*offset == FILE_END) {
        for (struct slice text; is_packed && audit_lines_next(&scan->input, &text);) {
        }
        scan->page->met_damage |= scan->input.is_cut;
        *offset = is_packed ? scan->input.offset : file->size;
    }
    while (*offset > 0 && !is_full(scan))
        scan_window(scan, *offset > size ? *offset - size : 0);
    return *offset == 0;
}

/* A file that has just been rotated ends the page, and the next finds it under its new name. */
static bool scan_file(struct scan *scan, const struct log_file *file)
{
    struct audit_page *page = scan->page;
    struct audit_position start;
    struct error ignored;
    if (compare_files(&page->position, &file->start) != 0) {
        page->position = file->start;
        page->position.offset = page->oldest_first ? 0 : FILE_END;
    }
    bool is_done = !is_full(scan) && audit_lines_open(&scan->input, file->path, &ignored) &&
                   read_start(&scan->input, &start) && compare_files(&start, &file->start) == 0 &&
                   (page->oldest_first ? scan_forwards(scan) : scan_backwards(scan, file));
    page->met_damage |= scan->input.is_cut;
    audit_lines_close(&scan->input);
    return is_done;
}

/* NEXT is the file after FILE in time, or NULL. */
static bool is_wanted(const struct audit_page *page, const struct log_file *file,
                      const struct log_file *next)
{
    int order = page->position.time[0] != '\0' ? compare_files(&file->start, &page->position) : 0;
    return (page->oldest_first ? order >= 0 : order <= 0) &&
           (page->filter.until[0] == '\0' || strcmp(file->start.time, page->filter.until) < 0) &&
           (next == NULL || strcmp(next->start.time, page->filter.since) >= 0);
}

bool audit_page_read(struct audit_page *page, struct error *error)
{
    struct audit_paths paths = {0};
    if (!audit_paths_add_directory(&paths, page->directory, page->prefix, error))
        return false;
    struct log_file *files = must_alloc(paths.count * sizeof *files);
    struct scan scan = {.page = page};
    size_t count = list_files(page, &paths, files);
    page->items = json_array();
    for (size_t i = 0; i < count && !page->has_more; i++) {
        size_t at = page->oldest_first ? i : count - 1 - i;
        if (is_wanted(page, &files[at], at + 1 < count ? &files[at + 1] : NULL))
            page->has_more = !scan_file(&scan, &files[at]);
    }
    free(files);
    audit_paths_free(&paths);
    return true;
}
