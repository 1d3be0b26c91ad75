#include "core/cluster/placeholder_pod.h"

#define REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"

static bool asks_for_gpu(const json_t *container)
{
    const char *name;
    json_t *amount;

    json_object_foreach(json_at(container, "resources.limits"), name, amount)
        if (after_prefix(name, "nvidia.com/"))
            return true;
    return false;
}

int placeholder_check_template(json_t *template, struct error *err)
{
    static const char *const maps[] = {"metadata",
                                       "metadata.labels",
                                       "spec.affinity",
                                       "spec.affinity.nodeAffinity",
                                       ("spec.affinity.nodeAffinity." REQUIRED),
                                       "spec.affinity.podAntiAffinity"};
    bool has_claims = json_at(template, "spec.resourceClaims");
    const char *key;
    json_t *value;

    for (size_t i = 0; i < COUNT_OF(maps); i++)
        if (json_at(template, maps[i]) && !json_is_object(json_at(template, maps[i])))
            return error_set(err, "the pod's %s must be a map", maps[i]);
    if (!json_array_size(json_at(template, "spec.containers")))
        return error_set(err, "the pod has no spec.containers");
    if (!json_object_size(json_at(template, "spec.nodeSelector")))
        return error_set(err,
                         "the pod has no spec.nodeSelector\n  select the nodes of this kind, and no others");
    json_object_foreach(json_at(template, "spec.nodeSelector"), key, value)
        if (!json_is_string(value))
            return error_set(err, "the value of \"%s\" in the pod's nodeSelector needs quotes", key);
    JSON_FOREACH(container, json_at(template, "spec.containers"))
        has_claims |= asks_for_gpu(container);
    if (has_claims)
        return error_set(err,
                         "the pod asks for a GPU, so it would have a claim\n  its nodeSelector is enough");
    return 0;
}

static json_t *map_in(json_t *object, const char *key)
{
    return json_ensure(object, key, json_object());
}

static json_t *list_in(json_t *object, const char *key)
{
    return json_ensure(object, key, json_array());
}

/* By a label, since Karpenter ignores a pod that selects on the names of nodes. */
static void require_new_node(json_t *affinity)
{
    json_t *terms = list_in(map_in(map_in(affinity, "nodeAffinity"), REQUIRED), "nodeSelectorTerms");

    if (!json_array_size(terms))
        json_array_append_new(terms, json_object());
    JSON_FOREACH(term, terms)
        if (json_is_object(term))
            json_array_append_new(list_in(term, "matchExpressions"),
                                  json_build("{s:s,s:s}", "key", SETTLED_LABEL, "operator", "DoesNotExist"));
}

static void require_own_node(json_t *affinity)
{
    json_array_append_new(list_in(map_in(affinity, "podAntiAffinity"), REQUIRED),
                          json_build("{s:s,s:{s:[{s:s,s:s}]}}", "topologyKey", "kubernetes.io/hostname",
                                     "labelSelector", "matchExpressions", "key", PLACEHOLDER_LABEL,
                                     "operator", "Exists"));
}

json_t *placeholder_pod(const json_t *template, const char *kind, const char *name, json_t *owners)
{
    json_t *pod = json_deep_copy(template), *metadata = map_in(pod, "metadata"), *spec = json_at(pod, "spec");

    json_object_update_new(pod, json_build("{s:s,s:s}", "apiVersion", "v1", "kind", "Pod"));
    json_object_update_new(metadata, json_build("{s:s,s:O*}", "name", name, "ownerReferences", owners));
    json_object_del(metadata, "namespace");
    json_object_set_new(map_in(metadata, "labels"), PLACEHOLDER_LABEL, json_string(kind));
    json_object_update_missing_new(spec, json_build("{s:i,s:b}", "terminationGracePeriodSeconds", 0,
                                                    "automountServiceAccountToken", false));

    /* On a node that is starting, it stands for the pods that will go there, and keeps the node from being
     * removed as empty. */
    json_array_append_new(list_in(spec, "tolerations"),
                          json_build("{s:s,s:s}", "key", STARTUP_TAINT, "operator", "Exists"));
    require_new_node(map_in(spec, "affinity"));
    require_own_node(map_in(spec, "affinity"));
    return pod;
}
