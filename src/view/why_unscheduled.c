/* Explains what keeps a pod from the scheduler, whatever the cards hold: a claim that is missing, a
 * scheduling gate, or a scheduler that does not run. */
#include "view/why.h"

#include "core/admission/claim_template.h"
#include "core/admission/pod_edit.h"
#include "core/api/pod.h"
#include "core/budget/charge.h"
#include "core/cluster/trimmed_objects.h"
#include "core/reconcile/groups.h"

#define IF_THAT_LASTS " If that lasts, run \"gpucarve doctor\"."

/* Another's gate comes first, since gpucarve lifts its own last. */
static const char *first_gate(const json_t *pod)
{
    const char *ours = NULL;

    JSON_FOREACH(gate, json_at(pod, "spec.schedulingGates")) {
        const char *name = json_string_at(gate, "name");

        if (!streq(name, PLANNER_GATE) && !streq(name, BUDGET_GATE) && !streq(name, GROUP_GATE))
            return name;
        if (!ours || streq(ours, PLANNER_GATE))
            ours = name;
    }
    return ours;
}

/* The API server's note on a gated pod stays until a scheduler replaces it. */
static const char *scheduler_message(const json_t *pod)
{
    const json_t *condition = object_condition(pod, "PodScheduled");

    return streq(json_string_at(condition, "reason"), "SchedulingGated")
               ? NULL
               : json_string_at(condition, "message");
}

void why_quote_scheduler(const struct why_input *input, struct why_answer *answer)
{
    const char *message = scheduler_message(input->pod), *gate = first_gate(input->pod);

    if (gate) {
        text_add(&answer->text, " The scheduler waits for the scheduling gate %s to be lifted.", gate);
        return;
    }
    if (!message) {
        text_add(&answer->text,
                 " The scheduler has not given its answer yet. If that lasts, see that it runs.");
        return;
    }

    /* From any of these on, the message only says that preemption would not help. */
    static const char *const tails[] = {" no new claims to", " still not schedulable", " preemption:"};
    size_t length = strlen(message);

    for (size_t i = 0; i < COUNT_OF(tails); i++) {
        const char *tail = strstr(message, tails[i]);

        if (tail && (size_t)(tail - message) < length)
            length = (size_t)(tail - message);
    }
    text_add(&answer->text, " The scheduler says: %.*s", (int)length, message);
}

bool why_no_scheduler(const struct why_input *input, struct why_answer *answer)
{
    const char *scheduler = json_string_at(input->pod, "spec.schedulerName");

    if (!scheduler || streq(scheduler, "default-scheduler") || json_at(input->pod, "spec.nodeName") ||
        first_gate(input->pod) || scheduler_message(input->pod) ||
        why_event_message(input, "FailedScheduling"))
        return false;
    answer->verdict = VERDICT_NO_SCHEDULER;
    text_add(
        &answer->text,
        "; its schedulerName is \"%s\", and no scheduler of that name has answered. Start that scheduler, "
        "or remove schedulerName from the manifest and create the pod again.",
        scheduler);
    return true;
}

/* A pod that still uses the group's claim, if that is being deleted. */
static const char *member_of_old_claim(const struct why_input *input)
{
    const json_t *claim = json_object_get(input->claims, CLAIM_PREFIX "group");

    return json_at(claim, "metadata.deletionTimestamp")
               ? json_string_at(json_array_get(json_at(claim, "status.reservedFor"), 0), "name")
               : NULL;
}

void why_gated(const struct why_input *input, struct why_answer *answer)
{
    const char *gate = first_gate(input->pod), *conflict = why_event_message(input, "GroupConflict");

    if (streq(gate, GROUP_GATE) && conflict) {
        text_add(&answer->text, ";");
        why_quote(answer, conflict);
    } else if (streq(gate, GROUP_GATE) && member_of_old_claim(input)) {
        text_add(&answer->text,
                 "; its group is leaving its piece, and gets a new one once all members have ended. Pod %s "
                 "has not.",
                 member_of_old_claim(input));
    } else if (streq(gate, GROUP_GATE)) {
        text_add(&answer->text, "; its group's claim is not ready yet." IF_THAT_LASTS);
    } else if (streq(gate, BUDGET_GATE)) {
        text_add(&answer->text,
                 "; it has not been checked against its namespace's budget yet." IF_THAT_LASTS);
    } else if (!gate || streq(gate, PLANNER_GATE)) {
        text_add(&answer->text, "; the planner has not let it go yet." IF_THAT_LASTS);
    } else {
        text_add(&answer->text, "; the %s waits for the scheduling gate %s to be lifted.",
                 pod_has_gate(input->pod, PLANNER_GATE) ? "planner" : "scheduler", gate);
    }
}

/* What the pod's author has named, and so has to create. `failure` is all that a user has who may not read
 * templates. */
static bool explain_missing_object(const struct why_input *input, const json_t *reference,
                                   const char *failure, struct why_answer *answer)
{
    const char *template = json_string_at(reference, "resourceClaimTemplateName"),
               *claim = json_string_at(reference, "resourceClaimName"),
               *namespace = json_string_at(input->pod, "metadata.namespace");
    CLEANUP_FREE char *quoted = template ? xasprintf("\"%s\" not found", template) : NULL;

    if (claim_template_named_by(reference) || own_claim_named_by(reference) || !namespace)
        return false;
    if (template
            ? !json_object_get(input->missing_templates, template) && !(failure && strstr(failure, quoted))
            : !claim)
        return false;
    text_add(
        &answer->text,
        "; namespace %s has no ResourceClaim%s \"%s\". Create it there, or correct the name in the pod's "
        "resourceClaims.",
        namespace, template ? "Template" : "", template ? template : claim);
    return true;
}

bool why_missing_claim(const struct why_input *input, struct why_answer *answer)
{
    const char *refusal = why_event_message(input, "ClaimNotCreated");
    const char *failure = refusal ? refusal : why_event_message(input, "FailedResourceClaimCreation");
    const char *quota = failure ? strstr(failure, "exceeded quota") : NULL;
    bool lacks = false;

    JSON_FOREACH(reference, json_at(input->pod, "spec.resourceClaims")) {
        if (json_object_get(input->claims, json_string_at(reference, "name")))
            continue;
        lacks = true;
        answer->verdict = VERDICT_NO_CLAIM;
        if (explain_missing_object(input, reference, failure, answer))
            return true;
    }
    if (!lacks)
        return false;
    if (failure)
        text_add(&answer->text, "; its claim cannot be made: %s.%s", quota ? quota : failure,
                 quota     ? " Raise that quota, or end other pods of the namespace."
                 : refusal ? ""
                           : IF_THAT_LASTS);
    else if (first_gate(input->pod))
        why_gated(input, answer);
    else
        text_add(&answer->text, "; its claim has not been made yet." IF_THAT_LASTS);
    return true;
}
