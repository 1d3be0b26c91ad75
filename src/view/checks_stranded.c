/* The check for idle cards that pods without a GPU leave with too little CPU or memory. */
#include "view/doctor_checks.h"

#include "base/format.h"
#include "core/planner/cluster_model.h"

#include <sys/param.h>

/* Where the GPU pods request less, a card is still taken to need a core. */
#define LEAST_CPU_MILLI 1000

static bool has_no_gpu(const json_t *pod)
{
    const json_t *needs = pod_needs(pod);

    return !json_true_at(needs, "gpu") && !json_true_at(needs, "daemon");
}

/* A pod that waits counts as one card. */
static void learn_needs(const struct cluster_model *model, json_t *pods, double per_card[HOST_RESOURCE_COUNT])
{
    struct host_amounts total = model->of_gpu_pods;
    double cards = model->held_cards;

    JSON_FOREACH(pod, pods)
        if (!json_at(pod, "node") && json_true_at(pod_needs(pod), "gpu")) {
            struct host_amounts host = pod_host_amounts(pod);

            host_amounts_add(&total, &host, 1);
            cards++;
        }
    for (int r = 0; r < HOST_RESOURCE_COUNT; r++)
        per_card[r] = cards > 0 ? (double)total.of[r] / cards : 0;
    per_card[HOST_CPU] = MAX(per_card[HOST_CPU], LEAST_CPU_MILLI);
}

static void check_node(report *findings, const struct cluster_model *model, const struct model_node *node,
                       const double per_card[HOST_RESOURCE_COUNT])
{
    CLEANUP(strings_clear) strings cards = {0}, pods = {0};
    struct host_amounts without_them = node->host_free;

    for (size_t i = 0; i < node->gpus.cards.count; i++)
        if (node->rooms[i].idle)
            strings_add(&cards, "%s", node->gpus.cards.items[i].name);
    if (stranded_cards(per_card, &node->host_free, (double)cards.count) <= 0)
        return;
    VEC_FOREACH(resident, &model->residents) {
        if (resident->node != node || !has_no_gpu(resident->pod))
            continue;

        struct host_amounts host = pod_host_amounts(resident->pod);

        host_amounts_add(&without_them, &host, 1);
        if (host.of[HOST_CPU] || host.of[HOST_MEMORY])
            strings_add(&pods, "%s", json_string_at(resident->pod, "name"));
    }

    double idle = (double)cards.count;
    unsigned stranded = (unsigned)(idle - stranded_cards(per_card, &without_them, idle)) -
                        (unsigned)(idle - stranded_cards(per_card, &node->host_free, idle));
    CLEANUP_FREE char *card_names = format_list(&cards, CHECK_NAMED_MAX),
                      *pod_names = format_list(&pods, CHECK_NAMED_MAX);

    if (stranded)
        report_add(findings, CHECK_STRANDED, LEVEL_WARNING,
                   "pods without a GPU leave %s too little CPU or memory for %u of its idle cards (%s): %s",
                   node->name, stranded, card_names, pod_names);
}

void check_stranded_cards(report *findings, const struct snapshot *snapshot, json_t *pods)
{
    json_auto_t *nodes = json_object();
    size_t earlier = findings->count;
    double per_card[HOST_RESOURCE_COUNT];

    JSON_FOREACH(node, snapshot->objects.nodes)
        json_object_set(nodes, json_string_at(node, "metadata.name"), node);

    CLEANUP(cluster_model_clear) struct cluster_model model = cluster_model_make(snapshot, nodes);

    JSON_FOREACH(pod, pods)
        cluster_model_add_pod(&model, cluster_model_node(&model, json_string_at(pod, "node")), pod);
    cluster_model_measure(&model);
    learn_needs(&model, pods, per_card);
    VEC_FOREACH(node, &model.nodes)
        if (findings->count - earlier < CHECK_NAMED_MAX)
            check_node(findings, &model, node, per_card);
    if (findings->count > earlier)
        report_hint(findings, "taint the GPU nodes, as in \"kubectl taint node NAME " RESOURCE_GPU
                              "=present:NoSchedule\", or give such pods "
                              "the annotation \"" KEY_PLACEMENT ": pack\". Then create those pods again");
    report_pass(findings, CHECK_STRANDED,
                "no idle card is short of CPU or memory because of pods without a GPU");
}
