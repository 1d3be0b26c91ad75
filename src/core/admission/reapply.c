#include "core/admission/reapply.h"

#include "core/admission/pod_edit.h"
#include "core/request/resource_names.h"

/* A limit that differs from the recorded one is left in, for the API server to refuse. */
static void restore_limits(json_t *container, const json_t *old_container,
                           const struct container_entry *entry)
{
    const char *name;
    json_t *recorded;

    json_object_foreach(entry->written ? entry->written : entry->limits, name, recorded) {
        const json_t *limit = json_object_get(json_at(container, "resources.limits"), name);
        json_t *stored = json_object_get(json_at(old_container, "resources.limits"), name);

        if (amounts_equal(json_string_value(limit), json_string_value(recorded)))
            container_set_limit(container, name, json_incref(stored));
    }
}

static bool contains(json_t *array, const json_t *wanted)
{
    JSON_FOREACH(item, array)
        if (json_equal(item, wanted))
            return true;
    return false;
}

/* An apply replaces the whole list, and a pod may never lose a toleration. The stored order is kept, so that
 * an update that adds none changes nothing. */
static void restore_tolerations(json_t *pod, const json_t *old_pod)
{
    json_t *applied = json_at(pod, "spec.tolerations");
    json_auto_t *merged = json_array();

    JSON_FOREACH(stored, json_at(old_pod, "spec.tolerations"))
        if (contains(applied, stored) || streq(json_string_at(stored, "effect"), "NoSchedule"))
            json_array_append(merged, stored);
    JSON_FOREACH(toleration, applied)
        if (!contains(merged, toleration))
            json_array_append(merged, toleration);
    if (json_array_size(merged))
        json_object_set(json_at(pod, "spec"), "tolerations", merged);
}

/* The manifest names its node, and the stored pod has an affinity for it. */
static void restore_routing(json_t *pod, const json_t *old_pod)
{
    json_auto_t *routed = json_deep_copy(pod);
    json_t *spec = json_at(pod, "spec"), *affinity = json_at(old_pod, "spec.affinity");

    if (!pod_route_through_scheduler(routed) ||
        !(json_equal(json_at(routed, "spec.affinity"), affinity) ||
          (json_equal(json_at(spec, "affinity"), affinity) &&
           pod_is_pinned_to(old_pod, json_string_at(spec, "nodeName")))))
        return;
    json_object_set(spec, "affinity", affinity);
    if (!json_at(old_pod, "spec.nodeName"))
        json_object_del(spec, "nodeName");
}

static void restore_priority(json_t *pod, const json_t *old_pod)
{
    json_auto_t *containers = pod_containers(pod);

    if (pod_has_limit(old_pod, HAMI_PRIORITY))
        return;
    JSON_FOREACH(container, containers)
        if (json_object_get(json_at(container, "resources.limits"), HAMI_PRIORITY))
            container_set_limit(container, HAMI_PRIORITY, NULL);
}

void admission_reapply_scheduler(json_t *pod, const json_t *old_pod, const struct peer_settings *settings)
{
    CLEANUP(strings_clear) strings ignored = {0};

    if (!pod_other_scheduler(old_pod))
        pod_replace_scheduler(pod, settings, &ignored);
}

json_t *admission_reapply(const json_t *pod, const json_t *old_pod)
{
    json_t *updated = json_deep_copy(pod);
    CLEANUP(pod_request_clear) struct pod_request request = {0};
    ERROR(ignored);

    if (pod_request_parse(pod_request_text(old_pod), &request, &ignored) < 0)
        return updated;
    VEC_FOREACH(entry, &request.containers) {
        json_t *container = pod_container_named(updated, entry->container);

        if (container)
            restore_limits(container, pod_container_named(old_pod, entry->container), entry);
    }
    restore_priority(updated, old_pod);
    restore_tolerations(updated, old_pod);
    restore_routing(updated, old_pod);
    return updated;
}
