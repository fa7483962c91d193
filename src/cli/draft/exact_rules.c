#include "cli/draft/exact_rules.h"

#include "base/encode.h"
#include "cli/draft/rule_text.h"
#include "http/path.h"

#define MEMBER "        "
#define PATH_ITEM MEMBER "  - "
#define MOST_METHODS 64

/*
 * A "grant" is the text of a rule but for its methods and paths, and a "list" is the paths of one
 * grant and method. Ids give the order in which each was first seen.
 *
 * A literal path bears on a request only if the two have a reading in common, but for letter case
 * and trailing slashes. `readings` finds such paths by a digest of that reading. Of those in one
 * list that match it in the same way (`form`), it has only the first, since one does for all.
 */
static const char schema[] =
    "CREATE TABLE grants (id INTEGER PRIMARY KEY, profile, text, UNIQUE (profile, text));"
    "CREATE TABLE lists (id INTEGER PRIMARY KEY, grant_id INT, method, UNIQUE (grant_id, method));"
    "CREATE TABLE paths (id INTEGER PRIMARY KEY, list INT, high, low, text, note,"
    "  UNIQUE (list, high, low));"
    "CREATE INDEX paths_in_order ON paths (list);"
    "CREATE TABLE readings (key, list, form, path, PRIMARY KEY (key, list, form)) WITHOUT ROWID;"
    "CREATE TABLE excerpt (path INTEGER PRIMARY KEY)";

void exact_rules_define(struct scratch *scratch)
{
    scratch_define(scratch, schema);
}

const char *draft_note(const struct logged_request *request)
{
    if (logged_request_lacked_rule(request))
        return "  # was denied";
    if (request->unlisted)
        return "  # was unlisted";
    return request->learned ? "  # learned" : "";
}

static int64_t grant_for(struct scratch *scratch, const struct logged_request *request)
{
    struct buf text = {0};
    buf_add_text(&text, DRAFT_ITEM "host: ");
    rule_text_add_host(&text, &request->to);
    if (request->credential != NULL)
        buf_printf(&text, "\n" MEMBER "credential: \"%s\"", request->credential);
    buf_add_text(&text, logged_request_should_ask(request) ? "\n" MEMBER "action: ask" : "");
    buf_add_text(&text, request->websocket ? "\n" MEMBER "websocket: true" : "");
    const struct scratch_value values[] = {SCRATCH_BYTES(slice_of(request->profile)),
                                           SCRATCH_BYTES(buf_slice(&text))};
    int64_t id =
        scratch_run(scratch, "SELECT id FROM grants WHERE profile = ? AND text = ?", values);
    if (id == 0)
        id = scratch_insert(scratch, "INSERT INTO grants VALUES (NULL, ?, ?)", values);
    buf_free(&text);
    return id;
}

/* A rule's host bears on all requests for it, so an empty reading stands for the host itself. */
static int64_t key_of(const struct scratch *scratch, const struct logged_request *request,
                      struct slice reading)
{
    struct buf text = {0};
    buf_printf(&text, "%s %s %d", request->profile, request->to.host.name, reading.len > 0);
    while (slice_ends(reading, "/"))
        reading.len--;
    for (size_t i = 0; i < reading.len; i++)
        buf_add_byte(&text, (uint8_t)ascii_lower((char)slice_at(reading, i)));
    int64_t key = scratch_digest(scratch, buf_slice(&text)).high;
    buf_free(&text);
    return key;
}

struct place {
    int64_t list, path;
};

static void index_reading(struct scratch *scratch, int64_t key, int64_t form, struct place place)
{
    (void)scratch_run(scratch, "INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?)",
                      SCRATCH_VALUES(SCRATCH_NUMBER(key), SCRATCH_NUMBER(place.list),
                                     SCRATCH_NUMBER(form), SCRATCH_NUMBER(place.path)));
}

static void index_path(struct scratch *scratch, const struct logged_request *request,
                       struct place place)
{
    struct readings readings;
    struct glob glob = {0};
    struct error unused;
    (void)!readings_find(&readings, request->path);
    ENSURE(readings.count == 1 ||
           glob_compile(&glob, request->path, &(struct param_specs){0}, &readings.arena, &unused));
    for (size_t i = 0; i < readings.count; i++) {
        struct slice reading = readings.items[i];
        int64_t way = i == 0 ? 0 : 1 + glob_match_loosely(&glob, NULL, reading);
        index_reading(scratch, key_of(scratch, request, reading),
                      scratch_digest(scratch, reading).high ^ way, place);
    }
    readings_free(&readings);
}

void exact_rules_add(struct scratch *scratch, const struct logged_request *request)
{
    const struct scratch_value of_list[] = {SCRATCH_NUMBER(grant_for(scratch, request)),
                                            SCRATCH_BYTES(slice_of(rule_text_method(request)))};
    int64_t list =
        scratch_run(scratch, "SELECT id FROM lists WHERE grant_id = ? AND method = ?", of_list);
    bool is_first = list == 0;
    if (is_first)
        list = scratch_insert(scratch, "INSERT INTO lists VALUES (NULL, ?, ?)", of_list);

    struct buf text = {0};
    json_quote(&text, request->path);
    struct scratch_digest digest = scratch_digest(scratch, request->path);
    const struct scratch_value of_path[] = {
        SCRATCH_NUMBER(list), SCRATCH_NUMBER(digest.high), SCRATCH_NUMBER(digest.low),
        SCRATCH_BYTES(buf_slice(&text)), SCRATCH_BYTES(slice_of(draft_note(request)))};
    /* A reviewer must look at what no rule has allowed before, so a note is never taken away. */
    (void)scratch_run(scratch,
                      "INSERT INTO paths VALUES (NULL, ?, ?, ?, ?, ?5) "
                      "ON CONFLICT (list, high, low) DO UPDATE SET note = ?5 WHERE length(?5) > 0",
                      of_path);
    const struct place place = {
        list, scratch_run(scratch, "SELECT id FROM paths WHERE list = ? AND high = ? AND low = ?",
                          of_path)};
    buf_free(&text);
    if (is_first)
        index_reading(scratch, key_of(scratch, request, SLICE("")), 0, place);
    if (!logged_request_is_connection(request))
        index_path(scratch, request, place);
}

static bool is_within(struct scratch *scratch, int64_t part, int64_t whole)
{
    return scratch_run(scratch,
                       "SELECT 1 FROM paths a WHERE list = ? AND NOT EXISTS (SELECT 1 FROM paths "
                       "WHERE list = ? AND high = a.high AND low = a.low AND note = a.note)",
                       SCRATCH_VALUES(SCRATCH_NUMBER(part), SCRATCH_NUMBER(whole))) == 0;
}

static void write_paths(struct scratch *scratch, int64_t list, FILE *out)
{
    struct sqlite3_stmt *paths = scratch_query(
        scratch, "SELECT text, note FROM paths WHERE list = ? ORDER BY id", &SCRATCH_NUMBER(list));
    while (scratch_next(scratch, paths))
        (void)fprintf(out, PATH_ITEM "%s%s\n", scratch_bytes(paths, 0).ptr,
                      scratch_bytes(paths, 1).ptr);
}

/* A connection's rule has no methods or paths. Its one list has one empty path, for the note. */
static bool is_for_connection(const char *method)
{
    return strcmp(method, "CONNECT") == 0;
}

static void write_connection(struct scratch *scratch, int64_t list, const char *text, FILE *out)
{
    struct sqlite3_stmt *notes =
        scratch_query(scratch, "SELECT note FROM paths WHERE list = ?", &SCRATCH_NUMBER(list));
    while (scratch_next(scratch, notes))
        (void)fprintf(out, "%s%s\n", text, scratch_bytes(notes, 0).ptr);
}

/* Methods share a rule only if their paths are equal, so no pair is allowed that was not seen. */
static uint64_t write_grant(struct scratch *scratch, int64_t grant, const char *text, FILE *out)
{
    struct {
        int64_t id; /* 0 once it has been written */
        char method[32];
    } lists[MOST_METHODS];
    size_t count = 0;
    uint64_t rules = 0;
    struct sqlite3_stmt *query =
        scratch_query(scratch, "SELECT id, method FROM lists WHERE grant_id = ? ORDER BY id",
                      &SCRATCH_NUMBER(grant));
    for (; scratch_next(scratch, query); count++) {
        ENSURE(count < MOST_METHODS &&
               slice_to_text(scratch_bytes(query, 1), lists[count].method, sizeof lists->method));
        lists[count].id = scratch_number(query, 0);
    }
    if (count == 1 && is_for_connection(lists[0].method)) {
        write_connection(scratch, lists[0].id, text, out);
        return 1;
    }
    for (size_t i = 0; i < count; i++) {
        if (lists[i].id == 0)
            continue;
        (void)fprintf(out, "%s\n" MEMBER "methods: [%s", text, lists[i].method);
        for (size_t j = i + 1; j < count; j++) {
            if (is_within(scratch, lists[i].id, lists[j].id) &&
                is_within(scratch, lists[j].id, lists[i].id)) {
                (void)fprintf(out, ", %s", lists[j].method);
                lists[j].id = 0;
            }
        }
        (void)fputs("]\n" MEMBER "paths:\n", out);
        write_paths(scratch, lists[i].id, out);
        rules++;
    }
    return rules;
}

uint64_t exact_rules_write(struct scratch *scratch, const char *profile, FILE *out)
{
    uint64_t rules = 0;
    struct sqlite3_stmt *grants =
        scratch_query(scratch, "SELECT id, text FROM grants WHERE profile = ? ORDER BY id",
                      &SCRATCH_BYTES(slice_of(profile)));
    while (scratch_next(scratch, grants))
        rules += write_grant(scratch, scratch_number(grants, 0), scratch_bytes(grants, 1).ptr, out);
    return rules;
}

static void choose_key(struct scratch *scratch, int64_t key)
{
    (void)scratch_run(scratch,
                      "INSERT OR IGNORE INTO excerpt SELECT path FROM readings WHERE key = ?",
                      &SCRATCH_NUMBER(key));
}

void exact_rules_choose(struct scratch *scratch, const struct logged_request *request)
{
    struct readings readings;
    (void)!readings_find(&readings, request->path);
    choose_key(scratch, key_of(scratch, request, SLICE("")));
    for (size_t i = 0; i < readings.count; i++)
        choose_key(scratch, key_of(scratch, request, readings.items[i]));
    readings_free(&readings);
}

void exact_rules_write_excerpt(struct scratch *scratch, FILE *out)
{
    struct sqlite3_stmt *rows = scratch_query(
        scratch,
        "SELECT l.id, g.text, l.method, p.text FROM excerpt e CROSS JOIN paths p ON p.id = e.path "
        "JOIN lists l ON l.id = p.list JOIN grants g ON g.id = l.grant_id ORDER BY g.id, l.id",
        NULL);
    for (int64_t list = 0; scratch_next(scratch, rows); list = scratch_number(rows, 0)) {
        if (is_for_connection(scratch_bytes(rows, 2).ptr)) {
            (void)fprintf(out, "%s\n", scratch_bytes(rows, 1).ptr);
            continue;
        }
        if (scratch_number(rows, 0) != list)
            (void)fprintf(out, "%s\n" MEMBER "methods: [%s]\n" MEMBER "paths:\n",
                          scratch_bytes(rows, 1).ptr, scratch_bytes(rows, 2).ptr);
        (void)fprintf(out, PATH_ITEM "%s\n", scratch_bytes(rows, 3).ptr);
    }
    (void)scratch_run(scratch, "DELETE FROM excerpt", NULL);
}
