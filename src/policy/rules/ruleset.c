#include "policy/rules/ruleset.h"

#include "policy/rules/method.h"

/* The index goes no deeper into a path than this. */
#define STEM_SIZE 256
/* A rule with several hosts and more pairs of host and path than this is indexed by host alone. */
#define MOST_PAIRS 64

/* The rules that have one destination pattern. */
struct site {
    const struct rule *first, *first_blanket;
    const struct dest *dest;
    bool granted, denied, has_credential, has_paths, has_methods, tests_fields, tests_query;
    struct table buckets; /* by stem in lower case; with a stem come all the shorter ones */
};

/* The rules of a site that have one stem, in their order. */
struct bucket {
    struct entry *first, *last;
};

struct entry {
    const struct rule *rule;
    const struct glob *paths; /* some of the rule's; NULL: any path */
    size_t path_count;
    struct entry *next;
};

/* Goes through the stems of a path: "", "/a", "/a/b". Start with only `rest` set. */
struct stems {
    struct slice rest;
    size_t length;
    char text[STEM_SIZE];
};

static struct slice stems_current(const struct stems *stems)
{
    return slice_make(stems->text, stems->length);
}

static bool stems_advance(struct stems *stems)
{
    size_t length = 1 + slice_find(slice_skip(stems->rest, 1), '/');
    struct slice segment;
    if (length > STEM_SIZE - stems->length || !slice_take(&stems->rest, length, &segment))
        return false;
    for (size_t i = 0; i < length; i++)
        stems->text[stems->length++] = ascii_lower((char)slice_at(segment, i));
    return true;
}

static void site_add(struct site *site, struct slice stem, struct entry entry, struct arena *arena)
{
    struct stems stems = {.rest = stem};
    struct bucket *bucket = NULL;
    do {
        bucket = table_get(&site->buckets, stems_current(&stems));
        if (bucket == NULL) {
            bucket = arena_must_alloc(arena, 1, sizeof *bucket);
            table_put(&site->buckets, stems_current(&stems), bucket);
        }
    } while (stems_advance(&stems));
    struct entry *kept = arena_must_alloc(arena, 1, sizeof *kept);
    *kept = entry;
    *(bucket->last != NULL ? &bucket->last->next : &bucket->first) = kept;
    bucket->last = kept;
}

static void site_add_rule(struct site *site, const struct rule *rule, struct arena *arena)
{
    const struct glob *paths = rule->paths;
    size_t count = rule->path_count;
    if (paths == NULL || (rule->host_count > 1 && rule->host_count * count > MOST_PAIRS)) {
        site_add(site, SLICE(""), (struct entry){rule, paths, count, NULL}, arena);
        return;
    }
    for (size_t i = 0; i < count; i++)
        site_add(site, paths[i].stem, (struct entry){rule, &paths[i], 1, NULL}, arena);
}

static struct site *site_for(struct ruleset *set, const struct dest *dest, struct arena *arena)
{
    char text[ENDPOINT_TEXT_SIZE];
    text_format(text, sizeof text, "%s %u %d%d%d%d", dest->host, dest->port, (int)dest->service,
                dest->plain, dest->wrote_scheme, dest->wrote_port);
    struct site *site = table_get(&set->sites_by_text, slice_of(text));
    if (site == NULL) {
        site = arena_must_alloc(arena, 1, sizeof *site);
        site->dest = dest;
        table_put(&set->sites_by_text, slice_of(text), site);
        hostmap_add(&set->sites, dest, site, arena);
    }
    return site;
}

static bool rule_tests(const struct rule *rule, enum condition_place place)
{
    return conditions_test(rule->match, place) || conditions_test(rule->forbid, place);
}

static void ruleset_index(struct ruleset *set, const struct rule *rule, struct arena *arena)
{
    bool matches_nothing = rule->methods == 0 || (rule->paths != NULL && rule->path_count == 0);
    for (size_t h = 0; h < rule->redirects.host_count; h++)
        hostmap_add(&set->targets, &rule->redirects.hosts[h], (void *)&rule->redirects.hosts[h],
                    arena);
    for (size_t h = 0; h < rule->host_count; h++) {
        struct site *site = site_for(set, &rule->hosts[h], arena);
        site->denied |= rule->action == ACTION_DENY;
        /* Such a rule still lists its hosts. */
        if (matches_nothing)
            continue;
        if (site->first == NULL)
            site->first = rule;
        if (site->first_blanket == NULL && rule_is_blanket(rule))
            site->first_blanket = rule;
        site->granted |= rule->action != ACTION_DENY;
        site->has_credential |= rule->credential != NULL && rule->service == SERVICE_HTTP;
        site->tests_fields |= rule_tests(rule, PLACE_HEADER);
        site->tests_query |= rule_tests(rule, PLACE_QUERY);
        site->has_methods |=
            (rule->methods | METHOD_TRACE) != METHODS_ALL || rule->action == ACTION_AUTO;
        site->has_paths |= rule->paths != NULL;
        site_add_rule(site, rule, arena);
    }
}

bool ruleset_read(struct ruleset *set, enum rule_kind kind, const char *title,
                  struct reader *reader, struct node *node)
{
    if (!expect_list(reader, node))
        return false;
    struct rule *rules = arena_must_alloc(reader->arena, node->count, sizeof *rules);
    *set = (struct ruleset){.rules = rules, .kind = kind};
    for (struct node *item = node->first; item != NULL; item = item->next) {
        if (*reader->rules_left == 0)
            return REFUSE(reader, item,
                          "this rule passes limits.policy_rules; raise that, or give "
                          "one rule several hosts or paths");
        --*reader->rules_left;
        struct rule *rule = &rules[set->count++];
        if (!rule_read(rule, kind, reader, item))
            return false;
        rule->number = set->count - 1;
        if (rule->name == NULL) {
            char name[96];
            text_format(name, sizeof name, "%s#%zu", title, set->count);
            rule->name = arena_must_text(reader->arena, slice_of(name));
        }
        if (!redirects_compile(rule, reader, item))
            return false;
        ruleset_index(set, rule, reader->arena);
    }
    return true;
}

static void site_free(void *site)
{
    table_free(&((struct site *)site)->buckets, NULL);
}

void ruleset_free(struct ruleset *set)
{
    table_free(&set->sites_by_text, site_free);
    hostmap_free(&set->sites);
    hostmap_free(&set->targets);
}

static bool site_applies(const struct ruleset *set, const struct site *site,
                         const struct endpoint *to)
{
    return (set->kind == RULE_OF_GLOBAL_DENY ? dest_catches : dest_matches)(site->dest, to);
}

static bool path_matches(const struct glob *glob, const struct query *query)
{
    if (query->loosely)
        return glob_match_loosely(glob, query->params, query->path);
    return (query->is_reading ? glob_match_reading : glob_match)(glob, query->params, query->path);
}

static bool entry_matches(const struct entry *entry, const struct query *query)
{
    if ((entry->rule->methods & query->methods) == 0 || entry->rule == query->except)
        return false;
    for (size_t i = 0; i < entry->path_count; i++) {
        if (path_matches(&entry->paths[i], query))
            return true;
    }
    return entry->paths == NULL;
}

/*
 * A rule has an entry for each host and path, and many may match. So that a stored profile cannot
 * have one `match` tried thousands of times, a search notes its failures, for as many rules as such
 * a profile can have.
 */
struct failures {
    bool of_rule[256];
};

static bool query_admits(const struct query *query, const struct rule *rule,
                         struct failures *failures)
{
    if (rule->match == NULL || query->admits == NULL)
        return true;
    if (rule->number >= COUNT_OF(failures->of_rule))
        return query->admits(rule, query->context);
    bool *has_failed = &failures->of_rule[rule->number];
    *has_failed = *has_failed || !query->admits(rule, query->context);
    return !*has_failed;
}

/* The site's first match above BEST, or else BEST. */
static const struct rule *site_first(const struct site *site, const struct query *query,
                                     const struct rule *best, struct failures *failures)
{
    struct stems stems = {.rest = query->path};
    do {
        const struct bucket *bucket = table_get(&site->buckets, stems_current(&stems));
        if (bucket == NULL)
            break;
        for (const struct entry *e = bucket->first; e != NULL && e->rule < best; e = e->next) {
            if (entry_matches(e, query) && query_admits(query, e->rule, failures))
                best = e->rule;
        }
    } while (stems_advance(&stems));
    return best;
}

const struct rule *ruleset_first(const struct ruleset *set, const struct query *query)
{
    if (set->count == 0)
        return NULL;
    const struct rule *end = query->before != NULL ? query->before : &set->rules[set->count];
    const struct rule *best = end;
    struct failures failures = {0};
    struct hostmap_cursor cursor = hostmap_find(&set->sites, &query->to->host);
    for (const struct site *site; (site = hostmap_next(&cursor)) != NULL;) {
        if (site_applies(set, site, query->to))
            best = site_first(site, query, best, &failures);
    }
    return best != end ? best : NULL;
}

const struct rule *ruleset_first_for(const struct ruleset *set, const struct endpoint *to,
                                     bool blanket)
{
    const struct rule *best = NULL;
    struct hostmap_cursor cursor = hostmap_find(&set->sites, &to->host);
    for (const struct site *site; (site = hostmap_next(&cursor)) != NULL;) {
        const struct rule *rule = blanket ? site->first_blanket : site->first;
        if (rule != NULL && (best == NULL || rule < best) && site_applies(set, site, to))
            best = rule;
    }
    return best;
}

const struct rule *ruleset_tunnel_at(const struct ruleset *set, const struct host *host,
                                     uint16_t port)
{
    const struct rule *best = NULL;
    struct hostmap_cursor cursor = hostmap_find(&set->sites, host);
    for (const struct site *site; (site = hostmap_next(&cursor)) != NULL;) {
        if (site->dest->service != SERVICE_HTTP && site->dest->port == port &&
            site->first != NULL && (best == NULL || site->first < best) &&
            dest_matches_host(site->dest, host))
            best = site->first;
    }
    return best;
}

bool ruleset_minds(const struct ruleset *set, const struct endpoint *to, enum request_part part)
{
    struct hostmap_cursor cursor = hostmap_find(&set->sites, &to->host);
    for (const struct site *site; (site = hostmap_next(&cursor)) != NULL;) {
        if ((part == PART_PATH ? site->has_paths : site->has_methods) &&
            site_applies(set, site, to))
            return true;
    }
    return false;
}

struct mention ruleset_mention(const struct ruleset *set, const struct endpoint *to)
{
    struct mention mention = {0};
    struct hostmap_cursor cursor = hostmap_find(&set->sites, &to->host);
    for (const struct site *site; (site = hostmap_next(&cursor)) != NULL;) {
        if (site->first == NULL || !dest_matches_host(site->dest, &to->host))
            continue;
        mention.granted |= site->granted && dest_matches(site->dest, to);
        mention.named |= !site->dest->has_wildcard;
        mention.tests_fields |= site->tests_fields;
        mention.tests_query |= site->tests_query;
        mention.has_credential |= site->has_credential;
    }
    return mention;
}

bool ruleset_lists(const struct ruleset *set, const struct host *host)
{
    struct hostmap_cursor cursor = hostmap_find(&set->sites, host);
    for (const struct site *site; (site = hostmap_next(&cursor)) != NULL;) {
        const struct endpoint there = {*host, site->dest->port, site->dest->plain,
                                       site->dest->service};
        if (dest_matches_host(site->dest, host) ||
            (site->denied && dest_catches(site->dest, &there)))
            return true;
    }
    return false;
}

bool ruleset_redirects_to(const struct ruleset *set, const struct endpoint *to)
{
    struct hostmap_cursor cursor = hostmap_find(&set->targets, &to->host);
    for (const struct dest *dest; (dest = hostmap_next(&cursor)) != NULL;) {
        if (dest_matches(dest, to))
            return true;
    }
    return false;
}

const struct rule *ruleset_first_in_pool(const struct ruleset *set, const char *pool)
{
    for (size_t i = 0;; i++) {
        ENSURE(i < set->count);
        const struct budget *budget = set->rules[i].budget;
        if (budget != NULL && slice_is(slice_of(budget->pool), pool))
            return &set->rules[i];
    }
}
