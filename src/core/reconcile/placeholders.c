#include "core/reconcile/placeholders.h"

#include "core/cluster/label_selector.h"
#include "core/cluster/placeholder_pod.h"
#include "core/cluster/trimmed_objects.h"
#include "core/reconcile/budget_use.h"

#include <sys/param.h>

#define WAITING_PODS_MAX 2000
/* A node that has not started by then no longer counts as one that is on its way. */
#define START_MAX_MS 900000
/* Nor does one on which pods have come and gone for this many times the settling time. */
#define SETTLES_MAX 10
#define FIRST_WAIT_MAX_MS 3000
/* How long a pod that a new node did not help is left out of the count. */
#define IGNORE_MS 600000

struct run {
    const struct placeholder_inputs *in;
    struct timeline *timeline;
    struct actions *out;
    json_t *placeholders; /* an array, by name */
    json_t *gpu_pods_on;  /* how many each node has */
    json_t *kept;         /* the set of the placeholders that stay, by name */
};

static char *group_of(const json_t *pod)
{
    const char *group = json_string_at(pod, "group");

    return group ? xasprintf("%s/%s", json_string_at(pod, "metadata.namespace"), group) : NULL;
}

static bool is_ignored(struct run *run, const char *uid)
{
    return timeline_held_before(run->timeline, "ignored", uid) &&
           timeline_age_ms(run->timeline, "ignored", uid) < IGNORE_MS;
}

/* The scheduler often refuses a pod once before it places it, so a pod counts only after a moment. A group
 * needs one piece, and no new node helps a group that already has it. */
static json_t *find_waiting(struct run *run)
{
    int64_t first_wait_ms = MIN(run->in->options->settle_ms / 5, FIRST_WAIT_MAX_MS);
    json_auto_t *groups = json_object();
    json_t *waiting = json_array(), *pod;
    const char *key;

    json_object_foreach(run->in->objects->of[KIND_POD], key, pod) {
        CLEANUP_FREE char *group = group_of(pod);

        if (group && json_at(pod, "node"))
            json_object_set_new(groups, group, json_true());
    }
    json_object_foreach(run->in->objects->of[KIND_POD], key, pod) {
        const char *uid = json_string_at(pod, "uid");
        CLEANUP_FREE char *group = group_of(pod);

        if (!json_at(pod, "unbound") || pod_lacks_approval(run->in->objects, pod))
            continue;

        bool ignored = is_ignored(run, uid);

        if (!json_true_at(pod, "waiting") || timeline_age_ms(run->timeline, "waiting", uid) < first_wait_ms ||
            ignored || json_object_get(groups, group) || json_array_size(waiting) == WAITING_PODS_MAX)
            continue;
        if (group)
            json_object_set_new(groups, group, json_true());
        json_array_append(waiting, pod);
    }
    return waiting;
}

static bool is_of_kind(const json_t *node, const struct node_kind *kind)
{
    json_auto_t *selector = json_build("{s:O}", "matchLabels", json_at(kind->pod, "spec.nodeSelector"));

    return label_selector_matches(selector, json_at(node, "labels"));
}

static json_int_t gpu_pods_on(const struct run *run, const char *node)
{
    return json_integer_value(json_object_get(run->gpu_pods_on, node));
}

static bool has_placeholder(const struct run *run, const char *node)
{
    JSON_FOREACH(pod, run->placeholders)
        if (streq(json_string_at(pod, "node"), node))
            return true;
    return false;
}

/* Filling a node with small pieces can take the scheduler longer than the settling time. */
static bool is_filling(struct run *run, const char *node)
{
    CLEANUP_FREE char *state = xasprintf("holding %lld", (long long)gpu_pods_on(run, node));
    int64_t started_ms = timeline_age_ms(run->timeline, "started", node);
    int64_t unchanged_ms = timeline_age_ms(run->timeline, state, node);

    return unchanged_ms < run->in->options->settle_ms &&
           started_ms < SETTLES_MAX * run->in->options->settle_ms;
}

/* Something that is not counted here, such as a volume's zone, keeps these pods off the new node. Without
 * this, nodes would be added for them without end. */
static void ignore_unhelped_pods(struct run *run, const char *node, const struct shortage *shortage)
{
    size_t count = 0;

    VEC_FOREACH(uid, &shortage->pods)
        if (timeline_age_ms(run->timeline, "waiting", *uid) >= run->in->options->settle_ms) {
            timeline_restart(run->timeline, "ignored", *uid);
            count++;
        }
    if (count)
        strings_add(&run->out->log_warnings,
                    "the new node %s has taken none of %zu waiting pods, so they get no other for %d minutes",
                    node, count, IGNORE_MS / 60000);
}

/* Labels the nodes of a kind that are no longer new. Returns whether all of those have the label already. */
static bool settle_nodes(struct run *run, const struct node_kind *kind, const struct shortage *shortage)
{
    /* With no placeholder at the first run, no node that has started was added for one. */
    bool all = true, none_is_new = !run->timeline->previous && !json_array_size(run->placeholders);
    const char *name;
    json_t *node;

    json_object_foreach(run->in->objects->of[KIND_NODE], name, node) {
        bool started = json_true_at(node, "started");

        if (json_object_get(json_at(node, "labels"), SETTLED_LABEL) || !is_of_kind(node, kind))
            continue;
        if (started && (none_is_new || timeline_held_before(run->timeline, "old", name)))
            timeline_restart(run->timeline, "old", name);
        else if (started ? is_filling(run, name)
                         : timeline_age_ms(run->timeline, "starting", name) < START_MAX_MS)
            continue;
        all = false;
        actions_set_metadata(run->out, KIND_NODE, node, "labels", SETTLED_LABEL, "true");
        if (started && has_placeholder(run, name) && !gpu_pods_on(run, name))
            ignore_unhelped_pods(run, name, shortage);
    }
    return all;
}

/* In the order in which placeholders are kept. The pods that a started node takes have left the count
 * already.
 */
enum placeholder_state {
    ON_STARTING_NODE,
    WITHOUT_NODE,
    ON_STARTED_NODE,
    SPENT,
};

static enum placeholder_state state_of(const struct run *run, const json_t *pod)
{
    const char *name = json_string_at(pod, "node");
    const json_t *node = name ? json_object_get(run->in->objects->of[KIND_NODE], name) : NULL;

    if (json_true_at(pod, "ended") || json_object_get(json_at(node, "labels"), SETTLED_LABEL))
        return SPENT;
    return !name ? WITHOUT_NODE : json_true_at(node, "started") ? ON_STARTED_NODE : ON_STARTING_NODE;
}

static void add_placeholder(struct run *run, const struct node_kind *kind, const char *name)
{
    json_auto_t *pod = placeholder_pod(kind->pod, kind->name, name, run->in->owners);

    json_object_set_new(json_at(pod, "metadata"), "namespace", json_string(run->in->namespace));
    actions_write(run->out, WRITE_CREATE, KIND_POD, pod, NULL)->log =
        xasprintf("adding the placeholder %s", name);
}

/* Keeps or adds `wanted` placeholders of a kind. Their names are numbered, so a cache that lags never makes
 * one too many. */
static void scale(struct run *run, const struct node_kind *kind, unsigned wanted, bool may_add)
{
    json_auto_t *taken = json_object();

    for (enum placeholder_state state = ON_STARTING_NODE; state < SPENT; state++)
        JSON_FOREACH(pod, run->placeholders)
            if (wanted && streq(json_string_at(pod, "placeholder"), kind->name) &&
                !json_true_at(pod, "leaving") && state_of(run, pod) == state) {
                json_object_set_new(run->kept, json_string_at(pod, "metadata.name"), json_true());
                wanted--;
            }
    JSON_FOREACH(pod, run->placeholders) {
        json_object_set_new(taken, json_string_at(pod, "metadata.name"), json_true());
        may_add &= state_of(run, pod) != SPENT || json_true_at(pod, "leaving");
    }
    for (unsigned number = 0; wanted && may_add; number++) {
        CLEANUP_FREE char *name = xasprintf("gpucarve-placeholder-%s-%u", kind->name, number);

        if (!json_object_get(taken, name)) {
            add_placeholder(run, kind, name);
            wanted--;
        }
    }
}

/* Counts the GPU pods of each node, and returns the placeholders. */
static json_t *sort_pods(const struct placeholder_inputs *inputs, json_t *counts)
{
    json_auto_t *placeholders = json_object();
    const char *key;
    json_t *pod;

    json_object_foreach(inputs->objects->of[KIND_POD], key, pod) {
        const char *node = json_string_at(pod, "node");

        if (json_at(pod, "placeholder") &&
            streq(json_string_at(pod, "metadata.namespace"), inputs->namespace))
            json_object_set(placeholders, key, pod);
        else if (node && json_at(pod, "uses"))
            json_object_set_new(counts, node,
                                json_integer(json_integer_value(json_object_get(counts, node)) + 1));
    }
    return objects_in_order(placeholders);
}

void placeholders_decide(const struct placeholder_inputs *inputs, struct actions *out)
{
    const node_kinds *kinds = &inputs->options->kinds;
    json_auto_t *counts = json_object(), *placeholders = sort_pods(inputs, counts), *kept = json_object();
    struct run run = {inputs, inputs->timeline, out, placeholders, counts, kept};
    CLEANUP_FREE struct shortage *shortages = xcalloc(kinds->count, sizeof(*shortages));
    json_auto_t *waiting = find_waiting(&run);

    placeholder_count(kinds, waiting, shortages);
    for (size_t i = 0; i < kinds->count; i++) {
        bool settled = settle_nodes(&run, &kinds->items[i], &shortages[i]);

        scale(&run, &kinds->items[i], shortages[i].nodes, settled);
        strings_clear(&shortages[i].pods);
    }
    JSON_FOREACH(pod, placeholders) {
        const char *name = json_string_at(pod, "metadata.name");

        if (!json_object_get(kept, name) && !json_true_at(pod, "leaving"))
            actions_write(out, WRITE_DELETE, KIND_POD, pod, NULL)->log =
                xasprintf("removing the placeholder %s", name);
    }
}
