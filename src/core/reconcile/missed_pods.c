#include "core/reconcile/missed_pods.h"

#include "core/admission/authorship.h"
#include "core/admission/kai_request.h"
#include "core/admission/peers.h"
#include "core/admission/pod_edit.h"
#include "core/api/pod.h"
#include "core/cluster/label_selector.h"
#include "core/cluster/trimmed_objects.h"
#include "core/request/resource_names.h"

/* An annotation for which the webhook would have made a claim, or NULL. Without the webhook such a pod may
 * still be scheduled, and then has no GPU or a whole card. */
static const char *ignored_annotation(const json_t *pod, bool asks_for_cards, bool wrote_limits)
{
    const json_t *annotations = json_at(pod, "metadata.annotations");
    const char *key;

    if (json_object_get(annotations, KEY_REQUEST))
        return NULL;
    for (size_t i = 0; (key = annotation_key(i)); i++) {
        bool asks_alone = streq(key, KEY_PREFIX "fraction") || streq(key, KEY_PREFIX "group");

        if (json_object_get(annotations, key) && (asks_for_cards || (asks_alone && !wrote_limits)))
            return key;
    }
    return pod_other_scheduler(pod) ? NULL : kai_annotation(pod);
}

json_t *missed_pods_trim(json_t *pod)
{
    json_auto_t *containers = pod_containers(pod), *names = json_object();
    bool wrote_limits = false;
    const char *name;
    json_t *amount;

    if (json_string_at(pod, "metadata.deletionTimestamp") || pod_has_ended(pod))
        return NULL;
    JSON_FOREACH(container, containers)
        json_object_foreach(json_at(container, "resources.limits"), name, amount) {
            if (resource_kind(name) == RESOURCE_FOREIGN)
                continue;
            wrote_limits |= author_wrote_limit(pod, container, name);
            if (!amount_is_zero(json_string_value(amount)))
                json_object_set_new(names, name, json_true());
        }

    const char *annotation = ignored_annotation(pod, json_object_get(names, RESOURCE_GPU), wrote_limits);

    if (json_string_at(pod, "spec.nodeName"))
        json_object_clear(names);
    if (!json_object_size(names) && !annotation)
        return NULL;
    return json_build("{s:o,s:O*,s:O,s:s*}", "metadata", trim_metadata(pod), "uid",
                      json_at(pod, "metadata.uid"), "names", names, "annotation", annotation);
}

/* The names that a pod can keep in its limits and still be scheduled. */
static strings served_names(const struct cached_objects *objects, const strings *leave)
{
    strings served = {0};
    const char *key;
    json_t *object;

    VEC_FOREACH(name, leave)
        strings_add_once(&served, *name);
    json_object_foreach(objects->of[KIND_NODE], key, object)
        JSON_FOREACH(name, json_at(object, "serves"))
            strings_add_once(&served, json_string_value(name));
    json_object_foreach(objects->of[KIND_DEVICE_CLASS], key, object)
        if (json_string_at(object, "spec.extendedResourceName"))
            strings_add_once(&served, json_string_at(object, "spec.extendedResourceName"));
    return served;
}

static bool is_selected(const json_t *pod, const struct cached_objects *objects, const json_t *selector)
{
    const json_t *namespace =
        json_object_get(objects->of[KIND_NAMESPACE], json_string_at(pod, "metadata.namespace"));

    return !selector || (namespace && label_selector_matches(selector, json_at(namespace, "labels")));
}

static const char *unserved_name(const json_t *pod, const strings *served)
{
    const char *name;
    json_t *value;

    json_object_foreach(json_at(pod, "names"), name, value)
        if (!strings_contain(served, name))
            return name;
    return NULL;
}

void missed_pods_decide(json_t *pods, const struct cached_objects *objects, const strings *leave,
                        const json_t *namespace_selector, struct actions *out)
{
    if (!json_array_size(pods))
        return;

    CLEANUP(strings_clear) strings served = served_names(objects, leave);

    JSON_FOREACH(pod, pods) {
        const char *name = unserved_name(pod, &served), *annotation = json_string_at(pod, "annotation");

        if (!is_selected(pod, objects, namespace_selector))
            continue;
        if (name)
            actions_warn(
                out, pod, "NotRewritten",
                "gpucarve's webhook was not called when this pod was created, so its limit %s did not "
                "become a claim, and no node serves that name. Delete the pod and create it again",
                name);
        else if (annotation && !strings_contain(leave, annotation))
            actions_warn(out, pod, "NotRewritten",
                         "gpucarve's webhook did not see this pod's annotation %s when the pod was created, "
                         "so it has no effect. Delete the pod and create it again",
                         annotation);
    }
}
