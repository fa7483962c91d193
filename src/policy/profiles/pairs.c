#include "policy/profiles/pairs.h"

#define MOST_PAIRS 256
#define LONGEST_NAME 255

static bool read_pair(struct reader *reader, struct node *node, void *field)
{
    struct pair *pair = field;
    pair->at = node->key->at;
    return read_text(reader, node->key, &pair->name) && read_text(reader, node, &pair->value);
}

static bool read_variable(struct reader *reader, struct node *node, void *field)
{
    struct slice name = node->key->text;
    if (!text_is_word(name, "_") || ascii_is_digit(slice_at(name, 0)) || name.len > LONGEST_NAME)
        return REFUSE(reader, node->key,
                      "a variable's name has letters, digits and '_', and starts with no digit");
    return read_pair(reader, node, field);
}

static bool stays_below(struct slice path)
{
    bool ok = text_is_word(path, "-_./") && path.len <= LONGEST_NAME && !slice_ends(path, "/");
    while (ok && path.len > 0) {
        struct slice segment = slice_cut(&path, '/');
        ok = segment.len > 0 && !slice_is(segment, ".") && !slice_is(segment, "..");
    }
    return ok;
}

/* No value holds a line break, so a longer file is a list of its lines. */
static bool read_lines(struct reader *reader, struct node *node, struct pair *pair)
{
    struct buf text = {.limit = SIZE_MAX};
    bool ok = read_text(reader, node->key, &pair->name);
    for (const struct node *line = node->first; ok && line != NULL; line = line->next) {
        ok = expect_text(reader, line);
        buf_add(&text, line->text);
        buf_add_text(&text, line->next != NULL ? "\n" : "");
    }
    ENSURE(!text.failed);
    pair->at = node->key->at;
    pair->value = arena_must_text(reader->arena, buf_slice(&text));
    buf_free(&text);
    return ok;
}

static bool read_file(struct reader *reader, struct node *node, void *field)
{
    struct slice path = node->key->text;
    if (!stays_below(slice_skip(path, slice_starts(path, "/etc/") ? 1 : 0)))
        return REFUSE(reader, node->key,
                      "write a file's path from the sandbox's home, such as .config/tool/auth, "
                      "or one below /etc/, with only letters, digits and -_./ and no '..'");
    return node->kind == NODE_LIST ? read_lines(reader, node, field)
                                   : read_pair(reader, node, field);
}

static bool read_pairs(struct reader *reader, struct node *node, struct pairs *pairs,
                       read_function *read)
{
    if (!expect_map(reader, node))
        return false;
    if (node->count > MOST_PAIRS)
        return REFUSE(reader, node, "'%s' can have at most %d entries", reader->setting->key,
                      MOST_PAIRS);
    pairs->items = read_each(reader, node, sizeof *pairs->items, read);
    pairs->count = node->count;
    return pairs->items != NULL;
}

bool read_values(struct reader *reader, struct node *node, void *field)
{
    return read_pairs(reader, node, field, read_pair);
}

bool read_variables(struct reader *reader, struct node *node, void *field)
{
    return read_pairs(reader, node, field, read_variable);
}

bool read_stand_in_files(struct reader *reader, struct node *node, void *field)
{
    return read_pairs(reader, node, field, read_file);
}
