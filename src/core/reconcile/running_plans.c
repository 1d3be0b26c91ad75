#include "core/reconcile/running_plans.h"

static void add_plans(json_t *by_node, const char *node, json_t *plans)
{
    if (plans)
        json_object_update(json_ensure(by_node, node, json_object()), plans);
}

struct running_plans running_plans_read(const struct cached_objects *objects, json_t *unsaved)
{
    struct running_plans plans = {.by_node = json_object(), .served = json_object()};
    const char *key;
    json_t *value;

    json_object_foreach(objects->of[KIND_NODE], key, value) {
        add_plans(plans.by_node, key, json_object_get(value, "evictionPlans"));
        add_plans(plans.by_node, key, json_object_get(unsaved, key));
    }
    plans.list = stored_plans_list(plans.by_node);
    plans.beneficiaries = room_beneficiaries(&plans.list, objects->of[KIND_POD]);
    json_object_foreach(plans.beneficiaries, key, value)
        json_object_set_new(plans.served, json_string_at(value, "uid"), json_true());
    return plans;
}

void running_plans_clear(struct running_plans *plans)
{
    VEC_FREE(&plans->list);
    json_decref(TAKE(plans->by_node));
    json_decref(TAKE(plans->beneficiaries));
    json_decref(TAKE(plans->served));
}

json_t *running_plans_beneficiary(const struct running_plans *plans, const struct stored_plan *stored,
                                  const json_t *room)
{
    CLEANUP_FREE char *key = room_key(stored, room);

    return json_object_get(plans->beneficiaries, key);
}

bool pod_has_devices(const struct cached_objects *objects, const json_t *pod)
{
    const char *name;
    json_t *key;

    json_object_foreach(json_at(pod, "unscheduled.claims"), name, key)
        if (json_at(json_object_get(objects->of[KIND_CLAIM], json_string_value(key)), "held"))
            return true;
    return json_at(pod, "node");
}
