#include "view/why_workload.h"

#include "base/format.h"
#include "base/time_text.h"
#include "core/cluster/trimmed_objects.h"

#include <sys/param.h>

json_t *trim_workload_event(json_t *event)
{
    const char *reason = json_string_at(event, "reason");

    if (!streq(reason, "FailedCreate") && !streq(reason, "GPUFault") && !streq(reason, "GPULost"))
        return NULL;
    return json_build("{s:s, s:O*, s:O*, s:{s:O*, s:O*}}", "reason", reason, "message",
                      json_at(event, "message"), "lastTimestamp", json_at(event, "lastTimestamp"),
                      "involvedObject", "kind", json_at(event, "involvedObject.kind"), "name",
                      json_at(event, "involvedObject.name"));
}

static bool is_live(const json_t *pod)
{
    return !json_true_at(pod, "ended") && !json_true_at(pod, "leaving");
}

/* The event outlasts its cause. Only Deployments and ReplicaSets have a condition that says whether that is
 * still there. */
static bool still_fails(const struct workload *workload, int64_t failed_at)
{
    const json_t *object = workload->object;
    const json_t *wanted = streq(workload->kind->name, "DaemonSet")
                               ? json_at(object, "status.desiredNumberScheduled")
                               : json_at(object, "spec.replicas");
    json_int_t live = 0;
    int64_t newest = 0;

    JSON_FOREACH(pod, workload->pods) {
        live += is_live(pod);
        newest = MAX(newest, timestamp_seconds(json_string_at(pod, "created")));
    }
    if (object && (streq(workload->kind->name, "Deployment") || streq(workload->kind->name, "ReplicaSet")))
        return streq(json_string_at(object_condition(object, "ReplicaFailure"), "status"), "True");
    if (wanted)
        return live < json_integer_value(wanted);
    return failed_at > newest && !json_true_at(object, "spec.suspend");
}

static const char *creation_failure(const struct workload *workload, json_t *events)
{
    const char *message = json_string_at(object_condition(workload->object, "ReplicaFailure"), "message");
    int64_t latest = 0;

    JSON_FOREACH(event, events) {
        int64_t time = timestamp_seconds(json_string_at(event, "lastTimestamp"));

        if (streq(json_string_at(event, "reason"), "FailedCreate") && time >= latest &&
            workload_creates_through(workload, json_at(event, "involvedObject"))) {
            message = json_string_at(event, "message");
            latest = time;
        }
    }
    return message && still_fails(workload, latest) ? message : NULL;
}

static const char *why_no_pods(const json_t *object)
{
    if (json_true_at(object, "spec.suspend"))
        return ", since it is suspended";
    if (json_at(object, "spec.replicas") && !json_integer_at(object, "spec.replicas"))
        return ", since it is scaled to 0";
    return json_true_at(object, "spec.paused") ? ", since it is paused" : "";
}

bool why_workload_lacks_pods(const struct workload *workload, json_t *events, struct why_answer *out)
{
    const char *failure = creation_failure(workload, events);

    if (!failure && json_array_size(workload->pods))
        return false;
    *out = why_answer_make(failure ? VERDICT_NOT_CREATED : VERDICT_NO_PODS);
    text_add(&out->text, "%s %s", workload->kind->name, workload->name);
    if (failure) {
        text_add(&out->text, " cannot create its pods:");
        why_quote(out, failure);
        why_add_runtime_class_mend(failure, out);
    } else if (workload->object) {
        text_add(&out->text, " has no pods%s.", why_no_pods(workload->object));
    } else {
        text_add(&out->text, " has no pods. You may not read it, so it may not exist.");
    }
    why_answer_sanitize(out);
    return true;
}

enum suspicion {
    SUSPECT_FAULT,
    SUSPECT_UNSCHEDULED,
    SUSPECT_NOT_STARTED,
    SUSPECT_NOT_READY,
    SUSPECT_READY,
    SUSPECT_OVER,
};

/* An event may be about a fault that is over, so this only sets the order in which pods are examined. */
static enum suspicion suspicion_of(const json_t *pod, const json_t *faulty)
{
    if (!is_live(pod))
        return SUSPECT_OVER;
    if (json_object_get(faulty, json_string_at(pod, "name")))
        return SUSPECT_FAULT;
    if (!json_at(pod, "node"))
        return SUSPECT_UNSCHEDULED;
    if (json_true_at(pod, "pending"))
        return SUSPECT_NOT_STARTED;
    return json_true_at(pod, "ready") ? SUSPECT_READY : SUSPECT_NOT_READY;
}

struct suspect {
    enum suspicion suspicion;
    int64_t created;
    const char *name;
};

/* Among equals, the newest comes first. */
static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;

    if (a->suspicion != b->suspicion)
        return a->suspicion < b->suspicion ? -1 : 1;
    if (a->created != b->created)
        return a->created > b->created ? -1 : 1;
    return strcmp(a->name, b->name);
}

strings why_workload_suspects(const struct workload *workload, json_t *events)
{
    json_auto_t *faulty = json_object();
    VEC(struct suspect) suspects = {0};
    strings names = {0};

    JSON_FOREACH(event, events)
        if (streq(json_string_at(event, "involvedObject.kind"), "Pod"))
            json_object_set_new(faulty, json_string_at(event, "involvedObject.name"), json_true());
    JSON_FOREACH(pod, workload->pods)
        VEC_PUSH(&suspects, {suspicion_of(pod, faulty), timestamp_seconds(json_string_at(pod, "created")),
                             json_string_at(pod, "name")});
    VEC_SORT(&suspects, compare_suspects);
    VEC_FOREACH(suspect, &suspects)
        strings_add(&names, "%s", suspect->name);
    VEC_FREE(&suspects);
    return names;
}

void why_workload_summarize(const struct workload *workload, struct why_answer *answer)
{
    CLEANUP_FREE char *of_pod = text_take(&answer->text);
    size_t live = 0, ready = 0, waiting = 0;

    JSON_FOREACH(pod, workload->pods) {
        live += is_live(pod);
        ready += is_live(pod) && json_true_at(pod, "ready");
        waiting += is_live(pod) && !json_at(pod, "node");
    }
    text_add(&answer->text, "%s %s has %zu live pod%s", workload->kind->name, workload->name, live,
             PLURAL(live));
    if (live)
        text_add(&answer->text, ": %zu ready, and %zu waiting for a node", ready, waiting);
    text_add(&answer->text, ". Its pod %s", of_pod);
    if (answer->stalls_rollout)
        answer->verdict = VERDICT_ROLLOUT_STALLED;
    why_answer_sanitize(answer);
}
