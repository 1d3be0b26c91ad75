#include "core/cluster/node_filter.h"

#include "base/quantity.h"
#include "core/api/pod.h"
#include "core/cluster/trimmed_objects.h"

#include <sys/param.h>

/* The scheduler weighs such a taint half as much again as the strongest preferred affinity. */
#define SOFT_TAINT_WEIGHT 150

json_t *trim_node_for_placement(json_t *node)
{
    json_t *trimmed = trim_node(node);

    json_object_set(trimmed, "labels", json_at(node, "metadata.labels"));
    json_object_set(trimmed, "taints", json_at(node, "spec.taints"));
    return trimmed;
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
    return false;
}

static bool tolerates_taint(const json_t *pod, const json_t *taint)
{
    return tolerates(pod, json_string_at(taint, "key"), json_string_at(taint, "value"),
                     json_string_at(taint, "effect"));
}

static bool is_soft(const json_t *taint)
{
    return streq(json_string_at(taint, "effect"), "PreferNoSchedule");
}

bool pod_tolerates_no_schedule(const json_t *pod, const char *key)
{
    return tolerates(pod, key, NULL, "NoSchedule");
}

bool pod_tolerates_node(const json_t *pod, const json_t *node)
{
    JSON_FOREACH(taint, json_at(node, "taints"))
        if (!is_soft(taint) && !tolerates_taint(pod, taint))
            return false;
    return !json_true_at(node, "cordoned") ||
           pod_tolerates_no_schedule(pod, "node.kubernetes.io/unschedulable");
}

bool pod_selects_node(const json_t *pod, const json_t *node)
{
    json_t *terms = json_at(pod, "spec.affinity.nodeAffinity." AFFINITY_REQUIRED ".nodeSelectorTerms");
    const char *key;
    json_t *value;

    json_object_foreach(json_at(pod, "spec.nodeSelector"), key, value)
        if (!json_equal(value, json_object_get(json_at(node, "labels"), key)))
            return false;
    JSON_FOREACH(term, terms)
        if (term_holds(term, node))
            return true;
    return !terms;
}

bool pod_may_use_node(const json_t *pod, const json_t *node)
{
    return !node || (pod_tolerates_node(pod, node) && pod_selects_node(pod, node));
}

int64_t pod_preference_for_node(const json_t *pod, const json_t *node)
{
    int64_t score = 0;

    JSON_FOREACH(term, json_at(pod, "spec.affinity.nodeAffinity." AFFINITY_PREFERRED))
        if (term_holds(json_at(term, "preference"), node))
            score += json_integer_at(term, "weight");
    JSON_FOREACH(taint, json_at(node, "taints"))
        if (is_soft(taint) && !tolerates_taint(pod, taint))
            score -= SOFT_TAINT_WEIGHT;
    return score;
}

double resource_amount(const json_t *quantity)
{
    const char *text = json_string_value(quantity);
    struct quantity parsed;
    ERROR(ignored);

    if (!text)
        return json_number_value(quantity);
    if (has_suffix(text, "m"))
        return strtod(text, NULL) / 1000;
    return quantity_parse(text, &parsed, &ignored) < 0 ? 0 : (double)parsed.value;
}

/* Adds `amounts`, and `beside` them, to `total`; or, with `at_least`, raises `total` to their sum. */
static void add_amounts(json_t *total, json_t *amounts, const json_t *beside, bool at_least)
{
    const char *name;
    json_t *amount;

    json_object_foreach(amounts, name, amount) {
        double more = resource_amount(amount) + resource_amount(json_object_get(beside, name));
        double before = resource_amount(json_object_get(total, name));

        json_object_set_new(total, name, json_real(at_least ? MAX(before, more) : before + more));
    }
}

/* As the scheduler counts them: an init container runs beside only the sidecars that come before it. */
json_t *pod_resources(const json_t *spec)
{
    json_t *total = json_build("{s:i}", "pods", 1);
    json_auto_t *sidecars = json_object(), *peak = json_object();

    JSON_FOREACH(container, json_at(spec, "initContainers"))
        if (streq(json_string_at(container, "restartPolicy"), "Always"))
            add_amounts(sidecars, json_at(container, "resources.requests"), NULL, false);
        else
            add_amounts(peak, json_at(container, "resources.requests"), sidecars, true);
    JSON_FOREACH(container, json_at(spec, "containers"))
        add_amounts(total, json_at(container, "resources.requests"), NULL, false);
    add_amounts(total, sidecars, NULL, false);
    add_amounts(total, peak, NULL, true);
    add_amounts(total, json_at(spec, "resources.requests"), NULL, true);
    add_amounts(total, json_at(spec, "overhead"), NULL, false);
    return total;
}

bool resources_fit(json_t *allocatable, const json_t *used, const json_t *more)
{
    const char *name;
    json_t *limit;

    json_object_foreach(allocatable, name, limit)
        if (resource_amount(json_object_get(used, name)) + resource_amount(json_object_get(more, name)) >
            resource_amount(limit) + 1e-6)
            return false;
    return true;
}

void resources_add(json_t *used, json_t *more)
{
    add_amounts(used, more, NULL, false);
}
