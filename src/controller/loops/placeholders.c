#include "controller/loops/placeholders.h"

#include "base/log.h"
#include "controller/runtime/api_writer.h"
#include "core/admission/claim_template.h"
#include "core/api/pod.h"
#include "core/cluster/placeholder_pod.h"
#include "core/cluster/trimmed_objects.h"
#include "core/policy/labels.h"
#include "kube/informer.h"

#include <sys/param.h>

#define TICK_MS 1000
/* Or a round waits so many times as long as the last one took, since the webhook shares the loop. */
#define DELAY_PER_WORK 20
#define WAITING_MAX 2000
/* A node that has not started by then no longer stands for one that is on its way. */
#define START_MAX_MS 900000
/* Nor does one on which pods have come and gone for so many times the settling time. */
#define SETTLES_MAX 10
#define PATIENCE_MAX_MS 3000
#define HOPELESS_MS 600000

struct placeholders {
    const struct placeholder_options *options;
    char *collection;
    json_t *owners;
    struct timer *wake;
    struct writer *writer;
    struct informer *pods, *own, *nodes;

    json_t *since;    /* when each thing that this round asks about was first seen to be so */
    json_t *earlier;  /* the same, of the last round. NULL in the first */
    json_t *hopeless; /* until when each pod, by UID, is not counted */
};

static json_t *trim_own(json_t *pod)
{
    json_t *metadata = trim_metadata(pod);

    json_object_set(metadata, "resourceVersion", json_at(pod, "metadata.resourceVersion"));
    return json_build("{s:o,s:O*,s:O*,s:b,s:b}", "metadata", metadata, "kind",
                      json_object_get(json_at(pod, "metadata.labels"), PLACEHOLDER_LABEL), "node",
                      json_at(pod, "spec.nodeName"), "ended", pod_has_ended(pod), "leaving",
                      json_at(pod, "metadata.deletionTimestamp") != NULL);
}

static json_t *trim_placeholder_node(json_t *node)
{
    bool started = object_annotation(node, LABELS_ANNOTATION);

    JSON_FOREACH(taint, json_at(node, "spec.taints"))
        started &= !streq(json_string_at(taint, "key"), STARTUP_TAINT);
    return json_build("{s:{s:O?,s:O?},s:O*,s:b}", "metadata", "name", json_at(node, "metadata.name"),
                      "resourceVersion", json_at(node, "metadata.resourceVersion"), "labels",
                      json_at(node, "metadata.labels"), "started", started);
}

/* For how long every round has asked about this. */
static int64_t age_ms(struct placeholders *self, const char *state, const char *name)
{
    CLEANUP_FREE char *key = xasprintf("%s %s", state, name);
    const json_t *known = json_object_get(self->earlier, key);
    int64_t since = known ? json_integer_value(known) : now_ms();

    json_object_set_new(self->since, key, json_integer(since));
    return now_ms() - since;
}

static char *group_of(const json_t *pod)
{
    const char *group = json_string_at(pod, "group");

    return group ? xasprintf("%s/%s", json_string_at(pod, "metadata.namespace"), group) : NULL;
}

/* A pod is often refused once before it is placed, so it must have waited a moment. A group needs one piece,
 * and no new node helps a group that already has it. */
static json_t *find_waiting(struct placeholders *self)
{
    int64_t patience_ms = MIN(self->options->settle_ms / 5, PATIENCE_MAX_MS);
    json_auto_t *groups = json_object();
    json_t *waiting = json_array(), *pod;
    const char *key;

    json_object_foreach(informer_objects(self->pods), key, pod) {
        CLEANUP_FREE char *group = group_of(pod);

        if (group && json_at(pod, "node"))
            json_object_set_new(groups, group, json_true());
    }
    json_object_foreach(informer_objects(self->pods), key, pod) {
        const char *uid = json_string_at(pod, "uid");
        CLEANUP_FREE char *group = group_of(pod);

        if (!json_true_at(pod, "waiting") || age_ms(self, "waiting", uid) < patience_ms ||
            json_object_get(self->hopeless, uid) || json_object_get(groups, group) ||
            json_array_size(waiting) == WAITING_MAX)
            continue;
        if (group)
            json_object_set_new(groups, group, json_true());
        json_array_append(waiting, pod);
    }
    return waiting;
}

static bool is_of_kind(const json_t *node, const struct node_kind *kind)
{
    const char *key;
    json_t *value;

    json_object_foreach(json_at(kind->pod, "spec.nodeSelector"), key, value)
        if (!json_equal(value, json_object_get(json_at(node, "labels"), key)))
            return false;
    return true;
}

static size_t count_on(const struct informer *pods, const char *node)
{
    size_t count = 0;
    const char *key;
    json_t *pod;

    json_object_foreach(informer_objects(pods), key, pod)
        count += streq(json_string_at(pod, "node"), node);
    return count;
}

/* Filling a node with small pieces can take the scheduler longer than the settling time. */
static bool is_filling(struct placeholders *self, const char *node)
{
    CLEANUP_FREE char *state = xasprintf("holding %zu", count_on(self->pods, node));
    int64_t started_ms = age_ms(self, "started", node), unchanged_ms = age_ms(self, state, node);

    return unchanged_ms < self->options->settle_ms && started_ms < SETTLES_MAX * self->options->settle_ms;
}

/* Something that is not counted here keeps them off such a node, as a volume's zone might. Without this,
 * nodes would be added for them without end. */
static void give_up(struct placeholders *self, const char *node, struct shortage *shortage)
{
    size_t before = json_object_size(self->hopeless);

    VEC_FOREACH(uid, &shortage->pods)
        if (age_ms(self, "waiting", *uid) >= self->options->settle_ms)
            json_object_set_new(self->hopeless, *uid, json_integer(now_ms() + HOPELESS_MS));
    if (json_object_size(self->hopeless) > before)
        log_warning("the new node %s has taken none of %zu waiting pods, so they get no other for %d minutes",
                    node, json_object_size(self->hopeless) - before, HOPELESS_MS / 60000);
}

/* Labels the nodes of a kind that are no longer new. Returns whether all have the label that should. */
static bool settle_nodes(struct placeholders *self, const struct node_kind *kind, struct shortage *shortage)
{
    bool all = true, none_awaited = !self->earlier && !json_object_size(informer_objects(self->own));
    const char *name;
    json_t *node;

    json_object_foreach(informer_objects(self->nodes), name, node) {
        bool started = json_true_at(node, "started");

        if (!is_of_kind(node, kind) || json_object_get(json_at(node, "labels"), SETTLED_LABEL))
            continue;

        CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", name), *old = xasprintf("old %s", name);

        if (started && (none_awaited || json_object_get(self->earlier, old)))
            json_object_set_new(self->since, old, json_true());
        else if (started ? is_filling(self, name) : age_ms(self, "starting", name) < START_MAX_MS)
            continue;
        if (started && count_on(self->own, name) && !count_on(self->pods, name))
            give_up(self, name, shortage);
        all = false;
        writer_send(self->writer, KUBE_MERGE_PATCH, path, node,
                    json_build("{s:{s:{s:s}}}", "metadata", "labels", SETTLED_LABEL, "true"));
    }
    return all;
}

static void remove_own(struct placeholders *self, const json_t *pod)
{
    const char *name = json_string_at(pod, "metadata.name");
    CLEANUP_FREE char *tail = kube_path("/%s", name), *path = xasprintf("%s%s", self->collection, tail);

    if (writer_send(self->writer, KUBE_DELETE, path, pod, deletion_of(pod)))
        log_info("removing the placeholder %s", name);
}

/* From the one that is worth keeping most. The pods that a started node takes have left the count already. */
enum standing {
    ON_STARTING_NODE,
    WITHOUT_NODE,
    ON_STARTED_NODE,
    SPENT,
};

static enum standing standing_of(const struct placeholders *self, const json_t *pod)
{
    const char *name = json_string_at(pod, "node");
    const json_t *node = name ? json_object_get(informer_objects(self->nodes), name) : NULL;

    if (json_true_at(pod, "ended") || json_object_get(json_at(node, "labels"), SETTLED_LABEL))
        return SPENT;
    return !name ? WITHOUT_NODE : json_true_at(node, "started") ? ON_STARTED_NODE : ON_STARTING_NODE;
}

/* Adds to `kept` the names of those that stay. Names are numbered, so no lag makes one too many. */
static void keep_count(struct placeholders *self, const struct node_kind *kind, unsigned wanted, bool may_add,
                       json_t *kept)
{
    json_auto_t *own = objects_in_order(informer_objects(self->own)), *taken = json_object();

    for (enum standing standing = ON_STARTING_NODE; standing < SPENT; standing++)
        JSON_FOREACH(pod, own) {
            const char *name = json_string_at(pod, "metadata.name");

            json_object_set_new(taken, name, json_true());
            if (wanted && streq(json_string_at(pod, "kind"), kind->name) && !json_true_at(pod, "leaving") &&
                standing_of(self, pod) == standing) {
                json_object_set_new(kept, name, json_true());
                wanted--;
            }
        }
    JSON_FOREACH(pod, own)
        may_add &= standing_of(self, pod) != SPENT || json_true_at(pod, "leaving");

    for (unsigned number = 0; wanted && may_add; number++) {
        CLEANUP_FREE char *name = xasprintf("gpucarve-placeholder-%s-%u", kind->name, number);

        if (json_object_get(taken, name))
            continue;
        wanted--;
        if (writer_send(self->writer, KUBE_POST, self->collection, NULL,
                        placeholder_pod(kind->pod, kind->name, name, self->owners)))
            log_info("adding the placeholder %s", name);
    }
}

static void play_round(struct placeholders *self)
{
    const node_kinds *kinds = &self->options->kinds;
    CLEANUP_FREE struct shortage *shortages = xcalloc(kinds->count, sizeof(*shortages));
    json_auto_t *waiting = find_waiting(self), *kept = json_object();
    const char *key;
    json_t *value;
    void *next;

    placeholder_count(kinds, waiting, shortages);
    for (size_t i = 0; i < kinds->count; i++) {
        bool settled = settle_nodes(self, &kinds->items[i], &shortages[i]);

        keep_count(self, &kinds->items[i], shortages[i].nodes, settled, kept);
        strings_clear(&shortages[i].pods);
    }
    json_object_foreach(informer_objects(self->own), key, value)
        if (!json_object_get(kept, json_string_at(value, "metadata.name")) && !json_true_at(value, "leaving"))
            remove_own(self, value);
    json_object_foreach_safe(self->hopeless, next, key, value)
        if (json_integer_value(value) <= now_ms())
            json_object_del(self->hopeless, key);
}

static void on_wake(void *context)
{
    struct placeholders *self = context;
    int64_t start = now_ms();

    if (informer_objects(self->pods) && informer_objects(self->own) && informer_objects(self->nodes)) {
        self->since = json_object();
        play_round(self);
        json_decref(self->earlier);
        self->earlier = TAKE(self->since);
    }
    timer_set(self->wake, MAX(TICK_MS, DELAY_PER_WORK * (now_ms() - start)));
}

static void on_changed(UNUSED void *context)
{
    /* Rounds keep their own pace, which also gathers a burst of pods into one count. */
}

struct placeholders *placeholders_new(struct event_base *loop, struct kube *kube, const char *namespace,
                                      const struct placeholder_options *options, json_t *owners)
{
    struct placeholders *self =
        NEW(struct placeholders, .options = options, .owners = owners,
            .collection = kube_path("/api/v1/namespaces/%s/pods", namespace), .hopeless = json_object());
    CLEANUP_FREE char *pods = kube_path("/api/v1/pods?labelSelector=%s", KEY_MANAGED "=true");
    CLEANUP_FREE char *own =
        kube_path("/api/v1/namespaces/%s/pods?labelSelector=%s", namespace, PLACEHOLDER_LABEL);

    self->wake = timer_new(loop, on_wake, self);
    self->writer = writer_new(kube, self->wake);
    self->pods =
        informer_new(kube, pods, &(struct informer_handlers){placeholder_trim_pod, on_changed, self});
    self->own = informer_new(kube, own, &(struct informer_handlers){trim_own, on_changed, self});
    self->nodes = informer_new(kube, "/api/v1/nodes",
                               &(struct informer_handlers){trim_placeholder_node, on_changed, self});
    timer_set(self->wake, TICK_MS);
    return self;
}

void placeholders_free(struct placeholders *self)
{
    if (!self)
        return;
    informer_free(self->pods);
    informer_free(self->own);
    informer_free(self->nodes);
    writer_free(self->writer);
    timer_free(self->wake);
    json_decref(self->earlier);
    json_decref(self->hopeless);
    free(self->collection);
    free(self);
}
