#include "core/eviction/disruption_budgets.h"

#include "core/cluster/label_selector.h"
#include "core/planner/objects.h"

disruption_budgets disruption_budgets_make(json_t *objects)
{
    disruption_budgets all = {0};
    const char *key;
    json_t *object;

    json_object_foreach(objects, key, object)
        VEC_PUSH(&all, {object, json_integer_at(object, "allowed")});
    return all;
}

budget_refs budgets_of_pod(const disruption_budgets *all, const json_t *pod)
{
    const json_t *namespace = json_at(pod, "metadata.namespace");
    budget_refs found = {0};

    VEC_FOREACH(budget, all)
        if (json_equal(json_at(budget->object, "metadata.namespace"), namespace) &&
            label_selector_matches(json_at(budget->object, "selector"), pod_labels(pod)))
            VEC_PUSH(&found, budget);
    return found;
}

unsigned budgets_spend(const budget_refs *budgets)
{
    unsigned broken = 0;

    VEC_FOREACH(budget, budgets)
        broken += --(*budget)->left < 0;
    return broken;
}

void budgets_refund(const budget_refs *budgets)
{
    VEC_FOREACH(budget, budgets)
        (*budget)->left++;
}

const char *budgets_exhausted(const budget_refs *budgets)
{
    VEC_FOREACH(budget, budgets)
        if ((*budget)->left <= 0)
            return json_string_at((*budget)->object, "metadata.name");
    return NULL;
}
