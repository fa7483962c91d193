#include "policy/models/model_hosts.h"

#include "base/encode.h"
#include "base/table.h"

#include <fnmatch.h>

#define KEY "model_hosts"

/* These are the built-in presets' hosts in every region. A test holds the presets to the list. */
static const char *const providers[] = {
    "api.anthropic.com",
    "api.openai.com",
    "*.api.openai.com",
    "chatgpt.com",
    "*.openai.azure.com",
    "*.cognitiveservices.azure.com",
    "*.services.ai.azure.com",
    "generativelanguage*.googleapis.com",
    "cloudcode-pa*.googleapis.com",
    "*aiplatform*.googleapis.com",
    "bedrock-runtime*.amazonaws.com",
    "bedrock-runtime*.api.aws",
    "openrouter.ai",
    "*.openrouter.ai",
    "*.githubcopilot.com",
    "opencode.ai",
};

static const struct {
    const char *word;
    enum usage_format format;
} routes[] = {
    {"/messages", USAGE_ANTHROPIC}, {"rawpredict", USAGE_ANTHROPIC},
    {"/complet", USAGE_OPENAI},     {"/responses", USAGE_OPENAI},
    {"/embeddings", USAGE_OPENAI},  {"generatecontent", USAGE_GEMINI},
    {"embedcontent", USAGE_GEMINI}, {"/invoke", USAGE_BEDROCK},
    {"/converse", USAGE_BEDROCK},
};

bool read_model_hosts(struct reader *reader, struct node *node, void *field)
{
    struct model_hosts *hosts = field;
    node_make_list(reader, node);
    hosts->items = read_each(reader, node, sizeof *hosts->items, read_dest);
    hosts->count = node->count;
    return hosts->items != NULL;
}

static void gather_rule(const struct rule *rule, struct node *list, struct table *seen,
                        struct arena *arena)
{
    for (size_t i = 0; rule->usage != USAGE_NONE && i < rule->host_count; i++) {
        char text[ENDPOINT_TEXT_SIZE];
        dest_format(&rule->hosts[i], text);
        if (table_get(seen, slice_of(text)) == NULL)
            node_append(list, node_new_text(slice_of(text), rule->at, arena));
        table_put(seen, slice_of(text), seen);
    }
}

bool model_hosts_gather(struct model_hosts *hosts, const struct ruleset *const *sets, size_t count,
                        struct reader *reader, struct node *root)
{
    if (node_find(root, KEY) == NULL)
        node_set(root, KEY, node_new(NODE_LIST, root->at, reader->tree_arena), reader->tree_arena);
    struct node *list = node_find(root, KEY);
    struct table seen = {0};
    for (size_t i = 0; i < count; i++) {
        for (size_t n = 0; n < sets[i]->count; n++)
            gather_rule(&sets[i]->rules[n], list, &seen, reader->tree_arena);
    }
    table_free(&seen, NULL);
    reader->setting = &(const struct setting){.key = KEY};
    bool ok = read_model_hosts(reader, list, hosts);
    reader->setting = NULL;
    return ok;
}

/* The scheme is left out, since tcp:// can carry any. */
static bool any_matches(const struct dest *dests, size_t count, const struct endpoint *to)
{
    for (size_t i = 0; i < count; i++) {
        if (dest_matches_host(&dests[i], &to->host) && dests[i].port == to->port)
            return true;
    }
    return false;
}

bool model_hosts_have(const struct model_hosts *hosts, const struct ruleset *rules,
                      const struct endpoint *to)
{
    for (size_t i = 0; i < COUNT_OF(providers); i++) {
        if (fnmatch(providers[i], to->host.name, 0) == 0)
            return true;
    }
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->rules[i];
        if (rule->usage != USAGE_NONE && any_matches(rule->hosts, rule->host_count, to))
            return true;
    }
    return any_matches(hosts->items, hosts->count, to);
}

/* The last word decides, since the name of a model or a deployment comes before the route's. */
enum usage_format model_path_format(struct slice path)
{
    enum usage_format format = USAGE_NONE;
    struct buf decoded = {0};
    percent_decode(&decoded, path);
    ENSURE(!decoded.failed);
    for (struct slice rest = buf_slice(&decoded); rest.len > 0; rest = slice_skip(rest, 1)) {
        for (size_t i = 0; i < COUNT_OF(routes); i++)
            format = slice_starts_nocase(rest, routes[i].word) ? routes[i].format : format;
    }
    buf_free(&decoded);
    return format;
}
