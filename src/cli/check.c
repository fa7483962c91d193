/* vaultproxy check: reads the policy as serve would, and warns of what looks mistaken. */
#include "cli/check.h"
#include "base/encode.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/args/commands.h"
#include "cli/find_profile.h"
#include "client/client.h"
#include "gateway/patterns/patterns.h"
#include "policy/lint/lint.h"
#include "state/environment.h"

#include <openssl/pem.h>
#include <stdio.h>
#include <stdlib.h>

#define REPORT_TAG 0x43484b52

struct report {
    uint32_t tag;
    const char *file;
    size_t warnings;
    json_t *list;     /* with --json, warnings go here instead of to standard error */
    json_t *flows;    /* NULL unless they were asked for */
    json_t *expanded; /* likewise */
};

static void report_warning(void *context, struct position at, const char *message)
{
    struct report *report = tag_check(context, REPORT_TAG);
    report->warnings++;
    if (report->list == NULL)
        fprintf(stderr, "%s:%u:%u: warning: %s\n", report->file, at.line, at.column, message);
    else
        json_array_append_new(report->list,
                              json_pack("{sIsIss}", "line", (json_int_t)at.line, "column",
                                        (json_int_t)at.column, "message", message));
}

static bool holds_certificate(struct slice pem)
{
    BIO *source = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    X509 *certificate = source != NULL ? PEM_read_bio_X509_AUX(source, NULL, NULL, "") : NULL;
    bool found = certificate != NULL;
    X509_free(certificate);
    BIO_free(source);
    return found;
}

static bool check_ca_file(const struct upstream *upstream, const char *file, struct error *error)
{
    if (upstream->ca_file == NULL)
        return true;
    struct buf pem = {0};
    bool ok = file_read(upstream->ca_file, &pem, error) &&
              (holds_certificate(buf_slice(&pem)) ||
               FAIL(error, "%s holds no certificate; it must be in PEM form", upstream->ca_file));
    buf_free(&pem);
    if (!ok)
        error_prefix(error, "%s:%u:%u: ca_file", file, upstream->ca_file_at.line,
                     upstream->ca_file_at.column);
    return ok;
}

static void add_binding(struct table *bindings, const json_t *credential, struct arena *arena)
{
    struct slice name = slice_of(json_text(credential, "name"));
    const json_t *hosts = json_object_get(credential, "hosts");
    struct dest *dests = arena_must_alloc(arena, json_array_size(hosts), sizeof *dests);
    struct binding *binding = arena_must_alloc(arena, 1, sizeof *binding);
    *binding = (struct binding){.hosts = dests, .next = table_get(bindings, name)};
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        struct error ignored;
        struct slice text = slice_of(json_string_value(json_array_get(hosts, i)));
        binding->host_count += dest_parse(text, &dests[binding->host_count], &ignored);
    }
    table_put(bindings, name, binding);
}

/* A policy is often checked where its vault is not, so failing here is only a note. */
static bool load_bindings(const struct paths *paths, struct table *bindings, struct arena *arena)
{
    struct error error;
    json_t *credentials = client_list_credentials(paths, &error);
    if (credentials == NULL) {
        diag_log("note: credentials were not checked: %s", error.text);
        return false;
    }
    for (size_t i = 0; i < json_array_size(credentials); i++)
        add_binding(bindings, json_array_get(credentials, i), arena);
    json_decref(credentials);
    return true;
}

/* This is only a warning, since the profile may be stored later, or in a vault elsewhere. */
static void report_pod_entry(struct report *report, const struct config *config,
                             const struct paths *paths, const struct pod_entry *entry)
{
    for (size_t i = 0; i < entry->profile_count; i++) {
        struct profile *compiled = NULL;
        struct error error;
        if (find_profile(paths, config, entry->profiles[i], entry->owner, &compiled, &error) ==
            NULL)
            report_warning(report, entry->at, error.text);
        profile_free(compiled);
    }
}

static void report_lint(struct report *report, const struct config *config,
                        const struct paths *paths)
{
    struct table bindings = {0};
    struct arena arena = {0};
    struct lint lint = {.flows = report->flows != NULL, .warn = report_warning, .context = report};
    size_t wanted = 0;
    for (size_t i = 0; i < config->profile_count; i++)
        wanted += config->profiles[i]->credential_count;
    if (wanted > 0 && load_bindings(paths, &bindings, &arena))
        lint.bindings = &bindings;
    lint_config(&lint, config);
    for (size_t i = 0; i < config->kubernetes.pod_count; i++)
        report_pod_entry(report, config, paths, &config->kubernetes.pods[i]);
    table_free(&bindings, NULL);
    arena_free(&arena);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void report_summary(const struct report *report, const struct config *config)
{
    size_t rules =
        config->global.deny.count + config->global.ask.count + config->global.allow.count;
    for (size_t i = 0; i < config->global.label_count; i++)
        rules += config->global.labels[i].rules.count;
    for (size_t i = 0; i < config->profile_count; i++)
        rules += config->profiles[i]->rules.count;
    if (report->list == NULL) {
        flows_print_table(report->flows);
        printf("%s is valid: %zu profile%s, %zu rule%s", report->file, config->profile_count,
               plural(config->profile_count), rules, plural(rules));
        if (report->warnings > 0)
            printf(", %zu warning%s", report->warnings, plural(report->warnings));
        putchar('\n');
        return;
    }
    printf("{\"valid\": true, \"profiles\": %zu, \"rules\": %zu, \"warnings\": ",
           config->profile_count, rules);
    json_dumpf(report->list, stdout, 0);
    if (report->flows != NULL) {
        fputs(", \"flows\": ", stdout);
        json_dumpf(report->flows, stdout, 0);
    }
    if (report->expanded != NULL) {
        fputs(", \"expanded\": ", stdout);
        json_dumpf(report->expanded, stdout, 0);
    }
    puts("}");
}

static int report_invalid(const struct args *args, const struct error *error)
{
    if (!args_has(args, "json"))
        return command_fail(error);
    /* A file's name need not be UTF-8, and a quotation may end in mid-character. */
    json_t *text = json_string(error->text);
    struct buf quoted = {0};
    json_quote(&quoted, slice_of(error->text));
    char *exact = json_dumps(text, JSON_ENCODE_ANY);
    printf("{\"valid\": false, \"error\": %s}\n", exact != NULL ? exact : buf_text(&quoted));
    free(exact);
    buf_free(&quoted);
    json_decref(text);
    return EXIT_FAILURE;
}

static int check_run(const struct args *args)
{
    const struct paths *paths = args_paths(args);
    struct error error;
    bool graph = args_has(args, "dot");
    if (graph && args_has(args, "json"))
        return args_misuse(args, "choose one of --dot and --json");
    if (args_has(args, "expand") && (graph || args_has(args, "flows")))
        return args_misuse(args, "--expand goes with neither --flows nor --dot");
    struct config *config = config_load(paths->config, &error);
    if (config == NULL || !check_ca_file(&config->upstream, paths->config, &error) ||
        !environment_check_profiles(config, paths->config, &error) ||
        !policy_check_patterns(config, paths->config, &error)) {
        config_free(config);
        return report_invalid(args, &error);
    }
    struct report report = {REPORT_TAG,
                            paths->config,
                            0,
                            args_has(args, "json") ? json_array() : NULL,
                            graph || args_has(args, "flows") ? flows_describe(config) : NULL,
                            args_has(args, "expand") ? expansion_describe(config) : NULL};
    report_lint(&report, config, paths);
    if (graph)
        flows_print_graph(report.flows);
    else if (report.expanded != NULL && report.list == NULL)
        expansion_print(report.expanded);
    else
        report_summary(&report, config);
    json_decref(report.expanded);
    json_decref(report.flows);
    json_decref(report.list);
    config_free(config);
    return report.warnings > 0 && args_has(args, "strict") ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct command_option options[] = {
    {.name = "strict", .help = "fail on warnings too"},
    {.name = "expand", .help = "print the profiles, with their presets written out"},
    {.name = "flows", .help = "show where each label can go, and warn of what is exposed"},
    {.name = "dot", .help = "print the flows as a graph for Graphviz"},
    {.name = "json", .help = "print the result as JSON"},
    {0},
};

const struct command check_command = {
    .name = "check",
    .summary = "Validate the policy, and warn of likely mistakes.",
    .options = options,
    .run = check_run,
};
