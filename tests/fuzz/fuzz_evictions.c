/* What the loops for evictions and budgets read from others: a "plan" on the node "n", a quota's "hard" and
 * "annotations", and the "devices" that a waiting pod's claim asks for. A pod of low priority holds the H100.
 */
#include "core/budget/quota.h"
#include "core/dra/resource_slices.h"
#include "core/reconcile/budget_approvals.h"
#include "core/reconcile/budget_use.h"
#include "core/reconcile/make_room.h"
#include "support/fuzz.h"
#include "support/mutate_json.h"
#include "support/offering.h"

DEFINE_JSON_MUTATOR

static const struct snapshot *node_snapshot(UNUSED void *context)
{
    static struct snapshot snapshot;

    if (!snapshot.nodes.count) {
        CLEANUP(offering_clear) struct offering offering = {0};
        json_t *trimmed = json_array();
        ERROR(err);

        REQUIRE(offering_make(NULL, "h100-80gb:1,t4:1", true, &offering, &err) == 0);

        json_auto_t *published = pool_resource_slices("n", &offering.catalog, POOL_COMBINED);

        JSON_FOREACH(resource_slice, published)
            json_array_append_new(trimmed, cached_resource_slice(resource_slice));
        snapshot = snapshot_make((struct snapshot_objects){.resource_slices = trimmed});
    }
    return &snapshot;
}

/* Takes over `objects`. */
static json_t *cache_of(json_t *(*keep)(json_t *object), json_t *objects)
{
    json_auto_t *whole = objects, *kept = json_array();

    JSON_FOREACH(object, whole)
        json_array_append_new(kept, keep(object));
    return objects_by_key(kept);
}

static json_t *named(const char *name)
{
    return json_build("{s:s,s:s,s:s,s:s}", "namespace", "ns", "name", name, "uid", name, "resourceVersion",
                      "1");
}

static json_t *pod_of(const char *name, int priority, const char *node)
{
    return json_build("{s:o,s:{s:i,s:s*,s:[{s:s,s:s}]},s:{s:[{s:s,s:s}]}}", "metadata", named(name), "spec",
                      "priority", priority, "nodeName", node, "resourceClaims", "name", "gpu",
                      "resourceClaimName", name, "status", "conditions", "type", "PodScheduled", "reason",
                      "Unschedulable");
}

static struct cached_objects objects_of(const json_t *input)
{
    CLEANUP_FREE char *plan =
        json_is_object(json_at(input, "plan")) ? json_print(json_at(input, "plan")) : NULL;
    json_t *node = json_build("{s:{s:s,s:{s:s*}},s:{s:{s:s},s:[{s:s,s:s}]}}", "metadata", "name", "n",
                              "annotations", "evictions.gpucarve.io/id", plan, "status", "allocatable",
                              "pods", "9", "conditions", "type", "Ready", "status", "True");
    json_t *held = json_build("{s:o,s:{s:[{s:s,s:s}],s:{s:{s:[{s:s,s:s,s:s}]}}}}", "metadata", named("low"),
                              "status", "reservedFor", "resource", "pods", "uid", "low", "allocation",
                              "devices", "results", "driver", DRIVER_NAME, "pool", "n", "device", "gpu-0");
    json_t *wanted =
        json_build("{s:o,s:{s:O*}}", "metadata", named("high"), "spec", "devices", json_at(input, "devices"));
    json_t *quota =
        json_build("{s:o,s:{s:O*}}", "metadata", named("gpus"), "spec", "hard", json_at(input, "hard"));

    json_object_set(json_at(quota, "metadata"), "annotations", json_at(input, "annotations"));
    return (struct cached_objects){
        .of = {
            [KIND_NODE] = cache_of(cached_node, json_build("[o]", node)),
            [KIND_POD] =
                cache_of(cached_pod, json_build("[o,o]", pod_of("low", 0, "n"), pod_of("high", 1, NULL))),
            [KIND_CLAIM] = cache_of(cached_claim, json_build("[o,o]", held, wanted)),
            [KIND_QUOTA] = cache_of(trim_budget, json_build("[o]", quota)),
        }};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *input = json_loadb((const char *)data, size, 0, NULL), *sent = json_object();
    struct cached_objects objects = objects_of(input);
    CLEANUP(make_room_memory_clear) struct make_room_memory memory = {0};
    CLEANUP(timeline_clear) struct timeline timeline = {0};
    CLEANUP(actions_clear) struct actions actions = {0};

    for (int64_t now_ms = 1; now_ms < 90000; now_ms += 20000) {
        timeline_begin_run(&timeline, now_ms);
        make_room_decide(&(struct make_room_inputs){.objects = &objects,
                                                    .snapshot = node_snapshot,
                                                    .policy = {.preemption = true, .timeout_ms = 30000},
                                                    .may_search = true,
                                                    .now = "",
                                                    .timeline = &timeline},
                         &memory, &actions);
    }
    json_decref(budget_approvals_decide(&(struct approval_inputs){.objects = &objects,
                                                                  .snapshot = node_snapshot(NULL),
                                                                  .timeline = &timeline},
                                        sent, &actions));
    budget_use_report(&objects, node_snapshot(NULL), &actions);

    /* No card is ever closed here. */
    VEC_FOREACH(write, &actions.writes)
        REQUIRE(write->evicts == EVICTED_NOT && !json_at(write->body, "status.allocation"));
    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++)
        json_decref(objects.of[kind]);
    return 0;
}
