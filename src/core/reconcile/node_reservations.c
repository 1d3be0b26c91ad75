#include "core/reconcile/node_reservations.h"

#include "core/api/reservation.h"

#include <sys/param.h>

/* By node: {"devices", "taint"}. */
static json_t *wanted_reservations(const struct running_plans *plans)
{
    json_t *wanted = json_object();

    VEC_FOREACH(stored, &plans->list)
        JSON_FOREACH(room, json_at(stored->plan, "rooms")) {
            json_t *of_node =
                json_ensure(wanted, json_string_at(room, "node"), json_build("{s:[]}", "devices"));

            JSON_FOREACH(device, json_at(room, "devices"))
                json_array_append(json_at(of_node, "devices"), json_at(device, "name"));
            if (json_true_at(room, "taint"))
                json_object_set_new(of_node, "taint", json_true());
        }
    return wanted;
}

/* JSON null or NULL removes it. */
static void set_annotation(json_t *patch, const char *key, const json_t *value)
{
    CLEANUP_FREE char *printed = json_is_object(value) ? json_print(value) : NULL;

    json_object_set_new(
        json_ensure(json_ensure(patch, "metadata", json_object()), "annotations", json_object()), key,
        json_build("s?", printed));
}

static void patch_plans(json_t *patch, const json_t *node, json_t *wanted)
{
    const char *id;
    json_t *plan;

    json_object_foreach(wanted, id, plan) {
        const json_t *stored = json_object_get(json_at(node, "evictionPlans"), id);
        CLEANUP_FREE char *key = eviction_plan_key(id);

        if (json_is_null(plan) ? stored != NULL : !json_equal(plan, stored))
            set_annotation(patch, key, plan);
    }
}

static void patch_taint(json_t *patch, const json_t *node, bool wanted)
{
    if (wanted == json_true_at(node, "reservedTaint"))
        return;

    json_t *taints = json_array();

    json_array_extend(taints, json_at(node, "taints"));
    if (wanted)
        json_array_append_new(taints, json_build("{s:s,s:s}", "key", RESERVED_TAINT, "effect", "NoSchedule"));
    json_object_set_new(patch, "spec", json_build("{s:o}", "taints", taints));
}

void node_reservations_write(const struct cached_objects *objects, const struct running_plans *plans,
                             int64_t now_s, int64_t timeout_ms, struct timeline *timeline,
                             struct actions *out)
{
    json_auto_t *all_wanted = wanted_reservations(plans);
    int64_t timeout_s = timeout_ms / 1000;
    const char *name;
    json_t *node;

    json_object_foreach(objects->of[KIND_NODE], name, node) {
        const json_t *wanted = json_object_get(all_wanted, name), *stored = json_object_get(node, "reserved");
        json_auto_t *patch = json_object();

        if (!json_equal(json_at(wanted, "devices"), json_at(stored, "devices")) ||
            json_integer_at(stored, "until") <= now_s + timeout_s) {
            json_auto_t *renewed = wanted ? json_build("{s:O,s:I}", "devices", json_at(wanted, "devices"),
                                                       "until", (json_int_t)now_s + 2 * timeout_s)
                                          : NULL;

            if (wanted || stored)
                set_annotation(patch, KEY_RESERVED, renewed);
        }
        patch_plans(patch, node, json_object_get(plans->by_node, name));
        patch_taint(patch, node, json_true_at(wanted, "taint"));
        if (json_object_size(patch))
            actions_write(out, WRITE_PATCH, KIND_NODE, node, TAKE(patch));
    }
    if (json_object_size(all_wanted))
        timeline_run_within(timeline, MIN(timeout_ms / 4, 1000));
}
