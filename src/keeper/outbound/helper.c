#include "keeper/outbound/helper.h"

#include "keeper/outbound/fetch_route.h"
#include "os/spawn.h"

#include <stdlib.h>
#include <unistd.h>

#define RUN_TAG 0x68656c70
/* Longer than two calls of the helper's, and shorter than vaultctl waits. */
#define HELPER_PATIENCE_MS (45 * SECOND_MS)
#define COMMAND_PATIENCE_MS (30 * SECOND_MS)
#define LARGEST_OUTPUT ((size_t)2 << 20)
#define LONGEST_COMPLAINT 400

struct run {
    uint32_t tag;
    json_t *(*read)(struct buf *output, struct token_fault *fault);
    const char *subject;
    helper_done *done;
    void *context;
};

static void copy_printable(const char *text, char *out, size_t size)
{
    json_t *label = json_label(text);
    text_format(out, size, "%.*s", SLICE_ARG(slice_of(json_string_value(label))));
    json_decref(label);
}

static json_t *read_rotated(const json_t *result)
{
    struct error ignored;
    const char *text = json_text(result, "refresh_token");
    return token_check_text("it", slice_of(text), UINT64_MAX, &ignored)
               ? json_pack("{ss}", "refresh_token", text)
               : NULL;
}

/* The helper has parsed a provider's bytes, so nothing in its result is taken on trust. */
static json_t *read_outcome(struct buf *output, struct token_fault *fault)
{
    json_t *result = json_read(buf_slice(output), &fault->error);
    if (result == NULL) {
        error_prefix(&fault->error, HELPER_PROGRAM);
    } else if (json_text(result, "error") != NULL) {
        copy_printable(json_text(result, "error"), fault->error.text, LONGEST_COMPLAINT);
        copy_printable(json_text(result, "code"), fault->code, sizeof fault->code);
    }
    return result;
}

static json_t *read_result(struct buf *output, struct token_fault *fault)
{
    json_t *result = read_outcome(output, fault);
    json_t *token = json_object_get(result, "token");
    if (fault->error.text[0] != '\0')
        token = read_rotated(result);
    else
        token = token != NULL && token_check(token, &fault->error) ? json_incref(token) : NULL;
    json_decref(result);
    return token;
}

static json_t *read_secret(struct buf *output, struct token_fault *fault)
{
    token_trim(output);
    return token_from_text(buf_slice(output), &fault->error);
}

static void on_exit_of_child(void *context, struct buf *output, const struct error *error)
{
    struct run *run = tag_check(context, RUN_TAG);
    struct token_fault fault = {0};
    json_t *token = error == NULL ? run->read(output, &fault) : NULL;
    if (error != NULL)
        error_format(&fault.error, "%s %s", run->subject, error->text);
    run->done(run->context, token, fault.error.text[0] != '\0' ? &fault : NULL);
    json_decref(token);
    run->tag = 0;
    free(run);
}

/* Frees the plan's environment. */
static struct child *start(struct keeper *keeper, struct child_plan plan, struct run how)
{
    struct run *run = must_alloc(sizeof *run);
    *run = how;
    plan.largest_output = LARGEST_OUTPUT;
    struct child *child = child_start(keeper->base, &plan, on_exit_of_child, run);
    free((void *)plan.environment);
    return child;
}

static bool add_route(struct keeper *keeper, json_t *job, const char *url, struct error *error)
{
    const struct config *config = keeper_config(keeper, error);
    json_t *route = config != NULL ? fetch_route(config, keeper->vault, url, error) : NULL;
    if (route == NULL)
        return false;
    fetch_route_add_listeners(route, keeper);
    json_put(job, "route", route);
    return true;
}

struct child *helper_start(struct keeper *keeper, json_t *job, const char *url, helper_done *done,
                           void *context, struct error *error)
{
    struct child *child = NULL;
    if (url == NULL || add_route(keeper, job, url, error)) {
        struct buf input = {.secret = true};
        char *path = program_find(HELPER_PROGRAM);
        json_put(job, "v", json_integer(1));
        json_write(&input, job, JSON_COMPACT);
        struct child_plan plan = {.argv = (const char *[]){path, NULL},
                                  .environment = child_bare_environment(),
                                  .input = buf_slice(&input),
                                  .patience = HELPER_PATIENCE_MS,
                                  .keeps_stderr = true};
        bool consults = slice_is(slice_of(json_text(job, "action")), "consult") ||
                        slice_is(slice_of(json_text(job, "action")), "review");
        struct run run = {RUN_TAG, consults ? read_outcome : read_result, HELPER_PROGRAM, done,
                          context};
        child = start(keeper, plan, run);
        buf_free(&input);
        free(path);
    }
    json_decref(job);
    return child;
}

struct child *helper_start_command(struct keeper *keeper, const json_t *words, helper_done *done,
                                   void *context)
{
    static const char *const ours[] = {"VAULTPROXY_"};
    const char **argv = must_alloc((json_array_size(words) + 1) * sizeof *argv);
    for (size_t i = 0; i < json_array_size(words); i++)
        argv[i] = json_string_value(json_array_get(words, i));
    struct child_plan plan = {.argv = argv,
                              .environment = child_environment(ours, COUNT_OF(ours), false),
                              .patience = COMMAND_PATIENCE_MS};
    struct child *child =
        start(keeper, plan, (struct run){RUN_TAG, read_secret, "the command", done, context});
    free((void *)argv);
    return child;
}
