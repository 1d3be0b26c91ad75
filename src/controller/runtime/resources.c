#include "controller/runtime/resources.h"

#include "kube/path.h"

#define CORE_API "/api/v1"
#define RESOURCE_API "/apis/resource.k8s.io/v1"

static const struct {
    const char *api, *plural;
} resources[KIND_COUNT] = {
    [KIND_POD] = {CORE_API, "pods"},
    [KIND_NODE] = {CORE_API, "nodes"},
    [KIND_NAMESPACE] = {CORE_API, "namespaces"},
    [KIND_LIMIT_RANGE] = {CORE_API, "limitranges"},
    [KIND_DISRUPTION_BUDGET] = {"/apis/policy/v1", "poddisruptionbudgets"},
    [KIND_QUOTA] = {CORE_API, "resourcequotas"},
    [KIND_CLAIM] = {RESOURCE_API, "resourceclaims"},
    [KIND_TEMPLATE] = {RESOURCE_API, "resourceclaimtemplates"},
    [KIND_RESOURCE_SLICE] = {RESOURCE_API, "resourceslices"},
    [KIND_DEVICE_CLASS] = {RESOURCE_API, "deviceclasses"},
    [KIND_WEBHOOK_CONFIG] = {"/apis/admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations"},
    [KIND_SECRET] = {CORE_API, "secrets"},
    [KIND_EVENT] = {CORE_API, "events"},
};

const char *resource_plural(enum api_kind kind)
{
    return resources[kind].plural;
}

char *resource_path(enum api_kind kind, const char *namespace, const char *name)
{
    CLEANUP_FREE char *scope = namespace ? kube_path("/namespaces/%s", namespace) : xstrdup("");
    CLEANUP_FREE char *object = name ? kube_path("/%s", name) : xstrdup("");

    return xasprintf("%s%s/%s%s", resources[kind].api, scope, resources[kind].plural, object);
}
