/* A pod's rules about where other pods are: pod affinity, anti-affinity and topology spread.
 *
 * The scheduler checks every required rule again, so a mistake here only costs packing. But it skips all
 * preferences for a nominated node, so the planner has to weigh those. */
#pragma once

#include "core/planner/cluster_model.h"

enum pod_rule_kind {
    RULE_AFFINITY,
    RULE_ANTI_AFFINITY,
    RULE_SPREAD,
};

struct pod_rule {
    enum pod_rule_kind kind;
    int64_t weight; /* 0 if it is required */
    const char *topology_key;
    json_t *counts; /* of the matching pods, by the value of that label on their nodes */
    bool matches_self;
    int64_t most; /* for spread: the highest count that a domain may reach */
};

struct pod_rules {
    VEC(struct pod_rule) list;
    bool unknown; /* a rule selects namespaces by labels, which the planner does not watch */
};

struct pod_rules pod_rules_make(const struct cluster_model *model, const json_t *pod);
void pod_rules_clear(struct pod_rules *rules);

/* Whether `other` is among the pods that the required affinity of `pod` asks for. */
bool pod_needs_neighbour(const json_t *pod, const json_t *other);

/* Whether the required rules allow the node. If so, it adds the weights of the preferred ones. */
bool pod_rules_allow(const struct pod_rules *rules, const struct model_node *node, int64_t *preference);
