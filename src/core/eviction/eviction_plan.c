#include "core/eviction/eviction_plan.h"

#include "core/api/reservation.h"
#include "core/eviction/objects.h"

static bool is_reference(const json_t *reference)
{
    const char *key = json_string_at(reference, "pod");

    return key && strchr(key, '/') && json_string_at(reference, "uid");
}

static bool is_room(const json_t *room)
{
    bool valid = json_string_at(room, "node") && json_array_size(json_at(room, "devices")) &&
                 (is_reference(room) || (json_string_at(room, "replaces") && !json_at(room, "uid")));

    JSON_FOREACH(device, json_at(room, "devices"))
        valid &= json_string_at(device, "name") && json_string_at(device, "claim");
    return valid;
}

static bool is_plan(const json_t *plan)
{
    bool valid = json_is_array(json_at(plan, "evict")) && json_is_array(json_at(plan, "rooms"));

    JSON_FOREACH(reference, json_at(plan, "evict"))
        valid &= is_reference(reference);
    JSON_FOREACH(room, json_at(plan, "rooms"))
        valid &= is_room(room);
    return valid;
}

json_t *eviction_plans_of_node(const json_t *node)
{
    json_auto_t *plans = json_object();
    const char *key;
    json_t *text;

    json_object_foreach(json_at(node, "metadata.annotations"), key, text) {
        const char *id = after_prefix(key, EVICTION_PLAN_PREFIX);
        json_auto_t *plan = id ? annotation_object(json_string_value(text)) : NULL;

        if (id)
            json_object_set(plans, id, is_plan(plan) ? plan : json_null());
    }
    return json_object_size(plans) ? TAKE(plans) : NULL;
}

char *eviction_plan_key(const char *id)
{
    return xasprintf(EVICTION_PLAN_PREFIX "%s", id);
}

json_t *eviction_plan_make(int64_t now_ms, bool moves, json_t *evict, json_t *rooms)
{
    return json_build("{s:I,s:b,s:o,s:o}", "since", (json_int_t)now_ms, "moves", moves, "evict", evict,
                      "rooms", rooms);
}

json_t *pod_reference(const json_t *pod)
{
    return json_build("{s:o,s:O}", "pod",
                      json_sprintf("%s/%s", json_string_at(pod, "metadata.namespace"),
                                   json_string_at(pod, "metadata.name")),
                      "uid", json_at(pod, "uid"));
}

json_t *pod_referred_to(const json_t *pods, const json_t *reference)
{
    json_t *pod = json_object_get(pods, json_string_at(reference, "pod"));

    return json_equal(json_at(pod, "uid"), json_at(reference, "uid")) ? pod : NULL;
}

static int compare_ages(const void *left, const void *right)
{
    const struct stored_plan *a = left, *b = right;
    int order = COMPARE(json_integer_at(a->plan, "since"), json_integer_at(b->plan, "since"));

    return order ? order : strcmp(a->id, b->id);
}

stored_plans stored_plans_list(json_t *by_node)
{
    stored_plans all = {0};
    const char *node, *id;
    json_t *plans, *plan;

    json_object_foreach(by_node, node, plans)
        json_object_foreach(plans, id, plan)
            if (json_is_object(plan))
                VEC_PUSH(&all, {node, id, plan});
    VEC_SORT(&all, compare_ages);
    return all;
}

char *room_key(const struct stored_plan *stored, const json_t *room)
{
    return xasprintf("%s %s %s", stored->node, stored->id,
                     json_string_at(room, json_string_at(room, "replaces") ? "replaces" : "uid"));
}

json_t *room_moved_pod(const json_t *plan, const json_t *room, const json_t *pods)
{
    JSON_FOREACH(reference, json_at(plan, "evict"))
        if (json_equal(json_at(reference, "uid"), json_at(room, "replaces")))
            return pod_referred_to(pods, reference);
    return NULL;
}

/* `served` is a set of UIDs. */
static json_t *find_replacement(const json_t *plan, const json_t *room, json_t *pods, const json_t *served)
{
    const json_t *moved = room_moved_pod(plan, room, pods);
    const char *key;
    json_t *pod;

    if (moved && !json_at(moved, "leavingBy"))
        return NULL;
    json_object_foreach(pods, key, pod)
        if (json_object_get(pod, "unscheduled") && !json_at(pod, "unscheduled.nominated") &&
            !json_object_get(served, json_string_at(pod, "uid")) &&
            json_equal(json_at(pod_traits(pod), "controller"), json_at(room, "controller")) &&
            json_equal(json_array_get(json_at(pod, "needs"), 0), json_at(room, "needs")))
            return pod;
    return NULL;
}

json_t *room_beneficiaries(const stored_plans *plans, json_t *pods)
{
    json_t *found = json_object();
    json_auto_t *served = json_object();

    VEC_FOREACH(stored, plans)
        JSON_FOREACH(room, json_at(stored->plan, "rooms"))
            json_object_set_new(served, json_string_at(room, "uid"), json_true());
    VEC_FOREACH(stored, plans)
        JSON_FOREACH(room, json_at(stored->plan, "rooms")) {
            CLEANUP_FREE char *key = room_key(stored, room);
            json_t *pod = json_at(room, "uid") ? pod_referred_to(pods, room)
                                               : find_replacement(stored->plan, room, pods, served);

            json_object_set(found, key, pod);
            json_object_set_new(served, json_string_at(pod, "uid"), json_true());
        }
    return found;
}
