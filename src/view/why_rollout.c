/* Finds the rollout that cannot go on: a Deployment ends an old pod only once a new one is ready, and the new
 * one needs the old one's piece. */
#include "view/why.h"

#include "base/format.h"
#include "core/cluster/node_filter.h"
#include "core/fit/search.h"

#define NAMED_MAX 3
#define ONE_BY_ONE "{\"rollingUpdate\":{\"maxSurge\":0,\"maxUnavailable\":1}}"
#define ALL_AT_ONCE "{\"type\":\"Recreate\",\"rollingUpdate\":null}"

/* The pods of other revisions that hold pieces. There are none while the rollout still moves: while a pod is
 * leaving, or a new one is starting. */
static strings old_pods(const struct why_input *input)
{
    const char *revision = json_string_at(input->pod, "metadata.labels.pod-template-hash");
    strings names = {0};

    JSON_FOREACH(pod, revision ? input->workload->pods : NULL) {
        bool is_new = streq(json_string_at(pod, "revision"), revision);

        if (!json_at(pod, "node") || json_true_at(pod, "ended"))
            continue;
        if (json_true_at(pod, "leaving") || (is_new && !json_true_at(pod, "ready"))) {
            strings_clear(&names);
            break;
        }
        if (!is_new && json_true_at(pod, "claims"))
            strings_add(&names, "%s", json_string_at(pod, "name"));
    }
    return names;
}

static bool is_held_only_by(const struct fit_holder *holder, const char *namespace, const strings *pods)
{
    JSON_FOREACH(pod, holder->pods)
        if (!strings_contain(pods, json_string_value(pod)))
            return false;
    return json_array_size(holder->pods) && streq(holder->namespace, namespace);
}

static bool fits_without(const struct why_input *input, const struct fit_pod *pod, const strings *gone)
{
    const char *namespace = json_string_at(input->pod, "metadata.namespace");

    VEC_FOREACH(node, &input->snapshot->nodes) {
        CLEANUP(fit_node_clear) struct fit_node trial = fit_node_copy(&node->gpus);
        bool changed = false;

        VEC_FOREACH(card, &node->gpus.cards)
            VEC_FOREACH(hold, &card->holds)
                if (is_held_only_by(hold->holder, namespace, gone)) {
                    fit_release(&trial, hold->holder);
                    changed = true;
                }
        if (changed && node->complete && pod_may_use_node(input->pod, node->object) &&
            fit_search(&trial, pod, (struct fit_options){0}, NULL) == SEARCH_FOUND)
            return true;
    }
    return false;
}

/* The Deployment chooses which old pod goes, so any one must do. It must also have none missing already. */
static bool one_is_enough(const struct why_input *input, const struct fit_pod *pod, const strings *old)
{
    json_int_t placed = 0;

    JSON_FOREACH(sibling, input->workload->pods)
        placed += json_at(sibling, "node") && !json_true_at(sibling, "ended");
    if (placed < json_integer_at(input->workload->object, "spec.replicas"))
        return false;
    VEC_FOREACH(name, old) {
        CLEANUP(strings_clear) strings one = {0};

        strings_add(&one, "%s", *name);
        if (pod && !fits_without(input, pod, &one))
            return false;
    }
    return true;
}

/* Whether it waits for something that old pods hold, though it is not known that their share is enough. */
static bool may_wait_for_pieces(const struct why_input *input, const struct why_answer *answer)
{
    return answer->verdict == VERDICT_OVER_BUDGET || strstr(answer->text.data, "exceeded quota") ||
           (input->forbidden && strstr(answer->text.data, "cannot allocate all claims"));
}

void why_add_rollout(const struct why_input *input, const struct fit_pod *pod, struct why_answer *answer)
{
    if (!input->workload || !streq(input->workload->kind->name, "Deployment"))
        return;

    CLEANUP(strings_clear) strings old = old_pods(input);
    bool certain = (answer->verdict == VERDICT_BUSY || answer->verdict == VERDICT_FRAGMENTED) &&
                   fits_without(input, pod, &old);

    if (!old.count || (!certain && !may_wait_for_pieces(input, answer)))
        return;

    CLEANUP_FREE char *names = format_list(&old, NAMED_MAX);
    bool one_by_one = one_is_enough(input, certain ? pod : NULL, &old);

    text_add(&answer->text,
             " The rollout %s stalled: old pod%s %s hold%s pieces, and the Deployment keeps %s until a new "
             "pod is ready. The command below lets old pods end first, %s.",
             certain ? "is" : "may be", PLURAL(old.count), names, old.count == 1 ? "s" : "",
             old.count == 1 ? "it" : "them", one_by_one ? "one at a time" : "all at once");
    answer->stalls_rollout = certain;
    answer->command = xasprintf("kubectl patch deployment %s -n %s -p '{\"spec\":{\"strategy\":%s}}'",
                                input->workload->name, json_string_at(input->pod, "metadata.namespace"),
                                one_by_one ? ONE_BY_ONE : ALL_AT_ONCE);
}
