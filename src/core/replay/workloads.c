#include "core/replay/workloads.h"

#include "core/api/pod.h"
#include "core/cluster/trimmed_objects.h"

#include <sys/param.h>

#define REPLICAS_MAX 10000

bool object_is(const json_t *object, const char *kind)
{
    return streq(json_string_at(object, "kind"), kind);
}

static char *key_of(const char *kind, const char *namespace, const char *name)
{
    return xasprintf("%s/%s/%s", kind ? kind : "", namespace ? namespace : "", name ? name : "");
}

static const char *name_of(const json_t *object)
{
    const char *name = json_string_at(object, "metadata.name");

    return name ? name : json_string_at(object, "metadata.generateName");
}

/* Gives the new name of its controller, or NULL if it has none. A Deployment's ReplicaSet is passed over. */
static char *owner_of(const json_t *object, const char **kind)
{
    const char *hash =
        json_string_value(json_object_get(json_at(object, "metadata.labels"), "pod-template-hash"));

    JSON_FOREACH(owner, json_at(object, "metadata.ownerReferences")) {
        const char *name = json_string_at(owner, "name");

        if (!json_true_at(owner, "controller") || !name || !json_string_at(owner, "kind"))
            continue;
        *kind = json_string_at(owner, "kind");
        if (!streq(*kind, "ReplicaSet") || !hash || !has_suffix(name, hash) || streq(name, hash))
            return xstrdup(name);
        *kind = "Deployment";
        return xstrndup(name, strlen(name) - strlen(hash) - 1);
    }
    return NULL;
}

static bool has_ended(const json_t *object)
{
    if (!object_is(object, "Job"))
        return pod_has_ended(object);
    return streq(json_string_at(object_condition(object, "Complete"), "status"), "True") ||
           streq(json_string_at(object_condition(object, "Failed"), "status"), "True");
}

static void add_templates(json_t *value, const struct workload *of, workloads *out)
{
    const char *key;
    json_t *member;

    if (json_is_array(json_at(value, "spec.containers"))) {
        VEC_PUSH(out, {of->kind, of->namespace, xstrdup(of->name), of->object, value});
        return;
    }
    JSON_FOREACH(element, value)
        add_templates(element, of, out);
    json_object_foreach(value, key, member)
        add_templates(member, of, out);
}

workloads workloads_find(json_t *objects)
{
    json_auto_t *known = json_object();
    workloads list = {0};

    JSON_FOREACH(object, objects) {
        CLEANUP_FREE char *key = key_of(json_string_at(object, "kind"),
                                        json_string_at(object, "metadata.namespace"), name_of(object));

        json_object_set_new(known, key, json_true());
    }
    JSON_FOREACH(object, objects) {
        struct workload found = {json_string_at(object, "kind"), json_string_at(object, "metadata.namespace"),
                                 .object = object};
        CLEANUP_FREE char *owner = owner_of(object, &found.kind);
        CLEANUP_FREE char *name = xstrdup(owner ? owner : name_of(object));
        CLEANUP_FREE char *key = key_of(found.kind, found.namespace, name);

        /* What an operator owns has its own name, and the operator's object has no template. */
        if (owner && !object_is(object, "Pod") && !object_is(object, "ReplicaSet") &&
            !streq(found.kind, "CronJob")) {
            found.kind = json_string_at(object, "kind");
            replace_string(&name, name_of(object));
        } else if (owner && json_object_get(known, key)) {
            continue;
        }
        if (!found.kind || !name || has_ended(object))
            continue;
        json_object_set_new(known, key, json_true());
        found.name = name;
        add_templates(object, &found, &list);
    }
    return list;
}

void workloads_clear(workloads *list)
{
    VEC_FOREACH(workload, list)
        free(workload->name);
    VEC_FREE(list);
}

/* A DaemonSet's pods depend on the nodes, and a CronJob's on the time. */
static json_int_t replicas_of(const struct workload *workload)
{
    const json_t *object = workload->object;
    const json_t *wanted = json_at(object, object_is(object, "Job") ? "spec.parallelism" : "spec.replicas");

    if (object_is(object, "Pod") || object_is(object, "DaemonSet") || object_is(object, "CronJob"))
        return 0;
    return json_is_integer(wanted) ? MIN(json_integer_value(wanted), REPLICAS_MAX) : 1;
}

static void add_replicas(const struct workload *workload, json_t *pods)
{
    for (json_int_t i = 0; i < replicas_of(workload); i++)
        json_array_append_new(
            pods, json_build("{s:s, s:{s:o, s:s*, s:O*, s:O*}, s:O}", "kind", "Pod", "metadata", "name",
                             json_sprintf("%s-%" JSON_INTEGER_FORMAT, workload->name, i), "namespace",
                             workload->namespace, "labels", json_at(workload->template, "metadata.labels"),
                             "annotations", json_at(workload->template, "metadata.annotations"), "spec",
                             json_at(workload->template, "spec")));
}

json_t *workloads_pods(json_t *objects, const workloads *list, bool expand)
{
    json_auto_t *with_pods = json_object();
    json_t *pods = json_array();

    JSON_FOREACH(object, objects) {
        if (!object_is(object, "Pod"))
            continue;

        const char *kind = NULL;
        CLEANUP_FREE char *owner = owner_of(object, &kind);
        CLEANUP_FREE char *key = key_of(kind, json_string_at(object, "metadata.namespace"), owner);

        json_object_set_new(with_pods, key, json_true());
        json_array_append(pods, object);
    }
    VEC_FOREACH(workload, list) {
        CLEANUP_FREE char *key = key_of(workload->kind, workload->namespace, workload->name);

        if (expand && !json_object_get(with_pods, key))
            add_replicas(workload, pods);
    }
    return pods;
}
