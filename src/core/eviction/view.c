#include "core/eviction/view.h"

static void add_to_list(json_t *lists, const char *key, json_t *object)
{
    json_t *list = json_object_get(lists, key);

    json_array_append(list ? list : json_ensure(lists, key, json_array()), object);
}

void eviction_view_index(struct eviction_view *view, json_t *budget_objects, const stored_plans *plans)
{
    const char *key;
    json_t *object;

    view->budgets = disruption_budgets_make(budget_objects);
    view->pods_by_uid = json_object();
    view->pods_by_node = json_object();
    view->claims_by_node = json_object();
    view->pods_by_stateful_set = json_object();
    view->lacking_host_room = json_array();
    view->doomed = json_object();
    json_object_foreach(view->pods, key, object) {
        const char *node = json_string_value(json_object_get(object, "node"));

        if (json_object_set(view->pods_by_uid, json_string_at(object, "uid"), object) == 0 && node)
            add_to_list(view->pods_by_node, node, object);
        if (stateful_set_of(object))
            add_to_list(view->pods_by_stateful_set, stateful_set_of(object), object);
        if (json_object_get(object, "lacksHostRoom"))
            json_array_append(view->lacking_host_room, object);
    }
    json_object_foreach(view->claims, key, object) {
        const char *last = NULL;

        JSON_FOREACH(device, json_object_get(object, "held")) {
            const char *pool = json_string_value(json_array_get(device, 0));

            if (!streq(pool, last))
                add_to_list(view->claims_by_node, last = pool, object);
        }
    }
    VEC_FOREACH(stored, plans)
        eviction_view_add_plan(view, stored->plan);
}

void eviction_view_clear(struct eviction_view *view)
{
    VEC_FREE(&view->budgets);
    json_decref(TAKE(view->pods_by_uid));
    json_decref(TAKE(view->pods_by_node));
    json_decref(TAKE(view->claims_by_node));
    json_decref(TAKE(view->pods_by_stateful_set));
    json_decref(TAKE(view->lacking_host_room));
    json_decref(TAKE(view->doomed));
}

void eviction_view_add_plan(struct eviction_view *view, const json_t *plan)
{
    JSON_FOREACH(reference, json_at(plan, "evict"))
        json_object_set_new(view->doomed, json_string_at(reference, "uid"), json_true());
}

int64_t pod_priority(const json_t *pod)
{
    return json_integer_value(json_object_get(pod_traits(pod), "priority"));
}

int waiting_order(const json_t *a, const json_t *b)
{
    int order = COMPARE(pod_priority(b), pod_priority(a));

    order = order ? order : COMPARE(json_integer_at(a, "createdAt"), json_integer_at(b, "createdAt"));
    return order ? order : strverscmp(json_string_at(a, "metadata.name"), json_string_at(b, "metadata.name"));
}

bool pod_is_overdue(const struct eviction_view *view, const json_t *pod)
{
    const json_t *leaving_by = json_object_get(pod, "leavingBy");

    return leaving_by && view->now_s > json_integer_value(leaving_by) + view->policy.timeout_ms / 1000;
}

bool pod_will_leave(const struct eviction_view *view, const json_t *pod)
{
    if (json_object_get(pod, "leavingBy"))
        return !pod_is_overdue(view, pod);
    return json_object_get(view->doomed, json_string_at(pod, "uid"));
}

bool claim_will_be_freed(const struct eviction_view *view, const json_t *claim)
{
    JSON_FOREACH(uid, json_object_get(claim, "uids")) {
        const json_t *pod = json_object_get(view->pods_by_uid, json_string_value(uid));

        if (pod && !pod_will_leave(view, pod))
            return false;
    }
    return !json_true_at(claim, "pinned");
}

void release_leaving(const struct eviction_view *view, struct model_node *node)
{
    JSON_FOREACH(pod, json_object_get(view->pods_by_node, node->name))
        if (pod_will_leave(view, pod))
            model_node_count_pod(node, pod, -1);
    JSON_FOREACH(claim, json_object_get(view->claims_by_node, node->name))
        JSON_FOREACH(device, claim_will_be_freed(view, claim) ? json_at(claim, "held") : NULL)
            if (streq(json_string_value(json_array_get(device, 0)), node->name))
                model_node_release(node, json_string_value(json_array_get(device, 1)));
}

void spend_budgets_of_doomed(const struct eviction_view *view)
{
    const char *uid;
    json_t *value;

    json_object_foreach(view->doomed, uid, value) {
        const json_t *pod = json_object_get(view->pods_by_uid, uid);
        budget_refs budgets =
            pod && !json_at(pod, "leavingBy") ? budgets_of_pod(&view->budgets, pod) : (budget_refs){0};

        budgets_spend(&budgets);
        VEC_FREE(&budgets);
    }
}
