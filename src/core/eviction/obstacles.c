#include "core/eviction/obstacles.h"

#include "core/api/reservation.h"
#include "core/budget/quota.h"
#include "core/cluster/node_filter.h"
#include "core/planner/objects.h"
#include "core/request/annotations.h"

/* A pod that has replaced a moved one stays for this long, so that no pod is moved back and forth. */
#define MOVED_STAYS_S 600

/* The pod's own mark, or else its namespace's; NULL if there is neither. */
static const char *mark_of(const struct eviction_view *view, const json_t *pod)
{
    const char *own = json_string_at(pod_traits(pod), "movable");

    return own ? own
               : json_string_at(json_object_get(view->namespaces, json_string_at(pod, "metadata.namespace")),
                                "movable");
}

bool is_marked_movable(const struct eviction_view *view, const json_t *pod)
{
    if (view->policy.defragment == DEFRAGMENT_OFF || !json_at(pod_traits(pod), "controller"))
        return false;

    const char *mark = mark_of(view, pod);

    return mark ? streq(mark, "true") : view->policy.defragment == DEFRAGMENT_ALL;
}

/* Under `all`, nobody has vouched for the pod. */
static char *unmarked_obstacle(const json_t *traits)
{
    const char *kind = json_string_at(traits, "controllerKind");

    if (streq(kind, "Job"))
        return xstrdup("belongs to a Job, whose retries a move would spend, and is not marked " KEY_MOVABLE);
    if (!streq(kind, "ReplicaSet") && !streq(kind, "StatefulSet") && !streq(kind, "ReplicationController"))
        return xasprintf("belongs to a %s, which might not replace it, and is not marked " KEY_MOVABLE, kind);
    return json_true_at(traits, "localStorage") ? xstrdup("has local storage, and is not marked " KEY_MOVABLE)
                                                : NULL;
}

static char *mark_obstacle(const struct eviction_view *view, const json_t *pod)
{
    const json_t *traits = pod_traits(pod);
    const char *mark = mark_of(view, pod), *forbidden_by = json_string_at(traits, "forbiddenBy");
    int64_t age_s = view->now_s - json_integer_at(pod, "createdAt");

    if (!is_marked_movable(view, pod))
        return mark ? xasprintf("is marked " KEY_MOVABLE ": \"%.20s\"", mark)
                    : xstrdup("is not marked " KEY_MOVABLE);
    if (forbidden_by && (!json_at(traits, "forbiddenFor") || age_s < json_integer_at(traits, "forbiddenFor")))
        return xasprintf("has the annotation %s", forbidden_by);
    if (json_true_at(pod, "moved") && age_s < MOVED_STAYS_S)
        return xasprintf("was moved less than %d minutes ago", MOVED_STAYS_S / 60);
    return mark ? NULL : unmarked_obstacle(traits);
}

static char *budget_obstacle(const struct eviction_view *view, const json_t *pod)
{
    budget_refs budgets = budgets_of_pod(&view->budgets, pod);
    const char *exhausted = budgets_exhausted(&budgets);
    size_t count = budgets.count;

    VEC_FREE(&budgets);
    if (count > 1)
        return xstrdup("is under several disruption budgets, so Kubernetes refuses to evict it");
    return exhausted ? xasprintf("is protected by the disruption budget %s", exhausted) : NULL;
}

/* By default, a StatefulSet makes a pod only while all those before it are ready. */
static bool has_unready_sibling(const struct eviction_view *view, const json_t *pod)
{
    JSON_FOREACH(sibling, json_object_get(view->pods_by_stateful_set, stateful_set_of(pod)))
        if (sibling != pod && (json_true_at(sibling, "unready") || json_at(sibling, "leavingBy") ||
                               pod_will_leave(view, sibling)))
            return true;
    return false;
}

/* Another scheduler's pod may belong to a gang, and a DaemonSet's would come straight back. */
static char *common_obstacle(const json_t *pod)
{
    if (json_true_at(pod_traits(pod), "otherScheduler"))
        return xstrdup("belongs to another scheduler");
    return json_true_at(pod_needs(pod), "daemon") ? xstrdup("belongs to its node") : NULL;
}

char *move_obstacle(const struct eviction_view *view, const json_t *pod, const json_t *waiting)
{
    char *obstacle;

    if (view->policy.defragment == DEFRAGMENT_OFF)
        return xstrdup("stays, since the chart's defragment is off");
    if (!json_at(pod_traits(pod), "controller"))
        return xstrdup("has no controller to replace it");
    if ((obstacle = common_obstacle(pod)))
        return obstacle;
    if (json_at(pod, "group"))
        return xstrdup("shares its piece with a group");
    if (!json_at(pod_needs(pod), "request") || json_true_at(pod, "writtenClaims"))
        return xstrdup("has claims that gpucarve did not write");
    if ((obstacle = mark_obstacle(view, pod)))
        return obstacle;
    if (waiting && pod_priority(pod) > pod_priority(waiting))
        return xstrdup("has a higher priority");
    if (has_unready_sibling(view, pod))
        return xstrdup("belongs to a StatefulSet that has another pod which is not ready");
    if (budget_is_exhausted(view->quotas, pod))
        return xstrdup("is in a namespace whose GPU budget might have no room for its replacement");
    return budget_obstacle(view, pod);
}

char *preemption_obstacle(const struct eviction_view *view, const json_t *pod, const json_t *waiting)
{
    if (pod_priority(pod) >= pod_priority(waiting))
        return xstrdup("has no lower priority");
    if (!view->policy.preemption)
        return xstrdup("has a lower priority, but the chart's preemption is off");
    if (json_true_at(waiting, "unscheduled.neverPreempts"))
        return xstrdup("has a lower priority, but this pod has preemptionPolicy: Never");
    return common_obstacle(pod);
}

bool replacement_ignores_taint(const json_t *pod)
{
    const json_t *traits = pod_traits(pod);

    return json_at(traits, "controller") &&
           pod_tolerates_no_schedule(json_at(traits, "rules"), RESERVED_TAINT);
}
