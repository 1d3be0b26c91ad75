#include "cli/uninstall_cleanup.h"

#include "base/format.h"
#include "cli/chart_objects.h"
#include "cli/drain_request.h"
#include "core/admission/claim_template.h"
#include "core/api/pod.h"
#include "core/api/reservation.h"
#include "core/budget/charge.h"
#include "core/card/drain.h"
#include "core/card/uninstall.h"
#include "core/dra/claim.h"
#include "core/fabric/protocol.h"
#include "core/fabric/resource_slices.h"
#include "core/policy/labels.h"
#include "core/reconcile/groups.h"

#define DRA_API "/apis/resource.k8s.io/v1"
#define MANAGED_SELECTOR KEY_MANAGED "=true"

struct kind {
    const char *noun, *api, *resource;
    bool (*is_ours)(const json_t *object); /* NULL if the list's selector says all */
};

static int delete_object(struct kube *kube, const struct kind *kind, const json_t *object, struct error *err)
{
    const char *namespace = json_string_at(object, "metadata.namespace"),
               *name = json_string_at(object, "metadata.name");
    CLEANUP_FREE char *rest = namespace ? kube_path("/namespaces/%s/%s/%s", namespace, kind->resource, name)
                                        : kube_path("/%s/%s", kind->resource, name);
    CLEANUP_FREE char *path = xasprintf("%s%s", kind->api, rest);

    if (kube_call_now(kube, KUBE_DELETE, path, NULL, NULL, err) < 0 && err->code != HTTP_STATUS_NOT_FOUND)
        return error_wrap(err, "cannot delete the %s %s", kind->noun, name);
    error_clear(err);
    return 0;
}

/* Returns how many it has deleted. A cluster without DRA answers 404 for those kinds. */
static int delete_all(struct kube *kube, const struct kind *kind, const char *selector_kind,
                      const char *selector, struct error *err)
{
    CLEANUP_FREE char *collection = xasprintf("%s/%s", kind->api, kind->resource);
    CLEANUP_FREE char *path = selector ? path_with(collection, selector_kind, selector) : xstrdup(collection);
    json_auto_t *list = NULL;
    int count = 0;

    if (kube_list_now(kube, path, &list, err) < 0 && err->code != HTTP_STATUS_NOT_FOUND)
        return error_wrap(err, "cannot list the %s", kind->resource);
    error_clear(err);
    JSON_FOREACH(object, json_at(list, "items")) {
        if (kind->is_ours && !kind->is_ours(object))
            continue;
        if (delete_object(kube, kind, object, err) < 0)
            return -1;
        count++;
    }
    return count;
}

static int delete_labelled(struct kube *kube, const struct kind *kind, const char *selector,
                           struct error *err)
{
    int count = delete_all(kube, kind, "labelSelector", selector, err);

    if (count > 0)
        say("Deleted %d %s%s.", count, kind->noun,
            count == 1                    ? ""
            : has_suffix(kind->noun, "s") ? "es"
                                          : "s");
    return count < 0 ? -1 : 0;
}

static int delete_workloads(struct kube *kube, const struct kind *kind, const char *namespace,
                            struct error *err)
{
    CLEANUP_FREE char *path = kube_path("/apis/apps/v1/namespaces/%s/%s?labelSelector=%s", namespace,
                                        kind->resource, CHART_SELECTOR);
    json_auto_t *list = NULL;

    if (kube_list_now(kube, path, &list, err) < 0)
        return error_wrap(err, "cannot list the %s", kind->resource);
    JSON_FOREACH(workload, json_at(list, "items")) {
        if (!chart_component_of_workload(workload))
            continue;
        if (delete_object(kube, kind, workload, err) < 0)
            return -1;
        say("Deleted the %s %s/%s.", kind->noun, namespace, json_string_at(workload, "metadata.name"));
    }
    return 0;
}

int uninstall_delete_workloads(struct kube *kube, const char *namespace, struct error *err)
{
    static const struct kind kinds[] = {
        {"DaemonSet", "/apis/apps/v1", "daemonsets", NULL},
        {"Deployment", "/apis/apps/v1", "deployments", NULL},
    };

    for (size_t i = 0; namespace && i < COUNT_OF(kinds); i++)
        if (delete_workloads(kube, &kinds[i], namespace, err) < 0)
            return -1;
    return 0;
}

static bool is_our_webhook(const json_t *configuration)
{
    return streq(json_string_at(configuration, "metadata.name"), "gpucarve");
}

/* NVIDIA's driver has classes of the same names, so the selectors are compared too. */
static bool is_our_class(const json_t *class)
{
    json_auto_t *ours = claim_device_classes(false);
    const char *name = json_string_at(class, "metadata.name");

    JSON_FOREACH(each, ours)
        if (streq(json_string_at(each, "metadata.name"), name))
            return after_prefix(name, CLASS_NAME) ||
                   json_equal(json_at(each, "spec.selectors"), json_at(class, "spec.selectors"));
    return false;
}

static bool is_unused(const json_t *claim)
{
    return !json_array_size(json_at(claim, "status.reservedFor"));
}

static json_t *others_gates(const json_t *pod)
{
    static const char *const ours[] = {PLANNER_GATE, GROUP_GATE, BUDGET_GATE};
    json_t *gates = json_incref(json_at(pod, "spec.schedulingGates"));

    for (size_t i = 0; i < COUNT_OF(ours); i++) {
        json_auto_t *before = gates;

        gates = gates_without(before, ours[i]);
    }
    return gates;
}

static int lift_gates_of(struct kube *kube, const json_t *pod, struct error *err)
{
    const char *name = json_string_at(pod, "metadata.name");
    CLEANUP_FREE char *path =
        kube_path("/api/v1/namespaces/%s/pods/%s", json_string_at(pod, "metadata.namespace"), name);
    json_t *patch =
        json_build("{s:{s:O},s:{s:o}}", "metadata", "resourceVersion",
                   json_at(pod, "metadata.resourceVersion"), "spec", "schedulingGates", others_gates(pod));

    if (kube_call_now(kube, KUBE_MERGE_PATCH, path, patch, NULL, err) < 0 &&
        err->code != HTTP_STATUS_NOT_FOUND)
        return error_wrap(err, "cannot lift the scheduling gate of the pod %s", name);
    error_clear(err);
    return 0;
}

static int lift_gates(struct kube *kube, struct error *err)
{
    json_auto_t *list = NULL;
    unsigned count = 0;

    if (kube_list_now(kube, "/api/v1/pods?fieldSelector=spec.nodeName%3D", &list, err) < 0)
        return error_wrap(err, "cannot list the pods");
    JSON_FOREACH(pod, json_at(list, "items")) {
        json_auto_t *others = others_gates(pod);

        if (json_array_size(others) == json_array_size(json_at(pod, "spec.schedulingGates")))
            continue;
        if (lift_gates_of(kube, pod, err) < 0)
            return -1;
        count++;
    }
    if (count)
        say("Lifted gpucarve's scheduling gates from %u pod%s.", count, PLURAL(count));
    return 0;
}

static const struct kind resource_slices = {"ResourceSlice", DRA_API, "resourceslices", NULL};

int uninstall_delete_objects(struct kube *kube, struct error *err)
{
    static const struct kind webhook = {"webhook configuration", "/apis/admissionregistration.k8s.io/v1",
                                        "mutatingwebhookconfigurations", is_our_webhook};
    static const struct kind classes = {"DeviceClass", DRA_API, "deviceclasses", is_our_class};
    static const struct kind templates = {"ResourceClaimTemplate", DRA_API, "resourceclaimtemplates", NULL};
    static const struct kind claims = {"unused ResourceClaim", DRA_API, "resourceclaims", is_unused};

    if (delete_labelled(kube, &webhook, NULL, err) < 0 || lift_gates(kube, err) < 0 ||
        delete_labelled(kube, &classes, NULL, err) < 0 ||
        delete_labelled(kube, &templates, MANAGED_SELECTOR, err) < 0 ||
        delete_labelled(kube, &claims, MANAGED_SELECTOR, err) < 0)
        return -1;
    return delete_labelled(kube, &resource_slices, FABRIC_LABEL, err);
}

int uninstall_clean_node(struct kube *kube, json_t *node, struct error *err)
{
    static const char *const keys[] = {LABELS_ANNOTATION,    ORIGINAL_LABELS_ANNOTATION,
                                       DRAIN_ANNOTATION,     DRAIN_STATE_ANNOTATION,
                                       FABRIC_ORDERS,        FABRIC_REPORTS,
                                       UNINSTALL_ANNOTATION, UNINSTALL_STATE_ANNOTATION,
                                       KEY_RESERVED};
    const char *name = json_string_at(node, "metadata.name");
    CLEANUP_FREE char *selector = xasprintf("spec.nodeName=%s,spec.driver=" DRIVER_NAME, name);
    CLEANUP_FREE char *path = kube_path("/api/v1/nodes/%s", name);
    json_auto_t *annotations = json_object();
    const char *key;
    json_t *value;

    json_object_foreach(json_at(node, "metadata.annotations"), key, value)
        if (after_prefix(key, EVICTION_PLAN_PREFIX))
            json_object_set_new(annotations, key, json_null());
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_set_new(annotations, keys[i], json_null());
    if (delete_all(kube, &resource_slices, "fieldSelector", selector, err) < 0 ||
        kube_call_now(kube, KUBE_MERGE_PATCH, path,
                      json_build("{s:{s:o,s:O}}", "metadata", "labels", labels_restore(node), "annotations",
                                 annotations),
                      NULL, err) < 0)
        return error_wrap(err, "cannot clean up node %s", name);
    return 0;
}
