#include "view/top.h"

#include "cli/terminal.h"
#include "cli/usage_pages.h"

#include <stdio.h>

static struct cluster_options connection;
static const char *only_namespace, *node, *output = "text";
static bool all_namespaces;

/* It takes kubectl's spellings. */
static int read_level(const strings *operands, enum top_level *out, struct error *err)
{
    static const char *const spellings[TOP_LEVEL_COUNT][3] = {
        [TOP_PODS] = {"pods", "pod", "po"},
        [TOP_NAMESPACES] = {"namespaces", "namespace", "ns"},
        [TOP_NODES] = {"nodes", "node", "no"},
    };
    CLEANUP_FREE char *typed = operands->count ? strings_join(operands, " ") : xstrdup("pods");
    CLEANUP_FREE char *clean = one_line(typed);

    for (*out = 0; *out < TOP_LEVEL_COUNT; (*out)++)
        for (size_t i = 0; i < COUNT_OF(*spellings); i++)
            if (streq(typed, spellings[*out][i]))
                return 0;
    error_format(err, 0, "top shows pods, namespaces or nodes, not \"%s\"", clean);
    return error_hint(err, "to see only some, give --namespace or --node");
}

static int run(const strings *operands, struct error *err)
{
    CLEANUP(cluster_client_close) struct cluster_client client = {0};
    json_auto_t *answers = NULL;
    enum top_level level;

    if (all_namespaces)
        only_namespace = NULL;
    if (read_level(operands, &level, err) < 0)
        return -1;
    if (level == TOP_NODES && only_namespace)
        return error_set(
            err, "a node's figures are those of all namespaces\n  leave out --namespace, or ask for pods");
    if (cluster_client_open(&connection, &client, err) < 0 ||
        usage_pages_fetch(&client, node, &answers, err) < 0)
        return -1;

    json_auto_t *top = top_to_json(answers, level, only_namespace);
    struct terminal terminal = terminal_inspect();
    CLEANUP_FREE char *page =
        streq(output, "json") ? NULL : top_draw(top, level, terminal.colour, terminal.width);

    if (page)
        fputs(page, stdout);
    else
        print_json(top, false);
    return 0;
}

const struct command top_command = {
    .name = "top",
    .summary = "Show what pods, namespaces or nodes hold, what they use, and what is idle",
    .operands = "[pods|namespaces|nodes]",
    .examples = "  gpucarve top\n"
                "  gpucarve top namespaces\n"
                "  kubectl gpucarve top pods -n research -o json\n",
    .options =
        (const struct cli_option[]){
            {"namespace", "NAME", "Only this namespace's pods", .text = &only_namespace, .letter = 'n'},
            {"all-namespaces", NULL, "Every pod (the default)", .flag = &all_namespaces, .letter = 'A'},
            {"node", "NAME", "Only this node", .text = &node},
            OUTPUT_OPTION(output),
            CLUSTER_OPTIONS(connection),
            {0},
        },
    .run = run,
};
