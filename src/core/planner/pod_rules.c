#include "core/planner/pod_rules.h"

#include "core/api/pod.h"
#include "core/cluster/label_selector.h"
#include "core/cluster/node_filter.h"

#include <sys/param.h>

/* A spread that is only preferred counts like the strongest preferred anti-affinity. */
#define SOFT_SPREAD_WEIGHT 100

static const char *domain_of(const struct pod_rule *rule, const struct model_node *node)
{
    return json_string_value(json_object_get(json_at(node->object, "labels"), rule->topology_key));
}

static bool is_in_namespaces(const json_t *term, const json_t *pod, const json_t *other)
{
    const json_t *namespace = json_at(other, "metadata.namespace");

    JSON_FOREACH(listed, json_at(term, "namespaces"))
        if (json_equal(listed, namespace))
            return true;
    return json_at(term, "namespaceSelector") || (!json_array_size(json_at(term, "namespaces")) &&
                                                  json_equal(namespace, json_at(pod, "metadata.namespace")));
}

static bool term_matches(const json_t *term, const json_t *pod, const json_t *other)
{
    const json_t *selector = json_at(term, "labelSelector");

    JSON_FOREACH(key, json_at(term, "matchLabelKeys")) {
        const json_t *own = json_object_get(pod_labels(pod), json_string_value(key));

        if (own && !json_equal(own, json_object_get(pod_labels(other), json_string_value(key))))
            return false;
    }
    return selector && is_in_namespaces(term, pod, other) &&
           label_selector_matches(selector, pod_labels(other));
}

static bool counts_for_spread(const json_t *constraint, const json_t *pod, const struct model_node *node)
{
    return (streq(json_string_at(constraint, "nodeAffinityPolicy"), "Ignore") ||
            pod_selects_node(pod, node->object)) &&
           (!streq(json_string_at(constraint, "nodeTaintsPolicy"), "Honor") ||
            pod_tolerates_node(pod, node->object));
}

static struct pod_rule *add_rule(struct pod_rules *rules, const struct cluster_model *model,
                                 const json_t *pod, const json_t *term, enum pod_rule_kind kind,
                                 int64_t weight)
{
    struct pod_rule *rule = VEC_PUSH(&rules->list, {.kind = kind,
                                                    .weight = weight,
                                                    .topology_key = json_string_at(term, "topologyKey"),
                                                    .counts = json_object(),
                                                    .matches_self = term_matches(term, pod, pod)});

    rules->unknown |= json_object_size(json_at(term, "namespaceSelector")) > 0;
    VEC_FOREACH(resident, &model->residents) {
        const char *domain = term_matches(term, pod, resident->pod) ? domain_of(rule, resident->node) : NULL;
        bool counts = domain && (kind == RULE_SPREAD ? resident->state == POD_STAYS &&
                                                           counts_for_spread(term, pod, resident->node)
                                                     : resident->state != POD_IS_GONE);

        if (counts)
            json_object_set_new(rule->counts, domain,
                                json_integer(json_integer_value(json_object_get(rule->counts, domain)) + 1));
    }
    return rule;
}

static void add_spread(struct pod_rules *rules, const struct cluster_model *model, const json_t *pod,
                       const json_t *constraint)
{
    bool soft = streq(json_string_at(constraint, "whenUnsatisfiable"), "ScheduleAnyway");
    struct pod_rule *rule =
        add_rule(rules, model, pod, constraint, RULE_SPREAD, soft ? SOFT_SPREAD_WEIGHT : 0);
    json_auto_t *domains = json_object();
    int64_t least = INT32_MAX;

    VEC_FOREACH(node, &model->nodes) {
        const char *domain = domain_of(rule, node);

        if (!domain || !counts_for_spread(constraint, pod, node))
            continue;
        json_object_set_new(domains, domain, json_true());
        least = MIN(least, json_integer_value(json_object_get(rule->counts, domain)));
    }
    if ((json_int_t)json_object_size(domains) < json_integer_at(constraint, "minDomains"))
        least = 0;
    rule->most = least + json_integer_at(constraint, "maxSkew");
}

static void add_affinity(struct pod_rules *rules, const struct cluster_model *model, const json_t *pod,
                         const json_t *affinity, enum pod_rule_kind kind)
{
    JSON_FOREACH(term, json_at(affinity, AFFINITY_REQUIRED))
        add_rule(rules, model, pod, term, kind, 0);
    JSON_FOREACH(term, json_at(affinity, AFFINITY_PREFERRED))
        add_rule(rules, model, pod, json_at(term, "podAffinityTerm"), kind, json_integer_at(term, "weight"));
}

/* A pod that runs keeps out those that its own required anti-affinity selects. */
static void add_exclusions(struct pod_rules *rules, const struct resident *resident, const json_t *pod)
{
    JSON_FOREACH(term, json_object_get(pod_needs(resident->pod), "excludes")) {
        struct pod_rule rule = {.kind = RULE_ANTI_AFFINITY,
                                .topology_key = json_string_at(term, "topologyKey")};
        const char *domain = domain_of(&rule, resident->node);
        struct pod_rule *shared = NULL;

        if (!domain || !term_matches(term, resident->pod, pod))
            continue;
        VEC_FOREACH(earlier, &rules->list)
            if (earlier->kind == rule.kind && !earlier->weight &&
                streq(earlier->topology_key, rule.topology_key))
                shared = earlier;
        if (!shared) {
            rule.counts = json_object();
            shared = VEC_PUSH(&rules->list, rule);
        }
        json_object_set_new(shared->counts, domain, json_integer(1));
    }
}

bool pod_needs_neighbour(const json_t *pod, const json_t *other)
{
    JSON_FOREACH(term, json_at(pod, "spec.affinity.podAffinity." AFFINITY_REQUIRED))
        if (term_matches(term, pod, other))
            return true;
    return false;
}

struct pod_rules pod_rules_make(const struct cluster_model *model, const json_t *pod)
{
    struct pod_rules rules = {0};

    add_affinity(&rules, model, pod, json_at(pod, "spec.affinity.podAffinity"), RULE_AFFINITY);
    add_affinity(&rules, model, pod, json_at(pod, "spec.affinity.podAntiAffinity"), RULE_ANTI_AFFINITY);
    JSON_FOREACH(constraint, json_at(pod, "spec.topologySpreadConstraints"))
        add_spread(&rules, model, pod, constraint);
    for (size_t i = 0; model->has_exclusions && i < model->residents.count; i++)
        if (model->residents.items[i].state != POD_IS_GONE)
            add_exclusions(&rules, &model->residents.items[i], pod);
    return rules;
}

void pod_rules_clear(struct pod_rules *rules)
{
    VEC_FOREACH(rule, &rules->list)
        json_decref(rule->counts);
    VEC_FREE(&rules->list);
}

static bool is_met(const struct pod_rule *rule, const char *domain, int64_t count)
{
    switch (rule->kind) {
    case RULE_AFFINITY: /* The first of a set of pods that want each other may go anywhere. */
        return domain && (count || (rule->matches_self && !json_object_size(rule->counts)));
    case RULE_ANTI_AFFINITY:
        return !count;
    case RULE_SPREAD:
        break;
    }
    return domain && count + rule->matches_self <= rule->most;
}

bool pod_rules_allow(const struct pod_rules *rules, const struct model_node *node, int64_t *preference)
{
    VEC_FOREACH(rule, &rules->list) {
        const char *domain = domain_of(rule, node);
        int64_t count = json_integer_value(json_object_get(rule->counts, domain));

        if (!rule->weight && !is_met(rule, domain, count))
            return false;
        *preference += (rule->kind == RULE_AFFINITY ? count : -count) * rule->weight;
    }
    return true;
}
