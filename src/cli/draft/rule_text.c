#include "cli/draft/rule_text.h"

#include "base/encode.h"
#include "policy/rules/method.h"

const char *rule_text_method(const struct logged_request *request)
{
    if (logged_request_is_connection(request))
        return "CONNECT";
    size_t i = 0;
    while (method_name(i) != NULL && !slice_is_nocase(request->method, method_name(i)))
        i++;
    return method_name(i);
}

/* A pattern has no escape for a star or a brace. */
static bool path_is_literal(struct slice path)
{
    struct arena arena = {0};
    struct glob glob = {0};
    struct error unused;
    bool literal = slice_find_any(path, "*{}") == path.len &&
                   glob_compile(&glob, path, &(struct param_specs){0}, &arena, &unused);
    arena_free(&arena);
    return literal;
}

bool rule_text_is_possible(const struct logged_request *request)
{
    if (logged_request_is_connection(request))
        return request->to.service == SERVICE_TCP || request->credential != NULL;
    return rule_text_method(request) != NULL && !host_is_self_service(&request->to.host) &&
           path_is_literal(request->path);
}

void rule_text_add_host(struct buf *out, const struct endpoint *to)
{
    char text[ENDPOINT_TEXT_SIZE];
    (to->plain || to->service != SERVICE_HTTP ? endpoint_format : endpoint_authority)(to, text);
    json_quote(out, slice_of(text));
}

/* How much of the path the rule's paths spell out. A rule with a credential outranks any other. */
static size_t nearness(const struct rule *rule, struct slice path)
{
    size_t most = 0;
    for (size_t i = 0; i < rule->path_count; i++) {
        struct slice text = rule->paths[i].text;
        size_t shared = 0;
        while (shared < size_min(text.len, path.len) &&
               slice_at(text, shared) == slice_at(path, shared))
            shared++;
        most = shared > most ? shared : most;
    }
    return 1 + most + (rule->credential != NULL ? path.len + 1 : 0);
}

static const struct rule *find_nearest(const struct ruleset *rules,
                                       const struct logged_request *request)
{
    const struct rule *nearest = NULL;
    size_t best = 0;
    for (size_t r = 0; r < rules->count; r++) {
        const struct rule *rule = &rules->rules[r];
        size_t score = rule->action != ACTION_DENY ? nearness(rule, request->path) : 0;
        for (size_t h = 0; h < rule->host_count && score > best; h++) {
            if (dest_matches(&rule->hosts[h], &request->to)) {
                nearest = rule;
                best = score;
            }
        }
    }
    return nearest;
}

static void add_list(struct buf *out, const char *key, const char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buf_printf(out, i == 0 ? ", %s: [" : ", ", key);
        json_quote(out, slice_of(items[i]));
    }
    buf_add_text(out, count > 0 ? "]" : "");
}

static void add_settings_of(struct buf *out, const struct rule *rule, bool websocket)
{
    if (rule->credential != NULL) {
        buf_add_text(out, ", credential: ");
        json_quote(out, slice_of(rule->credential));
    }
    buf_add_text(out, rule->keep_client_auth ? ", client_auth: keep" : "");
    add_list(out, "labels", rule->labels.names, rule->labels.count);
    add_list(out, "accepts", rule->accepts.names, rule->accepts.count);
    add_list(out, "mask", rule->mask, websocket ? 0 : rule->mask_count);
}

bool rule_text_for_denial(struct buf *out, const json_t *line, const struct ruleset *rules)
{
    struct logged_request request;
    if (!logged_request_read(&request, line) || !logged_request_lacked_rule(&request) ||
        !rule_text_is_possible(&request))
        return false;
    buf_add_text(out, "{host: ");
    rule_text_add_host(out, &request.to);
    if (!logged_request_is_connection(&request)) {
        buf_printf(out, ", methods: [%s], paths: [", rule_text_method(&request));
        json_quote(out, request.path);
        buf_add_text(out, request.websocket ? "], websocket: true" : "]");
    }
    const struct rule *nearest = find_nearest(rules, &request);
    if (nearest != NULL)
        add_settings_of(out, nearest, request.websocket);
    buf_add_byte(out, '}');
    return true;
}
