#include "view/why_owner.h"

#include "core/api/pod.h"
#include "core/cluster/trimmed_objects.h"

#include <strings.h>

static const struct workload_kind kinds[] = {
    {"Deployment", "apps", "deployments", "deploy", "ReplicaSet"},
    {"ReplicaSet", "apps", "replicasets", "rs", NULL},
    {"StatefulSet", "apps", "statefulsets", "sts", NULL},
    {"DaemonSet", "apps", "daemonsets", "ds", NULL},
    {"Job", "batch", "jobs", NULL, NULL},
    {"CronJob", "batch", "cronjobs", "cj", "Job"},
};

void workload_clear(struct workload *workload)
{
    free(TAKE(workload->name));
    json_decref(TAKE(workload->object));
    json_decref(TAKE(workload->pods));
}

const struct workload_kind *workload_kind_named(const char *word)
{
    const char *dot = strchrnul(word, '.');
    CLEANUP_FREE char *name = xstrndup(word, (size_t)(dot - word));

    for (const struct workload_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        if ((!*dot || streq(dot + 1, kind->group)) &&
            (strcasecmp(name, kind->name) == 0 || streq(name, kind->plural) || streq(name, kind->short_name)))
            return kind;
    return NULL;
}

static const json_t *controller_of(const json_t *pod)
{
    JSON_FOREACH(owner, json_at(pod, "metadata.ownerReferences"))
        if (json_true_at(owner, "controller"))
            return owner;
    return NULL;
}

static const char *revision_of(const json_t *pod)
{
    return json_string_at(pod, "metadata.labels.pod-template-hash");
}

bool deployment_of_pod(const json_t *pod, struct workload *out)
{
    const json_t *owner = controller_of(pod);
    const char *name = json_string_at(owner, "name"), *dash = name ? strrchr(name, '-') : NULL;

    if (!dash || !streq(json_string_at(owner, "kind"), "ReplicaSet") || !streq(dash + 1, revision_of(pod)))
        return false;
    out->kind = workload_kind_named("Deployment");
    out->name = xstrndup(name, (size_t)(dash - name));
    return true;
}

json_t *trim_owned_pod(json_t *pod)
{
    const json_t *owner = controller_of(pod);

    if (!owner || !json_string_at(pod, "metadata.name"))
        return NULL;
    return json_build("{s:O, s:O*, s:{s:O*, s:O*}, s:s*, s:O*, s:b, s:b, s:b, s:b, s:b}", "name",
                      json_at(pod, "metadata.name"), "created", json_at(pod, "metadata.creationTimestamp"),
                      "owner", "kind", json_at(owner, "kind"), "name", json_at(owner, "name"), "revision",
                      revision_of(pod), "node", json_at(pod, "spec.nodeName"), "claims",
                      json_array_size(json_at(pod, "spec.resourceClaims")) > 0, "pending",
                      streq(json_string_at(pod, "status.phase"), "Pending"), "ready",
                      streq(json_string_at(object_condition(pod, "Ready"), "status"), "True"), "leaving",
                      json_string_at(pod, "metadata.deletionTimestamp") != NULL, "ended", pod_has_ended(pod));
}

/* A Deployment or a CronJob names what it creates by its own name, a dash, and a hash or a time. */
bool workload_creates_through(const struct workload *workload, const json_t *reference)
{
    const char *kind = json_string_at(reference, "kind"), *via = workload->kind->via;
    const char *rest = after_prefix(json_string_at(reference, "name"), workload->name);

    if (!rest || !streq(kind, via ? via : workload->kind->name))
        return false;
    if (!via)
        return !*rest;
    return *rest == '-' && !strchr(rest + 1, '-') &&
           (!streq(via, "Job") || strspn(rest + 1, "0123456789") == strlen(rest + 1));
}

void workload_select_pods(struct workload *workload, json_t *pods)
{
    workload->pods = json_array();
    JSON_FOREACH(pod, pods)
        if (workload_creates_through(workload, json_at(pod, "owner")) &&
            (json_at(pod, "revision") || !streq(workload->kind->via, "ReplicaSet")))
            json_array_append(workload->pods, pod);
}
