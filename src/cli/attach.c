#include "sandbox/attach/attach.h"
#include "base/file.h"
#include "ca/ca.h"
#include "cli/args/commands.h"

#include <stdlib.h>

#define USUAL_ADDRESS "127.0.0.1:8080"

/* Takes [PORT:]HOST:PORT, as `ssh -L` does. No host is a number. */
static bool read_forward(struct slice text, struct pod_port *port)
{
    struct slice rest = text;
    struct slice host;
    uint64_t own = 0;
    bool has_own = slice_to_number(slice_cut(&rest, ':'), UINT16_MAX, &own);
    if (!authority_split(has_own ? rest : text, &host, &port->to.port) ||
        !host_parse(host, &port->to.host))
        return false;
    port->listen.port = has_own ? (uint16_t)own : port->to.port;
    return port->to.port != 0 && port->listen.port != 0;
}

/* Like the next function, this returns what is wrong with the options, or NULL. */
static const char *read_forwards(const struct args *args, struct attach_plan *plan)
{
    const char *text = NULL;
    for (size_t i = 0; (text = args_nth(args, "forward", i)) != NULL; i++) {
        if (plan->port_count == POD_MOST_PORTS)
            return "--forward can be given at most 32 times";
        struct pod_port *port = &plan->ports[plan->port_count++];
        port->listen = plan->ports[0].listen;
        if (!read_forward(slice_of(text), port))
            return "--forward takes [PORT:]HOST:PORT, such as 5432:db.example.com:5432";
    }
    return NULL;
}

static const char *read_plan(const struct args *args, struct attach_plan *plan)
{
    const char *listen = args_has(args, "listen") ? args_value(args, "listen") : USUAL_ADDRESS;
    bool plain = false;
    struct slice authority;
    struct slice path;
    plan->trust_directory = args_value(args, "trust-dir");
    plan->token_file = args_value(args, "token-file");
    plan->profile = args_value(args, "profile");
    struct address *proxy = &plan->ports[plan->port_count++].listen;
    if (!address_parse_with_port(slice_of(listen), proxy) || !address_is_loopback(proxy) ||
        proxy->port == 0)
        return "whoever connects acts as the pod, so --listen takes a loopback address and a port, "
               "such as " USUAL_ADDRESS;
    if (plan->trust_directory[0] != '/')
        return "--trust-dir takes an absolute path, since the files there name each other";
    if (args_has(args, "probe"))
        return NULL;
    if (!args_has(args, "gateway") || plan->token_file == NULL)
        return "--gateway and --token-file are required";
    if (!url_split(slice_of(args_value(args, "gateway")), &plain, &authority, &path) || plain ||
        (path.len > 0 && !slice_is(path, "/")) ||
        !endpoint_parse(authority, false, &plan->gateway.at))
        return "--gateway must be https://HOST:PORT, since the pod's token is sent there";
    if (plan->profile != NULL && !text_is_word(slice_of(plan->profile), "-_."))
        return "--profile takes a name of letters, digits, '-', '_' and '.'";
    return read_forwards(args, plan);
}

static int attach(const struct args *args)
{
    struct attach_plan plan = {.gateway = {.url_name = "--gateway", .ca_name = "--gateway-ca"}};
    struct error error;
    const char *ca_file = args_value(args, "gateway-ca");
    const char *complaint = read_plan(args, &plan);
    if (complaint != NULL)
        return args_misuse(args, "%s", complaint);
    if (args_has(args, "probe"))
        return attach_probe(&plan, &error) ? EXIT_SUCCESS : command_fail(&error);
    if (ca_file != NULL ? file_read(ca_file, &plan.gateway.trust, &error)
                        : ca_bundle_for_upstream(NULL, &plan.gateway.trust, &error))
        attach_run(&plan, &error);
    control_target_free(&plan.gateway);
    return command_fail(&error);
}

const struct command attach_command = {
    .name = "attach",
    .summary = "Relay a pod's requests to a shared gateway, which knows the pod by its token.",
    .options =
        (const struct command_option[]){
            {.name = "gateway", .value = "URL", .help = "its proxy port, as https://HOST:PORT"},
            {.name = "gateway-ca", .value = "FILE", .help = "the CA of that port's certificate"},
            {.name = "token-file", .value = "FILE", .help = "the pod's projected token"},
            {.name = "profile", .value = "PROFILE", .help = "the profile to ask for"},
            {.name = "trust-dir",
             .value = "DIR",
             .help = "keep the files that the workload must trust here",
             .required = true},
            {.name = "listen",
             .value = "ADDRESS",
             .help = "the workload's proxy (" USUAL_ADDRESS ")"},
            {.name = "forward",
             .value = "[PORT:]HOST:PORT",
             .help = "lead a loopback port to a TCP rule's place",
             .repeats = true},
            {.name = "probe", .help = "only tell whether it is ready, by the exit status"},
            {0},
        },
    .run = attach,
};
