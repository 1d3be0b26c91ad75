#include "node/control/node_object.h"

#include "base/log.h"
#include "core/api/reservation.h"
#include "core/card/drain.h"
#include "core/card/uninstall.h"
#include "core/cluster/placeholder_pod.h"
#include "core/fabric/protocol.h"
#include "core/policy/labels.h"
#include "kube/informer.h"

struct node_object {
    const struct node_env *env;
    struct informer *informer;
    json_t *seen; /* the Node as it was when we last triggered a reconcile */
    bool writing;
    unsigned failures;
};

static json_t *current(const struct node_object *object)
{
    return json_object_get(informer_objects(object->informer), object->env->options->name);
}

static json_t *keep(json_t *whole)
{
    return json_build(
        "{s:{s:O?,s:O?,s:O?,s:O?,s:O?},s:{s:O?}}", "metadata", "name", json_at(whole, "metadata.name"), "uid",
        json_at(whole, "metadata.uid"), "resourceVersion", json_at(whole, "metadata.resourceVersion"),
        "labels", json_at(whole, "metadata.labels"), "annotations", json_at(whole, "metadata.annotations"),
        "spec", "taints", json_at(whole, "spec.taints"));
}

/* The kubelet's heartbeats also change the Node, but only in parts that need no reconcile. */
static void on_changed(void *context)
{
    struct node_object *object = context;
    json_auto_t *seen = current(object) ? json_deep_copy(current(object)) : json_object();

    json_object_del(json_at(seen, "metadata"), "resourceVersion");
    if (json_equal(seen, object->seen))
        return;
    if (!current(object))
        log_warning("the cluster has no node \"%s\"; check --node-name", object->env->options->name);
    json_decref(object->seen);
    object->seen = TAKE(seen);
    trigger_now(object->env->reconcile);
}

struct node_object *node_object_new(const struct node_env *env)
{
    struct node_object *object = NEW(struct node_object, .env = env);
    CLEANUP_FREE char *path = kube_path("/api/v1/nodes?fieldSelector=metadata.name=%s", env->options->name);

    object->informer = informer_new(env->kube, path, &(struct informer_handlers){keep, on_changed, object});
    return object;
}

void node_object_free(struct node_object *object)
{
    if (!object)
        return;
    informer_free(object->informer);
    json_decref(object->seen);
    free(object);
}

const char *node_object_uid(const struct node_object *object)
{
    return json_string_at(current(object), "metadata.uid");
}

const char *node_object_label(const struct node_object *object, const char *key)
{
    return json_string_value(json_object_get(json_at(current(object), "metadata.labels"), key));
}

const char *node_object_annotation(const struct node_object *object, const char *key)
{
    return json_string_value(json_object_get(json_at(current(object), "metadata.annotations"), key));
}

static void on_written(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct node_object *object = context;

    object->writing = false;
    object->failures = failure ? object->failures + 1 : 0;
    if (failure && failure->code != HTTP_STATUS_CONFLICT)
        log_warning("cannot update the node: %s", failure->message);
    trigger_within(object->env->reconcile, backoff_ms(object->failures, 200, 30000));
}

/* With NULL for `value`, the patch removes the key. */
static void set_metadata(json_t *patch, const char *map, const char *key, const char *value)
{
    json_object_set_new(json_ensure(json_ensure(patch, "metadata", json_object()), map, json_object()), key,
                        value ? json_from_text(value) : json_null());
}

/* Makes the patch fail if the Node has changed since `now`. */
static void require_unchanged(json_t *patch, json_t *now)
{
    json_object_set(json_ensure(patch, "metadata", json_object()), "resourceVersion",
                    json_at(now, "metadata.resourceVersion"));
}

/* A merge patch can only replace the whole list of taints. */
static void remove_taint(json_t *patch, json_t *now, const char *key)
{
    json_t *taints = json_at(json_at(patch, "spec") ? patch : now, "spec.taints");
    json_auto_t *others = taints_without(taints, key);

    if (json_array_size(others) == json_array_size(taints))
        return;
    json_object_set_new(patch, "spec", json_build("{s:O}", "taints", others));
    require_unchanged(patch, now);
}

void node_object_report(struct node_object *object, const struct node_report *report)
{
    json_t *now = current(object);

    if (!now || object->writing)
        return;

    json_auto_t *patch = report->labels ? labels_patch(now, report->labels) : NULL;
    CLEANUP_FREE char *originals = labels_originals(now, report->labels);

    if (!patch)
        patch = json_object();
    if (originals) {
        set_metadata(patch, "annotations", ORIGINAL_LABELS_ANNOTATION, originals);
        /* A stale copy of the Node could show our own labels as someone else's. */
        require_unchanged(patch, now);
    }
    if (!streq(report->uninstall_state, node_object_annotation(object, UNINSTALL_STATE_ANNOTATION)))
        set_metadata(patch, "annotations", UNINSTALL_STATE_ANNOTATION, report->uninstall_state);
    if (!streq(report->drain_state, node_object_annotation(object, DRAIN_STATE_ANNOTATION)))
        set_metadata(patch, "annotations", DRAIN_STATE_ANNOTATION, report->drain_state);
    if (!streq(report->fabric, node_object_annotation(object, FABRIC_REPORTS)))
        set_metadata(patch, "annotations", FABRIC_REPORTS, report->fabric);
    if (!streq(report->mig_state, node_object_label(object, MIG_STATE_LABEL)))
        set_metadata(patch, "labels", MIG_STATE_LABEL, report->mig_state);
    if (report->started)
        remove_taint(patch, now, STARTUP_TAINT);
    if (!report->reserved)
        remove_taint(patch, now, RESERVED_TAINT);
    if (!json_object_size(patch))
        return;

    CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", object->env->options->name);

    object->writing = true;
    kube_call(object->env->kube, KUBE_MERGE_PATCH, path, TAKE(patch), on_written, object);
}
