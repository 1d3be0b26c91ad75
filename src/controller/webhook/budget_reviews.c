#include "controller/webhook/budget_reviews.h"

#include "core/admission/claim_template.h"
#include "core/api/pod.h"
#include "core/budget/charge.h"

/* The planner holds a pod that has claims of its own. Another scheduler's pod is held only by its allocation.
 */
static bool needs_gate(const json_t *pod)
{
    const char *scheduler = json_string_at(pod, "spec.schedulerName");

    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
        if (own_claim_named_by(reference))
            return false;
    return !json_string_length(json_at(pod, "spec.nodeName")) &&
           (!scheduler || streq(scheduler, "default-scheduler"));
}

json_t *budget_review_pod(const struct review *review)
{
    json_auto_t *pod = json_deep_copy(review->object);

    if (json_is_object(json_at(pod, "spec")) && needs_gate(pod))
        pod_set_gate(pod, BUDGET_GATE, true);
    return review_allow(review, pod, &(strings){0});
}

json_t *budget_review_allocation(struct cluster_cache *cache, const struct review *review)
{
    json_t *quotas = cluster_cache_objects(cache)->of[KIND_QUOTA];
    CLEANUP(caps_clear) caps list = caps_read(quotas, review->namespace);
    ERROR(err);

    if (!cluster_cache_is_listed(cache, KIND_BIT(KIND_QUOTA) | KIND_BIT(KIND_RESOURCE_SLICE)))
        return review_refuse(review->uid, "gpucarve has not read the budgets yet");
    if (approval_check(&list, cluster_cache_current_snapshot(cache), review->object, review->old_object,
                       &err) < 0)
        return review_refuse(review->uid, err.message);
    return review_allow(review, review->object, &(strings){0});
}

json_t *budget_namespaces(const struct cached_objects *objects)
{
    CLEANUP(strings_clear) strings names = {0};
    const char *key;
    json_t *quota;

    json_object_foreach(objects->of[KIND_QUOTA], key, quota)
        strings_add_once(&names, json_string_at(quota, "metadata.namespace"));
    strings_sort(&names);
    return json_from_strings(&names);
}
