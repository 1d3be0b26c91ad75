#include "cli/doctor.h"

#include "cli/terminal.h"

#include <stdio.h>

static struct cluster_options connection;
static struct host_options host;
static const char *namespace, *node, *output = "text";

static void print_report(const report *findings)
{
    struct terminal terminal = terminal_inspect();
    CLEANUP_FREE char *lines = report_draw(findings, terminal.width, terminal.colour);
    json_auto_t *json = report_to_json(findings);

    if (streq(output, "json"))
        print_json(json, false);
    else
        fputs(lines, stdout);
}

static int run(UNUSED const strings *operands, UNUSED struct error *err)
{
    static const char *const host_checks[] = {CHECK_CDI, CHECK_DEFAULT_RUNTIME, CHECK_DRIVER};
    CLEANUP(report_clear) report findings = {0};
    CLEANUP_FREE char *name = node ? xstrdup(node) : own_node_name();
    CLEANUP_FREE char *runtime = examine_cluster(&findings, &connection, namespace, name);

    if (is_gpu_node(&host))
        examine_host(&findings, &host, runtime);
    else
        for (size_t i = 0; i < COUNT_OF(host_checks); i++)
            report_add(&findings, host_checks[i], LEVEL_SKIPPED,
                       "run gpucarve doctor on a GPU node to check it");
    if (report_has(&findings, CHECK_CARDS) || is_gpu_node(&host))
        report_pass(&findings, CHECK_RESET, "no card is known to need one");
    print_report(&findings);
    return report_count(&findings, LEVEL_PROBLEM) ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Check the cluster, and this node, for common problems",
    .examples = "  kubectl gpucarve doctor\n"
                "  sudo gpucarve doctor --kubeconfig /etc/kubernetes/admin.conf\n",
    .options =
        (const struct cli_option[]){
            {"namespace", "NAME", "For the dry run of a pod (default: that of the context)",
             .text = &namespace, .letter = 'n'},
            {"node", "NAME", "This node's name (default: $NODE_NAME, or the hostname)", .text = &node},
            {"driver-root", "DIR", "Where this node's driver is, if not in a usual place",
             .text = &host.driver_root},
            {"host-root", "DIR", "Where this node's root is mounted, in a debugging pod", .text = &host.root},
            OUTPUT_OPTION(output),
            CLUSTER_OPTIONS(connection),
            {0},
        },
    .run = run,
};
