/* The checks of cards and their driver: as the API server shows them, and as this machine does. */
#include "view/doctor_checks.h"

#include "base/format.h"
#include "core/card/product_glob.h"
#include "core/cluster/health.h"
#include "core/cluster/trimmed_objects.h"
#include "core/policy/labels.h"
#include "view/fault_mend.h"

#define OPERATOR_LAYOUT "all-disabled"
#define RESET_HINT                                                                                           \
    "run \"gpucarve drain\", then \"nvidia-smi --gpu-reset\" or a reboot, then \"gpucarve resume\""

json_t *trim_node_event(json_t *event)
{
    const char *reason = json_string_at(event, "reason");

    if (!streq(reason, "NoDriver") && !streq(reason, "ResetRefused"))
        return NULL;
    return json_build("{s:s, s:O?, s:O?}", "reason", reason, "node", json_at(event, "involvedObject.name"),
                      "message", json_at(event, "message"));
}

/* An event remains after its cause is gone, so it counts only while the node offers no card. */
static void check_drivers(report *findings, const struct snapshot *snapshot, json_t *events)
{
    CLEANUP(strings_clear) strings nodes = {0};
    json_auto_t *complaints = json_object();
    const char *example = NULL, *detail;

    JSON_FOREACH(event, events)
        if (streq(json_string_at(event, "reason"), "NoDriver"))
            json_object_set(complaints, json_string_at(event, "node"), json_at(event, "message"));
    JSON_FOREACH(object, snapshot->objects.nodes) {
        const char *name = json_string_at(object, "metadata.name");
        const char *complaint = json_string_value(json_object_get(complaints, name));
        const struct cluster_node *node = snapshot_node(snapshot, name);

        if (node && node->gpus.cards.count ? health_of(node->gpus.cards.items, &detail) == HEALTH_UNHEALTHY &&
                                                 streq(detail, "there is no driver")
                                           : complaint && !json_true_at(object, "pluginCards")) {
            strings_add(&nodes, "%s", name);
            example = example ? example : complaint;
        }
    }
    if (!nodes.count)
        return;

    CLEANUP_FREE char *list = format_list(&nodes, CHECK_NAMED_MAX);

    report_add(findings, CHECK_CARDS, LEVEL_PROBLEM, "there is no working driver on %s%s%s%s", list,
               example ? " (" : "", example ? example : "", example ? ")" : "");
    report_hint(findings, DRIVER_HINT ". Keep the node daemon off nodes without GPUs with node.nodeSelector");
}

/* The GPU Operator sets this one layout by itself. An admin must have chosen any other. */
static void check_leftover_layouts(report *findings, const struct snapshot *snapshot)
{
    CLEANUP(strings_clear) strings nodes = {0};

    JSON_FOREACH(node, snapshot->objects.nodes)
        if (json_true_at(node, "ours") && streq(json_string_at(node, "migConfig"), OPERATOR_LAYOUT))
            strings_add(&nodes, "%s", json_string_at(node, "metadata.name"));
    if (!nodes.count)
        return;

    CLEANUP_FREE char *list = format_list(&nodes, CHECK_NAMED_MAX);

    report_add(findings, CHECK_CARDS, LEVEL_WARNING,
               "the label " MIG_CONFIG_LABEL "=" OPERATOR_LAYOUT ", which the GPU Operator leaves behind, "
               "overrides the policy and allows no slices on %s",
               list);
    report_hint(findings, "run \"kubectl label nodes -l " MIG_CONFIG_LABEL "=" OPERATOR_LAYOUT
                          " " MIG_CONFIG_LABEL "-\"");
}

/* Each card has commands of its own, so the first few get a finding each. */
static void check_faults(report *findings, const struct snapshot *snapshot)
{
    CLEANUP(strings_clear) strings others = {0};
    size_t count = 0;
    const char *detail;

    VEC_FOREACH(node, &snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards) {
            if (health_of(card, &detail) != HEALTH_UNHEALTHY || streq(detail, "there is no driver"))
                continue;
            if (count++ >= CHECK_NAMED_MAX) {
                strings_add(&others, "%s of %s (%s)", card->name, node->name, detail);
                continue;
            }

            CLEANUP_FREE char *mend = fault_mend(node->name, card, detail);

            report_add(findings, CHECK_CARDS, LEVEL_PROBLEM, "unhealthy, and so closed: %s of %s (%s)",
                       card->name, node->name, detail);
            report_hint(findings, "%s", mend);
        }
    if (!others.count)
        return;

    CLEANUP_FREE char *list = format_list(&others, CHECK_NAMED_MAX);

    report_add(findings, CHECK_CARDS, LEVEL_PROBLEM, "unhealthy, and so closed: %s", list);
    report_hint(findings, "mend them in the same way; \"gpucarve status\" lists them all");
}

static void check_fabric_managers(report *findings, const struct snapshot *snapshot)
{
    CLEANUP(strings_clear) strings nodes = {0};
    const char *detail;

    VEC_FOREACH(node, &snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards)
            if (health_of(card, &detail) == HEALTH_CLOSED && streq(detail, "its NVLink fabric is not ready"))
                strings_add_once(&nodes, node->name);
    if (!nodes.count)
        return;

    CLEANUP_FREE char *list = format_list(&nodes, CHECK_NAMED_MAX);

    report_add(findings, CHECK_CARDS, LEVEL_PROBLEM,
               "cards are closed until their NVLink fabric is ready on %s", list);
    report_hint(findings, "start NVIDIA's Fabric Manager there. With FABRIC_MODE=1, set the chart's "
                          "health.ignoreNvlinkState");
}

static void check_failed_layouts(report *findings, const struct snapshot *snapshot)
{
    CLEANUP(strings_clear) strings nodes = {0};

    JSON_FOREACH(node, snapshot->objects.nodes)
        if (json_true_at(node, "ours") && json_string_at(node, "migConfig") &&
            streq(json_string_value(json_object_get(json_at(node, "labels"), MIG_STATE_LABEL)), "failed"))
            strings_add(&nodes, "%s (%s)", json_string_at(node, "metadata.name"),
                        json_string_at(node, "migConfig"));
    if (!nodes.count)
        return;

    CLEANUP_FREE char *list = format_list(&nodes, CHECK_NAMED_MAX);

    report_add(findings, CHECK_CARDS, LEVEL_PROBLEM,
               "the layout that the label " MIG_CONFIG_LABEL " names could not be made on %s", list);
    report_hint(findings, "correct or remove the label; \"kubectl describe node NAME\" shows the cause");
}

void check_cards(report *findings, const struct snapshot *snapshot, json_t *events)
{
    CLEANUP(strings_clear) strings drained = {0};
    size_t before = findings->count, cards = snapshot_card_count(snapshot), plugin_nodes = 0;

    check_drivers(findings, snapshot, events);
    check_leftover_layouts(findings, snapshot);
    check_failed_layouts(findings, snapshot);
    check_faults(findings, snapshot);
    check_fabric_managers(findings, snapshot);
    JSON_FOREACH(node, snapshot->objects.nodes) {
        plugin_nodes += json_true_at(node, "ours") && json_true_at(node, "pluginCards");
        if (json_string_at(node, "drain"))
            strings_add(&drained, "%s (%s)", json_string_at(node, "metadata.name"),
                        json_string_at(node, "drain"));
    }

    CLEANUP_FREE char *drained_list = format_list(&drained, CHECK_NAMED_MAX);

    if (drained.count) {
        report_add(findings, CHECK_CARDS, LEVEL_WARNING, "a drain is in force on %s", drained_list);
        report_hint(findings, "when the work is done, run \"gpucarve resume --node NAME\"");
    }
    if (findings->count > before)
        return;
    if (cards) {
        report_add(findings, CHECK_CARDS, LEVEL_OK, "%zu card%s offered, and none is unhealthy", cards,
                   cards == 1 ? " is" : "s are");
    } else if (plugin_nodes) {
        report_add(findings, CHECK_CARDS, LEVEL_OK, "the device plugin API serves the cards of %zu node%s",
                   plugin_nodes, PLURAL(plugin_nodes));
    } else {
        report_add(findings, CHECK_CARDS, LEVEL_WARNING, "no node offers a card");
        report_hint(findings,
                    "if there are GPU nodes, see that the node daemon runs on them, and read its log");
    }
}

/* Of the Ampere cards, only these have MIG. */
static bool could_be_sliced(const struct fit_card *card, json_t *models)
{
    if (!streq(card->architecture, "Ampere"))
        return false;
    VEC_FOREACH(offer, &card->offers->list)
        if (offer->profile || offer->shares)
            return false;
    if (!json_object_get(models, card->product))
        json_object_set_new(models, card->product,
                            json_boolean(product_matches("A100, A100X, A800, A30, A30X", card->product)));
    return json_is_true(json_object_get(models, card->product));
}

void check_ampere_cards(report *findings, const struct snapshot *snapshot, json_t *events)
{
    CLEANUP(strings_clear) strings untried = {0}, refused = {0};
    json_auto_t *models = json_object(), *refusing = json_object();

    JSON_FOREACH(event, events)
        if (streq(json_string_at(event, "reason"), "ResetRefused"))
            json_object_set_new(refusing, json_string_at(event, "node"), json_true());
    VEC_FOREACH(node, &snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards)
            if (!json_at(node->object, "migConfig") && could_be_sliced(card, models))
                strings_add(json_object_get(refusing, node->name) ? &refused : &untried, "%s of %s",
                            card->name, node->name);

    CLEANUP_FREE char *untried_list = format_list(&untried, CHECK_NAMED_MAX);
    CLEANUP_FREE char *refused_list = format_list(&refused, CHECK_NAMED_MAX);

    if (refused.count) {
        report_add(findings, CHECK_RESET, LEVEL_WARNING,
                   "no slices are cut from %s, since the reset that turns on MIG mode was refused",
                   refused_list);
        report_hint(
            findings,
            "run \"gpucarve drain\" and \"nvidia-smi -mig 1\", reboot the node, and run \"gpucarve resume\"");
    }
    if (untried.count) {
        report_add(findings, CHECK_RESET, LEVEL_WARNING,
                   "no slices are cut from %s: turning on an Ampere card's MIG mode takes a reset",
                   untried_list);
        report_hint(findings,
                    "if you want slices, write \"allowReset: true\" in the card's rule in the policy");
    }
}

void check_driver(report *findings, const char *root, const struct inventory *cards,
                  const struct error *failure)
{
    if (failure) {
        report_add(findings, CHECK_DRIVER, LEVEL_PROBLEM, "the driver in %s does not work: %s", root,
                   failure->message);
        report_hint(findings, DRIVER_HINT);
        return;
    }
    VEC_FOREACH(card, &cards->cards) {
        if (card->failure) {
            report_add(findings, CHECK_DRIVER, LEVEL_PROBLEM, "the card at index %u cannot be read: %s",
                       card->index, card->failure);
            report_hint(findings, "look for Xids in dmesg. To reset it, " RESET_HINT);
        } else if (card->needs_recovery || card->mig != card->mig_pending) {
            report_add(
                findings, CHECK_RESET, LEVEL_PROBLEM, "the card at index %u needs a reset: %s", card->index,
                card->needs_recovery ? "the driver asks for one" : "a change of its MIG mode is pending");
            report_hint(findings, RESET_HINT);
        }
    }

    CLEANUP_FREE char *well = xasprintf("driver %s in %s has %zu card%s", cards->driver_version, root,
                                        cards->cards.count, PLURAL(cards->cards.count));
    report_pass(findings, CHECK_DRIVER, well);
}
