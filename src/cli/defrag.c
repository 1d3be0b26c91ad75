/* Plans the moves that free whole cards and nodes, and has the controller carry them out, one card or node at
 * a time. */
#include "core/eviction/defrag.h"

#include "base/format.h"
#include "cli/drain_request.h"
#include "cli/eviction_policy.h"
#include "cli/terminal.h"
#include "core/api/reservation.h"
#include "core/budget/quota.h"
#include "core/cluster/trimmed_objects.h"
#include "core/eviction/obstacles.h"
#include "core/reconcile/reservations.h"

#include <time.h>
#include <unistd.h>

#define DEFRAG_VERSION 1
#define POLL_US 200000

static struct cluster_options connection;
static const char *output = "text";
static bool dry_run;

static const struct {
    enum api_kind kind;
    const char *path;
    json_t *(*keep)(json_t *item);
} sources[] = {
    {KIND_RESOURCE_SLICE, RESOURCE_SLICES_PATH, cached_resource_slice},
    {KIND_POD, "/api/v1/pods", cached_pod},
    {KIND_NODE, "/api/v1/nodes", cached_node},
    {KIND_NAMESPACE, "/api/v1/namespaces", cached_namespace},
    {KIND_QUOTA, "/api/v1/resourcequotas", trim_budget},
    {KIND_CLAIM, "/apis/resource.k8s.io/v1/resourceclaims", cached_claim},
    {KIND_DISRUPTION_BUDGET, "/apis/policy/v1/poddisruptionbudgets", trim_disruption_budget},
};

static void objects_clear(struct cached_objects *objects)
{
    for (enum api_kind kind = 0; kind < KIND_COUNT; kind++)
        json_decref(objects->of[kind]);
}

static int fetch_objects(struct kube *kube, struct cached_objects *out, struct error *err)
{
    struct kube_listing lists[COUNT_OF(sources)] = {0};
    int result = 0;

    for (size_t i = 0; i < COUNT_OF(sources); i++)
        lists[i] = (struct kube_listing){.path = sources[i].path, .keep = sources[i].keep};
    kube_list_many(kube, lists, COUNT_OF(lists));
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (lists[i].failure.message && result == 0)
            result = error_set(err, "%s", lists[i].failure.message);
        out->of[sources[i].kind] = objects_by_key(lists[i].items);
        kube_listing_clear(&lists[i]);
    }
    return result;
}

static json_t *moves_of(const json_t *step)
{
    const json_t *plan = json_at(step, "plan");
    json_t *moves = json_array();

    JSON_FOREACH(pod, json_at(plan, "evict"))
        JSON_FOREACH(room, json_at(plan, "rooms")) {
            const char *key = json_string_at(pod, "pod"), *name = strchr(key, '/') + 1;
            json_auto_t *devices = json_array();

            if (!json_equal(json_at(room, "replaces"), json_at(pod, "uid")))
                continue;
            JSON_FOREACH(device, json_at(room, "devices"))
                json_array_append(devices, json_at(device, "name"));
            json_array_append_new(moves, json_build("{s:s%,s:s,s:O,s:O?,s:O,s:O}", "namespace", key,
                                                    (size_t)(name - key - 1), "pod", name, "from",
                                                    json_at(step, "node"), "card", json_at(step, "card"),
                                                    "to", json_at(room, "node"), "devices", devices));
        }
    return moves;
}

static void print_step(const json_t *step)
{
    json_auto_t *moves = moves_of(step);
    const char *card = json_string_at(step, "card");

    say("To free %s%s%s:", card ? card : "", card ? " of " : "", json_string_at(step, "node"));
    JSON_FOREACH(move, moves) {
        CLEANUP(strings_clear) strings devices = json_to_strings(json_at(move, "devices"));
        CLEANUP_FREE char *names = format_list(&devices, 3);

        say("  move %s/%s to %s of %s", json_string_at(move, "namespace"), json_string_at(move, "pod"), names,
            json_string_at(move, "to"));
    }
}

static int annotate(struct kube *kube, const char *path, const char *key, const char *value, json_t **node,
                    struct error *err)
{
    return kube_call_now(kube, KUBE_MERGE_PATCH, path,
                         json_build("{s:{s:{s:s?}}}", "metadata", "annotations", key, value), node, err);
}

/* Every step of the controller's has a timeout, and it renews the reservations meanwhile. So a plan that is
 * not over has been left behind once none of its nodes has one. */
static int has_reservation(struct kube *kube, const json_t *plan, bool *out, struct error *err)
{
    JSON_FOREACH(room, json_at(plan, "rooms")) {
        CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", json_string_at(room, "node"));
        json_auto_t *node = NULL, *kept = NULL;

        if (*out)
            break;
        if (kube_call_now(kube, KUBE_GET, path, NULL, &node, err) < 0)
            return -1;
        kept = cached_node(node);
        *out = json_integer_at(kept, "reserved.until") > time(NULL);
    }
    return 0;
}

static int carry_out(struct kube *kube, const struct eviction_policy *policy, const json_t *step,
                     struct error *err)
{
    const json_t *plan = json_at(step, "plan");
    CLEANUP_FREE char *id =
        xasprintf("defrag-%s", json_string_at(json_array_get(json_at(plan, "evict"), 0), "uid"));
    CLEANUP_FREE char *key = eviction_plan_key(id), *printed = json_print(plan);
    CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", json_string_at(step, "node"));
    int64_t seen_ms = now_ms();

    if (annotate(kube, path, key, printed, NULL, err) < 0)
        return -1;
    while (now_ms() < seen_ms + policy->timeout_ms) {
        json_auto_t *node = NULL;
        bool is_running = false;

        usleep(POLL_US);
        if (kube_call_now(kube, KUBE_GET, path, NULL, &node, err) < 0 ||
            has_reservation(kube, plan, &is_running, err) < 0)
            return -1;
        if (!object_annotation(node, key))
            return 0;
        seen_ms = is_running ? now_ms() : seen_ms;
    }
    if (annotate(kube, path, key, NULL, NULL, err) < 0)
        return -1;
    error_format(err, 0, "no controller has taken up the moves off %s", json_string_at(step, "node"));
    return error_hint(err, "run gpucarve doctor");
}

static int check_moved(struct kube *kube, const json_t *step, struct error *err)
{
    json_auto_t *moves = moves_of(step);

    JSON_FOREACH(move, moves) {
        const char *namespace = json_string_at(move, "namespace"), *name = json_string_at(move, "pod");
        const json_t *uid = json_at(json_array_get(json_at(step, "plan.evict"), move_index), "uid");
        CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/pods/%s", namespace, name);
        json_auto_t *pod = NULL;

        if (kube_call_now(kube, KUBE_GET, path, NULL, &pod, err) < 0 && err->code != HTTP_STATUS_NOT_FOUND)
            return -1;
        error_clear(err);
        if (json_equal(json_at(pod, "metadata.uid"), uid) && !json_at(pod, "metadata.deletionTimestamp")) {
            error_format(err, 0, "pod %s/%s was not moved, since the cluster has changed or refused",
                         namespace, name);
            return error_hint(
                err, "the controller's log has the reason; run gpucarve defrag again for a new plan");
        }
    }
    return 0;
}

static bool has_replacement(json_t *pods, const json_t *room)
{
    JSON_FOREACH(pod, pods) {
        json_auto_t *kept = cached_pod(pod);

        if (json_true_at(kept, "moved") &&
            json_equal(json_at(pod_traits(kept), "controller"), json_at(room, "controller")))
            return true;
    }
    return false;
}

static int check_replaced(struct kube *kube, const json_t *step, struct error *err)
{
    JSON_FOREACH(room, json_at(step, "plan.rooms")) {
        const char *node = json_string_at(room, "node");
        CLEANUP_FREE char *path = kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", node);
        json_auto_t *pods = NULL;

        if (kube_call_now(kube, KUBE_GET, path, NULL, &pods, err) < 0)
            return -1;
        if (!has_replacement(json_at(pods, "items"), room)) {
            error_format(err, 0, "a pod was moved off %s, but its replacement has not taken its room on %s",
                         json_string_at(step, "node"), node);
            return error_hint(
                err, "the controller's log has the reason; run gpucarve defrag again for a new plan");
        }
    }
    return 0;
}

static bool holds_target(const json_t *claim, const json_t *step)
{
    const char *card = json_string_at(step, "card");

    JSON_FOREACH(device, json_at(claim, "held"))
        if (json_equal(json_array_get(device, 0), json_at(step, "node")) &&
            (!card || device_is_of_card(json_string_value(json_array_get(device, 1)), card)))
            return true;
    return false;
}

/* With placement off, the scheduler may put a replacement back before the planner gives it its room. */
static int check_freed(struct kube *kube, const struct cached_objects *before, const json_t *step,
                       struct error *err)
{
    json_auto_t *moves = moves_of(step);

    JSON_FOREACH(move, moves) {
        CLEANUP_FREE char *path = kube_path("/apis/resource.k8s.io/v1/namespaces/%s/resourceclaims",
                                            json_string_at(move, "namespace"));
        json_auto_t *list = NULL, *claims = NULL;
        const char *key;
        json_t *claim;

        if (kube_call_now(kube, KUBE_GET, path, NULL, &list, err) < 0)
            return -1;
        claims = objects_by_key(json_at(list, "items"));
        json_object_foreach(claims, key, claim) {
            json_auto_t *kept = cached_claim(claim);

            if (holds_target(kept, step) && !holds_target(json_object_get(before->of[KIND_CLAIM], key), step))
                return error_set(err, "the claim %s has taken what the moves off %s were to free", key,
                                 json_string_at(step, "node"));
        }
    }
    return 0;
}

static size_t count_movable(const struct eviction_view *view)
{
    size_t count = 0;
    const char *key;
    json_t *pod;

    json_object_foreach(view->pods, key, pod) {
        CLEANUP_FREE char *obstacle = move_obstacle(view, pod, NULL);

        count += json_at(pod, "node") && !obstacle;
    }
    return count;
}

static void print_summary(const struct defrag *defrag, size_t moves, size_t movable)
{
    if (moves)
        say("%zu move%s %s %u whole card%s and %u node%s.", moves, PLURAL(moves),
            dry_run ? "would free" : "freed", defrag->cards, PLURAL(defrag->cards), defrag->nodes,
            PLURAL(defrag->nodes));
    else
        say("No move would free a card or a node. %zu GPU pod%s may be moved%s.", movable, PLURAL(movable),
            movable ? "" : "; mark those that can be with " KEY_MOVABLE ": \"true\"");
}

static int defragment(struct kube *kube, const struct cached_objects *objects, struct eviction_policy policy,
                      struct error *err)
{
    CLEANUP(eviction_view_clear)
    struct eviction_view view = cached_objects_view(objects, policy, time(NULL), false);
    CLEANUP(running_plans_clear) struct running_plans plans = running_plans_read(objects, NULL);
    CLEANUP(snapshot_clear)
    struct snapshot snapshot = snapshot_make(
        (struct snapshot_objects){.resource_slices = objects_in_order(objects->of[KIND_RESOURCE_SLICE])});

    eviction_view_index(&view, objects->of[KIND_DISRUPTION_BUDGET], &plans.list);

    CLEANUP(reservations_clear)
    struct reservations future = reservations_after_evictions(objects, &snapshot, &plans, &view);
    size_t movable = count_movable(&view);
    struct defrag defrag = defrag_plan(&view, &future.model, 1000 * view.now_s);
    json_auto_t *steps = defrag.steps, *moves = json_array();
    bool as_text = streq(output, "text");

    JSON_FOREACH(step, steps) {
        json_auto_t *of_step = moves_of(step);

        json_array_extend(moves, of_step);
        if (as_text)
            print_step(step);
        if (!dry_run && (carry_out(kube, &policy, step, err) < 0 || check_moved(kube, step, err) < 0 ||
                         check_freed(kube, objects, step, err) < 0 || check_replaced(kube, step, err) < 0))
            return -1;
    }

    json_auto_t *json = json_build("{s:i,s:b,s:O,s:i,s:i}", "version", DEFRAG_VERSION, "dryRun", dry_run,
                                   "moves", moves, "cards", (int)defrag.cards, "nodes", (int)defrag.nodes);

    if (as_text)
        print_summary(&defrag, json_array_size(moves), movable);
    else
        print_json(json, false);
    return 0;
}

static int run(UNUSED const strings *operands, struct error *err)
{
    CLEANUP(cluster_client_close) struct cluster_client client = {0};
    CLEANUP(objects_clear) struct cached_objects objects = {0};
    struct eviction_policy policy;

    if (cluster_client_open(&connection, &client, err) < 0 ||
        eviction_policy_fetch(client.kube, &policy, err) < 0)
        return -1;
    if (policy.defragment == DEFRAGMENT_OFF) {
        error_format(err, 0, "the chart's defragment is off, so no pod may be moved");
        return error_hint(err, "set it to annotated or all");
    }
    return fetch_objects(client.kube, &objects, err) < 0 ? -1
                                                         : defragment(client.kube, &objects, policy, err);
}

const struct command defrag_command = {
    .name = "defrag",
    .summary = "Move pods together, to free whole cards and nodes",
    .examples = "  gpucarve defrag --dry-run\n"
                "  gpucarve defrag\n",
    .options =
        (const struct cli_option[]){
            {"dry-run", NULL, "Only show the moves", .flag = &dry_run},
            OUTPUT_OPTION(output),
            CLUSTER_OPTIONS(connection),
            {0},
        },
    .run = run,
};
