#include "policy/profiles/sandbox.h"

#include "base/clock.h"

#define MIB (UINT64_C(1) << 20)
#define LARGEST_SIZE (UINT64_C(1) << 50)

static bool read_path(struct reader *reader, struct node *node, void *field)
{
    if (!expect_text(reader, node))
        return false;
    if (!slice_starts(node->text, "/") && !slice_starts(node->text, "~/"))
        return REFUSE(reader, node, "'%.64s' is a relative path; start it with / or ~/",
                      node->text.ptr);
    return read_text(reader, node, field);
}

static bool read_variable(struct reader *reader, struct node *node, void *field)
{
    if (!expect_text(reader, node))
        return false;
    if (!text_is_word(node->text, "_"))
        return REFUSE(reader, node, "a variable's name has only letters, digits and '_'");
    return read_text(reader, node, field);
}

static bool read_list(struct reader *reader, struct node *node, read_function *read,
                      struct text_list *list)
{
    node_make_list(reader, node);
    list->items = (const char *const *)read_each(reader, node, sizeof *list->items, read);
    list->count = node->count;
    return list->items != NULL;
}

static bool read_paths(struct reader *reader, struct node *node, void *field)
{
    return read_list(reader, node, read_path, field);
}

static bool read_variables(struct reader *reader, struct node *node, void *field)
{
    return read_list(reader, node, read_variable, field);
}

static bool read_keep_home(struct reader *reader, struct node *node, void *field)
{
    static const char *const words[] = {[KEEP_HOME_NO] = "false",
                                        [KEEP_HOME_SHARED] = "true",
                                        [KEEP_HOME_PROJECT] = "project",
                                        NULL};
    size_t index = 0;
    bool ok = read_choice(reader, node, words, &index);
    *(enum keep_home *)field = ok ? (enum keep_home)index : KEEP_HOME_NO;
    return ok;
}

static const struct setting sandbox_settings[] = {
    {"ro", read_paths, FIELD(sandbox_settings, ro)},
    {"rw", read_paths, FIELD(sandbox_settings, rw)},
    {"hide", read_paths, FIELD(sandbox_settings, hide)},
    {"pass_env", read_variables, FIELD(sandbox_settings, pass_env)},
    {"keep_home", read_keep_home, FIELD(sandbox_settings, keep_home)},
    {"timeout", read_duration, FIELD(sandbox_settings, limits.timeout), .least = SECOND_MS,
     .most = 3650 * DAY_MS},
    {"cpu", read_duration, FIELD(sandbox_settings, limits.cpu), .least = SECOND_MS,
     .most = 3650 * DAY_MS},
    {"memory", read_size, FIELD(sandbox_settings, limits.memory), .least = MIB,
     .most = LARGEST_SIZE},
    {"processes", read_count, FIELD(sandbox_settings, limits.processes), .fallback = "4096",
     .least = 4, .most = 1 << 22},
    {"tmp", read_size, FIELD(sandbox_settings, limits.tmp), .fallback = "4GiB", .least = MIB,
     .most = LARGEST_SIZE},
    {"out", read_size, FIELD(sandbox_settings, limits.out), .fallback = "256MiB", .least = MIB,
     .most = LARGEST_SIZE},
};
const struct schema sandbox_schema = SCHEMA("'sandbox'", sandbox_settings);
