/* Explains what is wrong with a pod that has its pieces: a card has a fault, or the pod does not start. */
#include "view/why.h"

#include "core/cluster/trimmed_objects.h"
#include "view/fault_mend.h"

#define DOCTOR " \"gpucarve doctor\" says more."

static bool is_own(const struct why_input *input, const struct fit_holder *holder)
{
    const char *name;
    json_t *claim;

    json_object_foreach(input->claims, name, claim)
        if (streq(holder->claim, json_string_at(claim, "metadata.name")))
            return streq(holder->namespace, json_string_at(input->pod, "metadata.namespace"));
    return false;
}

/* A fault may be confined to a slice, so it is the pod's own offer that counts, and not its card. */
static const char *fault_of_own_piece(const struct why_input *input, const struct fit_card *card)
{
    VEC_FOREACH(hold, &card->holds)
        if (after_prefix(hold->offer->closed, "unhealthy: ") && is_own(input, hold->holder))
            return after_prefix(hold->offer->closed, "unhealthy: ");
    return NULL;
}

static void add_fault(const struct why_input *input, const char *node, const struct fit_card *card,
                      struct why_answer *answer)
{
    const char *fault = fault_of_own_piece(input, card), *lost = why_event_message(input, "GPULost");
    const char *xid = why_event_message(input, "GPUFault"), *outcome = lost ? strstr(lost, "). ") : NULL;
    CLEANUP_FREE char *mend = fault_mend(node, card, fault);

    text_add(&answer->text, " But %s of %s is unhealthy (%s).", card->name, node, fault);
    if (xid)
        why_quote(answer, xid);
    why_quote(answer, outcome ? outcome + strlen("). ") : "A new pod would get another piece");
    text_add(&answer->text, " For the card, an admin should %s.", mend);
}

static bool explain_fault(const struct why_input *input, struct why_answer *answer)
{
    const json_t *event = latest_event(input->events, (const char *const[]){"GPULost", "GPUFault", NULL});

    VEC_FOREACH(node, &input->snapshot->nodes)
        VEC_FOREACH(card, &node->gpus.cards)
            if (fault_of_own_piece(input, card)) {
                add_fault(input, node->name, card, answer);
                return true;
            }
    if (!event || json_array_size(answer->pieces))
        return false;
    text_add(&answer->text, " But a fault was reported:");
    why_quote(answer, json_string_at(event, "message"));
    text_add(&answer->text, " An admin can see whether it lasts with \"gpucarve doctor\".");
    return true;
}

void why_add_runtime_class_mend(const char *failure, struct why_answer *answer)
{
    if (strcasestr(failure, "RuntimeClass") || strstr(failure, "no runtime for") ||
        strstr(failure, "runtime handler"))
        text_add(&answer->text, " Remove runtimeClassName from the manifest: gpucarve needs no RuntimeClass, "
                                "since it gives pods their devices by CDI.");
}

/* Before the sandbox is there, the kubelet says what is wrong only in events. */
static bool explain_sandbox(const struct why_input *input, struct why_answer *answer)
{
    static const char *const steps[] = {"FailedMount", "FailedPrepareDynamicResources",
                                        "FailedCreatePodSandBox", NULL};
    const json_t *event = latest_event(input->events, steps);
    const char *failure = json_string_at(event, "message");

    if (!failure || !streq(json_string_at(input->pod, "status.phase"), "Pending") ||
        streq(json_string_at(object_condition(input->pod, "PodReadyToStartContainers"), "status"), "True"))
        return false;
    text_add(&answer->text, " It has not started:");
    if (streq(json_string_at(event, "reason"), "FailedPrepareDynamicResources")) {
        answer->verdict = VERDICT_NOT_PREPARED;
        text_add(&answer->text, " %s", failure);
        if (strstr(failure, "not registered") || strstr(failure, "connection error"))
            text_add(&answer->text, ". gpucarve's node daemon is not running there;" DOCTOR);
        return true;
    }
    answer->verdict = VERDICT_NOT_STARTED;
    why_quote(answer, failure);
    why_add_runtime_class_mend(failure, answer);
    return true;
}

static bool explain_container(const json_t *status, struct why_answer *answer)
{
    const char *reason = json_string_at(status, "state.waiting.reason"),
               *message = json_string_at(status, "state.waiting.message"),
               *name = json_string_at(status, "name");
    int last_exit =
        (int)json_integer_at(status, reason ? "lastState.terminated.exitCode" : "state.terminated.exitCode");
    /* The kubelet shows CrashLoopBackOff only some seconds after each exit. */
    bool crashes =
        reason ? streq(reason, "CrashLoopBackOff") : last_exit && json_integer_at(status, "restartCount");

    if (!name ||
        (!crashes && (!reason || streq(reason, "ContainerCreating") || streq(reason, "PodInitializing"))))
        return false;
    answer->verdict = VERDICT_NOT_STARTED;
    if (crashes) {
        text_add(&answer->text,
                 " Its container \"%s\" keeps exiting, last with %d; see \"kubectl logs --previous\".", name,
                 last_exit);
        return true;
    }
    text_add(&answer->text, " Its container \"%s\" does not start (%s).", name, reason);
    if (message)
        why_quote(answer, message);
    if (message && strstr(message, "CDI"))
        text_add(&answer->text, " On its node," DOCTOR);
    return true;
}

static void explain_containers(const struct why_input *input, struct why_answer *answer)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        JSON_FOREACH(status, json_at(input->pod, lists[i]))
            if (explain_container(status, answer))
                return;
}

static void add_node_trouble(const struct why_input *input, struct why_answer *answer)
{
    const char *name = json_string_at(input->pod, "spec.nodeName");

    JSON_FOREACH(node, input->snapshot->objects.nodes) {
        if (!streq(json_string_at(node, "metadata.name"), name))
            continue;
        if (!json_true_at(node, "ready"))
            text_add(&answer->text, " Its node is not ready, so the pod may not be running.");
        else if (!input->forbidden && !input->snapshot->nodes.count)
            text_add(&answer->text, " Its node offers no cards now, as when the node daemon is down;" DOCTOR);
    }
}

void why_add_start(const struct why_input *input, struct why_answer *answer)
{
    if (json_string_at(input->pod, "metadata.deletionTimestamp")) {
        text_add(&answer->text, " It is being deleted.");
        why_add_end(input, answer);
    } else if (!explain_sandbox(input, answer)) {
        explain_containers(input, answer);
        why_add_warnings(input, answer);
    }
}

void why_bound(const struct why_input *input, struct why_answer *answer)
{
    if (explain_fault(input, answer)) {
        answer->verdict = VERDICT_CARD_FAULT;
        return;
    }
    why_add_planner_reason(input, answer);
    why_add_start(input, answer);
    if (answer->verdict != VERDICT_NOT_PREPARED)
        add_node_trouble(input, answer);
}
