#include "protocol/mcp/request.h"

#include "protocol/mcp/outline.h"
#include "protocol/tree.h"

/* One message being judged. */
struct trial {
    struct mcp_request *request;
    struct mcp_message *message;
    struct mcp_rules rules;
    struct slice text;
    json_t *params;
    bool ambiguous;
};

static enum reason refuse(struct mcp_request *request, enum reason reason, const char *detail)
{
    text_format(request->detail, sizeof request->detail, "%s", detail);
    return reason;
}

static struct slice text_of(const json_t *value)
{
    return slice_make(json_string_value(value), json_string_length(value));
}

/* A null counts as absent. Go's decoder would take "Name" for "name", and the later of the two. */
static json_t *member(struct trial *trial, json_t *object, const char *name)
{
    trial->ambiguous |= tree_has_lookalike(object, name);
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static enum reason judge_name(struct trial *trial, enum mcp_kind kind, const json_t *name)
{
    static const char *const refusals[MCP_KIND_COUNT] = {
        "the rule does not allow this tool", "the rule does not allow this resource",
        "the rule does not allow this prompt", "the rule does not allow this method"};
    enum mcp_action action = mcp_action_for(trial->rules, kind, text_of(name));
    if (action < trial->message->action)
        trial->message->action = action;
    return action != MCP_DENY ? REASON_NONE
                              : refuse(trial->request, REASON_MCP_NOT_ALLOWED, refusals[kind]);
}

static enum reason judge_use(struct trial *trial, enum mcp_kind kind, const char *key)
{
    struct mcp_message *message = trial->message;
    const json_t *name = member(trial, trial->params, key);
    message->name = text_of(name);
    message->arguments = member(trial, trial->params, "arguments");
    enum reason reason = judge_name(trial, kind, name);
    if (reason != REASON_NONE)
        return reason;
    if (message->arguments != NULL && !json_is_object(message->arguments))
        return refuse(trial->request, REASON_MCP_UNREADABLE, "'arguments' must be an object");
    struct slice arguments =
        message->arguments != NULL
            ? json_member_text(json_member_text(trial->text, "params"), "arguments")
            : SLICE("{}");
    const char *unmet = mcp_unmet_argument(trial->rules, kind, message->name, arguments);
    if (unmet == NULL)
        return REASON_NONE;
    text_format(trial->request->detail, sizeof trial->request->detail,
                "the argument '%.100s' does not meet the rule's condition", unmet);
    return REASON_MCP_NOT_ALLOWED;
}

static enum reason judge_tool(struct trial *trial)
{
    trial->message->calls_tool = true;
    return judge_use(trial, MCP_TOOL, "name");
}

static enum reason judge_prompt(struct trial *trial)
{
    return judge_use(trial, MCP_PROMPT, "name");
}

static enum reason judge_resource(struct trial *trial)
{
    return judge_use(trial, MCP_RESOURCE, "uri");
}

static enum reason judge_completion(struct trial *trial)
{
    json_t *ref = member(trial, trial->params, "ref");
    bool is_prompt = slice_is(text_of(member(trial, ref, "type")), "ref/prompt");
    const json_t *name = member(trial, ref, is_prompt ? "name" : "uri");
    trial->ambiguous |= member(trial, ref, is_prompt ? "uri" : "name") != NULL;
    trial->message->name = text_of(name);
    return judge_name(trial, is_prompt ? MCP_PROMPT : MCP_RESOURCE, name);
}

static enum reason judge_subscriptions(struct trial *trial)
{
    json_t *wanted = member(trial, trial->params, "notifications");
    const json_t *uris = member(trial, wanted, "resourceSubscriptions");
    enum reason reason = REASON_NONE;
    trial->ambiguous |=
        (wanted != NULL && !json_is_object(wanted)) || (uris != NULL && !json_is_array(uris));
    for (size_t i = 0; i < json_array_size(uris) && reason == REASON_NONE; i++)
        reason = judge_name(trial, MCP_RESOURCE, json_array_get(uris, i));
    return reason;
}

/* A task is what an earlier call began, and that call was judged. */
static enum reason judge_task(struct trial *trial)
{
    trial->message->name = text_of(member(trial, trial->params, "taskId"));
    return REASON_NONE;
}

static const struct method {
    const char *name;
    enum reason (*judge)(struct trial *trial); /* NULL: always allowed */
    bool only_reads;
} methods[] = {
    {"tools/call", judge_tool, false},
    {"prompts/get", judge_prompt, true},
    {"resources/read", judge_resource, true},
    {"resources/subscribe", judge_resource, true},
    {"resources/unsubscribe", judge_resource, true},
    {"completion/complete", judge_completion, true},
    {"subscriptions/listen", judge_subscriptions, true},
    {"tasks/get", judge_task, true},
    {"tasks/result", judge_task, true},
    {"tasks/cancel", judge_task, false},
    {"tasks/update", judge_task, false},
    {"tasks/list", NULL, true},
    {"initialize", NULL, true},
    {"server/discover", NULL, true},
    {"ping", NULL, true},
    {"logging/setLevel", NULL, true},
    {"tools/list", NULL, true},
    {"prompts/list", NULL, true},
    {"resources/list", NULL, true},
    {"resources/templates/list", NULL, true},
    {"notifications/initialized", NULL, true},
    {"notifications/cancelled", NULL, true},
    {"notifications/progress", NULL, true},
    {"notifications/roots/list_changed", NULL, true},
    {"notifications/tasks/status", NULL, true},
};

static enum reason judge_method(struct trial *trial, const json_t *name)
{
    for (const struct method *method = methods; method < &methods[COUNT_OF(methods)]; method++) {
        if (slice_is(text_of(name), method->name)) {
            trial->message->only_reads = method->only_reads;
            return method->judge != NULL ? method->judge(trial) : REASON_NONE;
        }
        /* Without this, a pattern among the extensions would let "Tools/Call" through. */
        trial->ambiguous |= names_are_alike(text_of(name), slice_of(method->name));
    }
    return judge_name(trial, MCP_METHOD, name);
}

/* Whether it is a request, a notification or an answer, with no member that those lack. */
static bool is_well_formed(json_t *object)
{
    const json_t *id = json_object_get(object, "id");
    const json_t *method = json_object_get(object, "method");
    const json_t *params = json_object_get(object, "params");
    size_t envelope = id != NULL ? 2 : 1;
    if (!slice_is(text_of(json_object_get(object, "jsonrpc")), "2.0") || json_is_object(id) ||
        json_is_array(id))
        return false;
    if (method == NULL)
        return json_object_size(object) == envelope + 1 &&
               (json_is_object(json_object_get(object, "result")) ||
                json_is_object(json_object_get(object, "error")));
    return json_string_length(method) > 0 &&
           json_object_size(object) == envelope + (params != NULL ? 2 : 1) &&
           (params == NULL || json_is_object(params) || json_is_null(params));
}

static enum reason judge_message(struct trial *trial, json_t *object)
{
    const json_t *method = json_object_get(object, "method");
    trial->message->method = text_of(method);
    trial->message->action = MCP_ALLOW;
    trial->params = json_object_get(object, "params");
    if (!is_well_formed(object))
        return refuse(trial->request, REASON_MCP_UNREADABLE, "this is not a JSON-RPC 2.0 message");
    /* A sandbox could otherwise say "the user agrees" to a question that nobody was shown. */
    const json_t *inputs = member(trial, trial->params, "inputResponses");
    bool gives_input =
        json_object_size(json_object_get(object, "result")) > 0 ||
        (inputs != NULL && (!json_is_object(inputs) || json_object_size(inputs) > 0));
    trial->message->only_reads = method == NULL && !gives_input;
    enum reason reason = method != NULL ? judge_method(trial, method) : REASON_NONE;
    if (trial->ambiguous)
        return refuse(trial->request, REASON_MCP_UNREADABLE,
                      "a server could read one of its names as another");
    if (reason == REASON_NONE && gives_input && !mcp_server_may_ask_anything(trial->rules))
        return refuse(trial->request, REASON_MCP_NOT_ALLOWED,
                      "the rule allows no request from the server, and so no answer to one");
    return reason;
}

static enum reason refuse_mirrors(struct mcp_request *request)
{
    return refuse(request, REASON_MCP_UNREADABLE,
                  "an Mcp-Method, Mcp-Name or Mcp-Param header disagrees with the body");
}

enum reason mcp_judge(struct mcp_request *request, struct mcp_rules rules, const struct head *head,
                      struct slice body)
{
    struct error error;
    json_t *root = tree_parse(body, &error);
    size_t count = json_is_array(root) ? json_array_size(root) : 1;
    request->document = root;
    if (root == NULL)
        return refuse(request, REASON_MCP_UNREADABLE, error.text);
    if (count == 0 || count > MCP_LARGEST_BATCH)
        return refuse(request, REASON_MCP_UNREADABLE, "a batch has 1 to 32 messages");
    struct outline batch = outline_open(body, '[');
    for (size_t i = 0; i < count; i++) {
        struct trial trial = {.request = request,
                              .message = &request->messages[request->count++],
                              .rules = rules,
                              .text = outline_next(&batch) ? batch.value : body};
        enum reason reason =
            judge_message(&trial, json_is_array(root) ? json_array_get(root, i) : root);
        if (reason != REASON_NONE)
            return reason;
        if (!mcp_mirrors_agree(head, trial.message))
            return refuse_mirrors(request);
    }
    return REASON_NONE;
}

enum reason mcp_judge_tool(struct mcp_request *request, struct mcp_message *call,
                           const struct head *head, json_t *definition)
{
    const json_t *annotations = json_object_get(definition, "annotations");
    call->only_reads = json_is_true(json_object_get(annotations, "readOnlyHint"));
    return mcp_mirrored_arguments_agree(head, json_object_get(definition, "inputSchema"),
                                        call->arguments)
               ? REASON_NONE
               : refuse_mirrors(request);
}

void mcp_request_free(struct mcp_request *request)
{
    json_decref(request->document);
    request->document = NULL;
    request->count = 0;
}
