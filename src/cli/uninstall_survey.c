#include "cli/uninstall_survey.h"

#include "cli/chart_objects.h"
#include "core/api/pod.h"
#include "core/card/uninstall.h"
#include "core/fabric/protocol.h"
#include "core/policy/labels.h"
#include "core/request/resource_names.h"

static json_t *keep_node(json_t *node)
{
    return json_build("{s:{s:O?,s:O?}}", "metadata", "name", json_at(node, "metadata.name"), "annotations",
                      json_at(node, "metadata.annotations"));
}

/* The webhook takes these limits out of the pods that it rewrites, so such a pod has its GPU from the device
 * plugin API, or through an extended resource. */
static bool has_gpu_limit(const json_t *containers)
{
    const char *name;
    json_t *amount;

    JSON_FOREACH(container, (json_t *)containers)
        json_object_foreach(json_at(container, "resources.limits"), name, amount)
            if (resource_kind(name) != RESOURCE_FOREIGN && !amount_is_zero(json_string_value(amount)))
                return true;
    return false;
}

static json_t *keep_pod(json_t *pod)
{
    if (pod_has_ended(pod) || !json_string_at(pod, "spec.nodeName"))
        return NULL;
    return json_build(
        "{s:o,s:O?,s:O,s:b,s:O?,s:s?}", "name",
        json_sprintf("%s/%s", json_string_at(pod, "metadata.namespace"),
                     json_string_at(pod, "metadata.name")),
        "uid", json_at(pod, "metadata.uid"), "node", json_at(pod, "spec.nodeName"), "asksForGpuInLimits",
        has_gpu_limit(json_at(pod, "spec.containers")) || has_gpu_limit(json_at(pod, "spec.initContainers")),
        "namespace", json_at(pod, "metadata.namespace"), "component", chart_component_of_pod(pod));
}

/* Keeps the `reservedFor` of a claim that holds a device of this driver. */
static json_t *keep_claim(json_t *claim)
{
    JSON_FOREACH(result, json_at(claim, "status.allocation.devices.results"))
        if (streq(json_string_at(result, "driver"), DRIVER_NAME))
            return json_incref(json_at(claim, "status.reservedFor"));
    return NULL;
}

static const char *annotation(const json_t *node, const char *key)
{
    return json_string_value(json_object_get(json_at(node, "metadata.annotations"), key));
}

static void read_answer(struct uninstall_survey *survey, const char *name, const json_t *node,
                        const char *request)
{
    const char *text = annotation(node, UNINSTALL_STATE_ANNOTATION);
    json_auto_t *json = text && annotation(node, UNINSTALL_ANNOTATION) ? json_loads(text, 0, NULL) : NULL;
    CLEANUP(uninstall_state_clear) struct uninstall_state state = {0};

    fields_from_json(uninstall_state_fields, json, &state);
    survey->requested |= annotation(node, UNINSTALL_ANNOTATION) != NULL;
    if (!streq(state.request, request))
        strings_add(&survey->silent, "%s", name);
    else if (!strings_contain(&survey->pod_nodes, name))
        strings_add(&survey->host_nodes, "%s", name);
    if (!state.done) {
        strings_add(&survey->unfinished, "%s", name);
        return;
    }
    VEC_FOREACH(line, &state.failed)
        strings_add(&survey->failed, "%s: %s", name, *line);
    VEC_FOREACH(line, &state.kept)
        strings_add(&survey->kept, "%s: %s", name, *line);
}

static void find_nodes(struct uninstall_survey *survey, json_t *nodes, json_t *pods,
                       const char *chart_namespace, const char *request)
{
    JSON_FOREACH(pod, pods) {
        const char *component = json_string_at(pod, "component");

        if (!component || !streq(json_string_at(pod, "namespace"), chart_namespace))
            continue;
        strings_add(&survey->chart_pods, "%s", json_string_at(pod, "name"));
        if (streq(component, "node") || streq(component, "device-plugin"))
            strings_add(&survey->pod_nodes, "%s", json_string_at(pod, "node"));
    }
    JSON_FOREACH(node, nodes) {
        const char *name = json_string_at(node, "metadata.name");

        if (strings_contain(&survey->pod_nodes, name) || annotation(node, LABELS_ANNOTATION) ||
            annotation(node, FABRIC_REPORTS) || annotation(node, UNINSTALL_ANNOTATION)) {
            json_object_set(survey->nodes, name, node);
            read_answer(survey, name, node, request);
        }
    }
}

static void find_gpu_pods(struct uninstall_survey *survey, json_t *pods, json_t *claims)
{
    json_auto_t *has_claim = json_object();

    JSON_FOREACH(users, claims)
        JSON_FOREACH(user, users)
            json_object_set_new(has_claim, json_string_at(user, "uid"), json_true());
    JSON_FOREACH(pod, pods) {
        const char *node = json_string_at(pod, "node");
        /* Where no node daemon runs, a limit is served by another device plugin. */
        bool has_daemon =
            strings_contain(&survey->pod_nodes, node) || strings_contain(&survey->host_nodes, node);

        if ((has_daemon && json_true_at(pod, "asksForGpuInLimits")) ||
            (json_object_get(survey->nodes, node) && json_object_get(has_claim, json_string_at(pod, "uid"))))
            strings_add(&survey->gpu_pods, "%s", json_string_at(pod, "name"));
    }
    strings_sort(&survey->gpu_pods);
}

int uninstall_survey_take(struct kube *kube, const char *chart_namespace, const char *request,
                          struct uninstall_survey *survey, struct error *err)
{
    struct kube_listing lists[] = {
        {.path = "/api/v1/nodes", .keep = keep_node},
        {.path = "/api/v1/pods", .keep = keep_pod},
        {.path = "/apis/resource.k8s.io/v1/resourceclaims", .keep = keep_claim},
    };
    int result = 0;

    kube_list_many(kube, lists, COUNT_OF(lists));
    uninstall_survey_clear(survey);
    survey->nodes = json_object();
    find_nodes(survey, lists[0].items, lists[1].items, chart_namespace, request);
    find_gpu_pods(survey, lists[1].items, lists[2].items);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        /* A cluster without DRA has no claims. */
        if (lists[i].failure.message &&
            !(lists[i].keep == keep_claim && lists[i].failure.code == HTTP_STATUS_NOT_FOUND))
            result = error_set(err, "cannot list %s: %s", lists[i].path, lists[i].failure.message);
        kube_listing_clear(&lists[i]);
    }
    return result;
}

void uninstall_survey_clear(struct uninstall_survey *survey)
{
    json_decref(TAKE(survey->nodes));
    strings_clear(&survey->gpu_pods);
    strings_clear(&survey->chart_pods);
    strings_clear(&survey->pod_nodes);
    strings_clear(&survey->silent);
    strings_clear(&survey->host_nodes);
    strings_clear(&survey->unfinished);
    strings_clear(&survey->failed);
    strings_clear(&survey->kept);
    survey->requested = false;
}
