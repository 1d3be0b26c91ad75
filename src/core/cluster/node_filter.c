#include "core/cluster/node_filter.h"

#include "core/cluster/trimmed_objects.h"

json_t *trim_node_for_placement(json_t *node)
{
    json_t *digest = trim_node(node);

    json_object_set(digest, "labels", json_at(node, "metadata.labels"));
    json_object_set(digest, "taints", json_at(node, "spec.taints"));
    return digest;
}

static bool requirement_holds(const json_t *requirement, const char *value)
{
    const char *operator= json_string_at(requirement, "operator");
    CLEANUP(strings_clear) strings values = json_to_strings(json_at(requirement, "values"));

    if (streq(operator, "In") || streq(operator, "NotIn"))
        return strings_contain(&values, value) == streq(operator, "In");
    if (streq(operator, "Exists") || streq(operator, "DoesNotExist"))
        return (value != NULL) == streq(operator, "Exists");
    if (!value || !values.count)
        return false;

    long long actual = strtoll(value, NULL, 10), bound = strtoll(values.items[0], NULL, 10);
    return streq(operator, "Gt") ? actual > bound : actual < bound;
}

static bool term_holds(const json_t *term, const json_t *node)
{
    JSON_FOREACH(requirement, json_at(term, "matchExpressions"))
        if (!requirement_holds(requirement,
                               json_string_value(json_object_get(json_at(node, "labels"),
                                                                 json_string_at(requirement, "key")))))
            return false;
    JSON_FOREACH(requirement, json_at(term, "matchFields"))
        if (!requirement_holds(requirement, json_string_at(node, "metadata.name")))
            return false;
    return json_object_size(term) > 0;
}

static bool tolerates(const json_t *pod, const char *key, const char *value, const char *effect)
{
    JSON_FOREACH(toleration, json_at(pod, "spec.tolerations")) {
        const char *its_key = json_string_at(toleration, "key"),
                   *its_effect = json_string_at(toleration, "effect");

        if ((!its_key || streq(its_key, key)) && (!its_effect || streq(its_effect, effect)) &&
            (streq(json_string_at(toleration, "operator"), "Exists") ||
             streq(json_string_at(toleration, "value"), value)))
            return true;
    }
    return streq(effect, "PreferNoSchedule");
}

bool pod_may_use_node(const json_t *pod, const json_t *node)
{
    json_t *terms = json_at(
        pod, "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms");
    const char *key;
    json_t *value;

    if (!node)
        return true;
    if (json_true_at(node, "cordoned") &&
        !tolerates(pod, "node.kubernetes.io/unschedulable", NULL, "NoSchedule"))
        return false;
    JSON_FOREACH(taint, json_at(node, "taints"))
        if (!tolerates(pod, json_string_at(taint, "key"), json_string_at(taint, "value"),
                       json_string_at(taint, "effect")))
            return false;
    json_object_foreach(json_at(pod, "spec.nodeSelector"), key, value)
        if (!json_equal(value, json_object_get(json_at(node, "labels"), key)))
            return false;
    JSON_FOREACH(term, terms)
        if (term_holds(term, node))
            return true;
    return !terms;
}
