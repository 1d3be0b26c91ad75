#include "view/why.h"

#include "base/format.h"
#include "core/admission/claim_template.h"
#include "core/api/plan.h"
#include "core/api/pod.h"
#include "core/budget/charge.h"
#include "core/cluster/trimmed_objects.h"
#include "core/dra/claim.h"
#include "view/budgets.h"

#include <ctype.h>

#define WHY_VERSION 1

static const char *const verdict_words[] = {
    [VERDICT_NO_REQUEST] = "no-request",
    [VERDICT_ENDED] = "ended",
    [VERDICT_GRANTED] = "granted",
    [VERDICT_NOT_PREPARED] = "not-prepared",
    [VERDICT_OVER_BUDGET] = "over-budget",
    [VERDICT_NO_CLAIM] = "no-claim",
    [VERDICT_NO_CARDS] = "no-cards",
    [VERDICT_NEVER_FITS] = "never-fits",
    [VERDICT_NODES_RULED_OUT] = "nodes-ruled-out",
    [VERDICT_CLOSED] = "closed",
    [VERDICT_FRAGMENTED] = "fragmented",
    [VERDICT_BUSY] = "busy",
    [VERDICT_OTHER] = "other",
};

json_t *pod_claim_names(const json_t *pod)
{
    const char *extended = json_string_at(pod, "status.extendedResourceClaimStatus.resourceClaimName");
    json_t *names = json_object();

    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
        json_object_set_new(names, json_string_at(reference, "name"),
                            json_build("s?", json_string_at(reference, "resourceClaimName")));
    JSON_FOREACH(status, json_at(pod, "status.resourceClaimStatuses"))
        json_object_set(names, json_string_at(status, "name"), json_at(status, "resourceClaimName"));
    json_object_set_new(names, RESOURCE_GPU, json_string(extended));
    return names;
}

/* The message of the latest event with that reason. */
static const char *event_message(const struct why_input *input, const char *reason)
{
    const char *message = NULL, *latest = "";

    JSON_FOREACH(event, input->events) {
        const char *time = json_string_at(event, "lastTimestamp");

        if (streq(json_string_at(event, "reason"), reason) && (!time || strcmp(time, latest) >= 0)) {
            message = json_string_at(event, "message");
            latest = time ? time : latest;
        }
    }
    return message;
}

void why_quote_scheduler(const struct why_input *input, struct why_answer *answer)
{
    const char *message = json_string_at(object_condition(input->pod, "PodScheduled"), "message");

    if (!message) {
        text_add(&answer->text, " The scheduler has not given its answer yet.");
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

static bool lacks_claim(const struct why_input *input)
{
    JSON_FOREACH(reference, json_at(input->pod, "spec.resourceClaims"))
        if (!json_object_get(input->claims, json_string_at(reference, "name")))
            return true;
    return false;
}

static bool lacks_approval(const struct why_input *input)
{
    const char *name;
    json_t *claim;

    json_object_foreach(input->claims, name, claim)
        if (!json_at(claim, "status.allocation") && !object_annotation(claim, KEY_APPROVAL))
            return true;
    return lacks_claim(input);
}

/* The event stays after the pod has been let in, and so does not show that by itself. */
static bool explain_budget(const struct why_input *input, struct why_answer *answer)
{
    const char *refusal = event_message(input, "OverBudget");
    CLEANUP(strings_clear) strings lines = budgets_format(input->quotas);

    if (!refusal || !*refusal || json_at(input->pod, "spec.nodeName") || (input->quotas && !lines.count) ||
        !lacks_approval(input))
        return false;
    answer->verdict = VERDICT_OVER_BUDGET;
    text_add(&answer->text, " waits for its namespace's budget. %s.", refusal);
    VEC_FOREACH(line, &lines)
        text_add(&answer->text, " In use under %s.", *line);
    return true;
}

static void explain_unrewritten(const struct why_input *input, struct why_answer *answer)
{
    const char *limit = pod_gpu_limit(input->pod), *node = json_string_at(input->pod, "spec.nodeName");

    answer->verdict = VERDICT_OTHER;
    if (limit) {
        text_add(
            &answer->text,
            " asks for %s, which the webhook did not rewrite: the name is in webhook.leave, or the pod is "
            "older than gpucarve.",
            limit);
    } else if (json_at(input->pod, "spec.resourceClaims") && !node) {
        text_add(&answer->text, " waits, and has claims that gpucarve did not write.");
    } else {
        answer->verdict = VERDICT_NO_REQUEST;
        text_add(&answer->text, " asks for no GPU.");
        return;
    }
    if (node)
        text_add(&answer->text, " It is on %s, where a device plugin serves it.", node);
    else
        why_quote_scheduler(input, answer);
}

static void explain_gate(const struct why_input *input, struct why_answer *answer)
{
    JSON_FOREACH(gate, json_at(input->pod, "spec.schedulingGates"))
        if (!streq(json_string_at(gate, "name"), PLANNER_GATE)) {
            text_add(&answer->text, "; the planner waits for the scheduling gate %s to be lifted.",
                     json_string_at(gate, "name"));
            return;
        }
    text_add(&answer->text, "; the planner has not let it go yet. If that lasts, run \"gpucarve doctor\".");
}

static void explain_missing_claim(const struct why_input *input, struct why_answer *answer)
{
    const char *refusal = event_message(input, "ClaimNotCreated");
    const char *failure = refusal ? refusal : event_message(input, "FailedResourceClaimCreation");
    const char *quota = failure ? strstr(failure, "exceeded quota") : NULL;

    answer->verdict = VERDICT_NO_CLAIM;
    if (failure)
        text_add(&answer->text, "; its claim cannot be made: %s.", quota ? quota : failure);
    else if (!pod_has_gate(input->pod, PLANNER_GATE))
        text_add(&answer->text, "; its claim has not been made yet.");
    else
        explain_gate(input, answer);
}

/* The claims keep the reason for as long as the pod lives. A pod that has none of its own has only the
 * event. */
static void add_planner_reason(const struct why_input *input, struct why_answer *answer)
{
    json_auto_t *plan = claim_plan(json_object_iter_value(json_object_iter(input->claims)));
    const char *reason = plan ? json_string_at(plan, "reason") : event_message(input, "Planned");
    const char *planned = json_string_at(plan, "node"), *node = json_string_at(input->pod, "spec.nodeName");

    if (!reason || !*reason)
        return;
    text_add(&answer->text, " The planner %c%s.", tolower((unsigned char)*reason), reason + 1);
    if (node && plan && !streq(node, planned))
        text_add(&answer->text,
                 planned ? " The scheduler then chose another node." : " The scheduler placed it later.");
}

static void explain_start(const struct why_input *input, struct why_answer *answer)
{
    const char *failure = event_message(input, "FailedPrepareDynamicResources");

    if (failure && streq(json_string_at(input->pod, "status.phase"), "Pending") &&
        !streq(json_string_at(object_condition(input->pod, "PodReadyToStartContainers"), "status"), "True")) {
        answer->verdict = VERDICT_NOT_PREPARED;
        text_add(&answer->text, " It has not started: %s", failure);
    }
}

/* The controller's options may have changed since the pod was admitted, so its own claims say what it
 * selects. */
static struct fit_pod fit_pod_of(const struct why_input *input, const struct pod_request *pod_request)
{
    struct fit_pod pod = fit_pod_make(pod_request, false);
    const char *name;
    json_t *claim;

    JSON_FOREACH(reference, json_at(input->pod, "spec.resourceClaims"))
        pod.exact_shares |= own_claim_named_by(reference) != NULL;
    json_object_foreach(input->claims, name, claim)
        if (claim_spec_is_flat(json_at(claim, "spec")))
            fit_pod_flatten(&pod, name);
    return pod;
}

static void explain(const struct why_input *input, const struct pod_request *pod_request,
                    struct why_answer *answer)
{
    CLEANUP(fit_pod_clear) struct fit_pod pod = fit_pod_of(input, pod_request);
    CLEANUP_FREE char *asked = format_requests(&pod);

    if (pod_has_ended(input->pod)) {
        answer->verdict = VERDICT_ENDED;
        text_add(&answer->text, "%s%s%s has ended, so it holds no GPU.", *asked ? " asked for " : "", asked,
                 *asked ? ", and" : "");
        return;
    }
    if (explain_budget(input, answer))
        return;
    if (json_string_at(input->pod, "spec.nodeName"))
        why_granted(input, pod_request, answer);
    if (answer->verdict == VERDICT_GRANTED) {
        add_planner_reason(input, answer);
        explain_start(input, answer);
        return;
    }
    if (!*asked) {
        explain_unrewritten(input, answer);
        add_planner_reason(input, answer);
        return;
    }
    text_add(&answer->text, " asks for %s", asked);
    if (pod_request->annotations.group)
        text_add(&answer->text, " for group \"%s\"", pod_request->annotations.group);
    if (lacks_claim(input)) {
        explain_missing_claim(input, answer);
    } else if (pod_has_gate(input->pod, PLANNER_GATE)) {
        answer->verdict = VERDICT_OTHER;
        explain_gate(input, answer);
    } else {
        why_waiting(input, &pod, answer);
        if (answer->verdict == VERDICT_OTHER)
            add_planner_reason(input, answer);
    }
}

/* The planner demands one model in the claim if some node has enough cards of one. */
static void note_model_constraints(const struct why_input *input, struct pod_request *pod_request)
{
    VEC_FOREACH(entry, &pod_request->containers)
        JSON_FOREACH(constraint,
                     json_at(json_object_get(input->claims, entry->claim), "spec.devices.constraints"))
            VEC_FOREACH(request, &entry->asked.wanted)
                if (request->count > 1 &&
                    streq(json_string_at(constraint, "matchAttribute"), ATTRIBUTE_OF_MODEL))
                    request->same |= SAME_MODEL;
}

struct why_answer why_explain(const struct why_input *input)
{
    struct why_answer answer = {.pieces = json_array(), .waits_for = json_array()};
    CLEANUP(pod_request_clear) struct pod_request pod_request = {0};
    ERROR(damaged);

    /* If the annotation is missing or damaged, treat the pod like any other that has claims. */
    if (pod_request_parse(pod_request_text(input->pod), &pod_request, &damaged) < 0)
        pod_request_clear(&pod_request);
    note_model_constraints(input, &pod_request);
    text_add(&answer.text, "%s", json_string_at(input->pod, "metadata.name"));
    explain(input, &pod_request, &answer);
    if (!json_at(input->pod, "spec.nodeName"))
        why_add_planner_news(input, &answer);

    CLEANUP_FREE char *line = one_line(answer.text.data), *clean = printable(line);

    text_clear(&answer.text);
    text_add(&answer.text, "%s", clean);
    return answer;
}

void why_answer_clear(struct why_answer *answer)
{
    text_clear(&answer->text);
    json_decref(TAKE(answer->pieces));
    json_decref(TAKE(answer->waits_for));
}

json_t *why_answer_to_json(const struct why_answer *answer, const json_t *pod)
{
    return json_build("{s:i, s:O?, s:O?, s:O?, s:s, s:s, s:O, s:O}", "version", WHY_VERSION, "namespace",
                      json_at(pod, "metadata.namespace"), "pod", json_at(pod, "metadata.name"), "node",
                      json_at(pod, "spec.nodeName"), "verdict", verdict_words[answer->verdict], "message",
                      answer->text.data, "pieces", answer->pieces, "waitsFor", answer->waits_for);
}
