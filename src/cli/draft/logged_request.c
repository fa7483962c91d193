#include "cli/draft/logged_request.h"

#include "base/json.h"
#include "policy/rules/method.h"

#define STATUS_SWITCHING 101

struct slice line_text(const json_t *line, const char *member)
{
    const json_t *value = json_object_get(line, member);
    return json_is_string(value) ? slice_make(json_string_value(value), json_string_length(value))
                                 : SLICE("");
}

const char *line_name(const json_t *line, const char *member)
{
    struct slice text = line_text(line, member);
    return text.len > 0 && !slice_has(text, '\0') && text_is_word(text, "-_.") ? text.ptr : NULL;
}

static enum reason reason_of(const json_t *line)
{
    if (slice_is(line_text(line, "decision"), "allow"))
        return REASON_NONE;
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        if (slice_is(line_text(line, "reason"), reason_info(reason)->code))
            return reason;
    }
    return REASON_INTERNAL_ERROR;
}

static json_int_t number_of(const json_t *line, const char *member)
{
    json_int_t number = json_get_integer(line, member);
    return number > 0 ? number : 0;
}

bool logged_request_read(struct logged_request *request, const json_t *line)
{
    json_int_t port = number_of(line, "port");
    *request = (struct logged_request){
        .session = line_name(line, "session"),
        .profile = line_name(line, "profile"),
        .credential = line_name(line, "credential"),
        .to = {.port = (uint16_t)port},
        .method = line_text(line, "method"),
        .path = line_text(line, "path"),
        .reason = reason_of(line),
        .bytes_up = (uint64_t)number_of(line, "bytes_up"),
        .asked = line_text(line, "approval").len > 0,
        .unlisted = slice_is(line_text(line, "rule"), UNLISTED_RULE_NAME),
        .learned = json_is_true(json_object_get(line, "learned")),
    };
    (void)!endpoint_set_scheme(&request->to, line_text(line, "scheme"));
    /* Earlier releases did not write `websocket`. */
    request->websocket = json_is_true(json_object_get(line, "websocket")) ||
                         number_of(line, "status") == STATUS_SWITCHING ||
                         request->reason == REASON_WEBSOCKET_NOT_ALLOWED;
    bool masked = slice_search(request->path, SLICE("***")) < request->path.len;
    if (port == 0 || port > UINT16_MAX || !host_parse(line_text(line, "host"), &request->to.host))
        return false;
    if (logged_request_is_connection(request)) {
        request->path = SLICE("");
        return slice_is(request->method, "CONNECT") && request->to.service != SERVICE_SSH;
    }
    return http_is_token(request->method) && !slice_is(request->method, "CONNECT") &&
           slice_starts(request->path, "/") && !masked &&
           !json_is_true(json_object_get(line, "shortened"));
}

bool logged_request_lacked_rule(const struct logged_request *request)
{
    return request->reason == REASON_HOST_NOT_ALLOWED ||
           request->reason == REASON_METHOD_NOT_ALLOWED ||
           request->reason == REASON_PATH_NOT_ALLOWED ||
           request->reason == REASON_WEBSOCKET_NOT_ALLOWED;
}

struct verdict logged_request_judge(const struct logged_request *request,
                                    const struct config *config, const struct scope *scope,
                                    struct labels labels)
{
    if (logged_request_is_connection(request))
        return policy_judge_connection(config, scope, request->to, labels);
    const struct slice body = SLICE("{}");
    bool has_body = request->bytes_up > 0 && !request->websocket;
    struct head head = {.method = request->method,
                        .target = request->path,
                        .has_body = has_body,
                        .has_length = has_body,
                        .length = has_body ? request->bytes_up : 0};
    struct verdict verdict = {.reason = REASON_OVERLOADED};
    if (!has_body || head_set(&head, "Content-Type", SLICE("application/json")))
        verdict = policy_judge(config, scope,
                               &(struct request_facts){.to = &request->to,
                                                       .method = request->method,
                                                       .path = request->path,
                                                       .websocket = request->websocket,
                                                       .labels = labels,
                                                       .head = &head,
                                                       .body = has_body ? &body : NULL});
    head_free(&head);
    return verdict;
}

const struct rule *logged_request_first_rule(const struct logged_request *request,
                                             const struct scope *scope)
{
    const struct query query = {.to = &request->to,
                                .methods = method_bit(request->method),
                                .path = request->path,
                                .params = scope->params};
    return ruleset_first(&scope->profile->rules, &query);
}

bool logged_request_awaits_git_service(const struct logged_request *request,
                                       const struct scope *scope, const struct verdict *verdict)
{
    const struct rule *rule = logged_request_first_rule(request, scope);
    return verdict->reason == REASON_CONDITION_NOT_MET && rule != NULL && rule->git != NULL;
}

void logged_request_describe(struct buf *out, const struct logged_request *request)
{
    char origin[ENDPOINT_TEXT_SIZE];
    endpoint_format(&request->to, origin);
    buf_printf(out, "%.*s %s", SLICE_ARG(request->method), origin);
    for (size_t i = 0; i < request->path.len; i++) {
        uint8_t c = slice_at(request->path, i);
        if (c > ' ' && c <= '~' && c != '\\')
            buf_add_byte(out, c);
        else
            buf_printf(out, "\\x%02x", c);
    }
}
