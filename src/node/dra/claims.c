#include "node/dra/claims.h"

#include "core/api/names.h"
#include "kube/path.h"

char *claim_path(const char *namespace, const char *name)
{
    return kube_path("/apis/resource.k8s.io/v1/namespaces/%s/resourceclaims/%s", namespace, name);
}

static void add_path(strings *paths, const json_t *pod, const json_t *reference)
{
    const char *namespace = json_string_at(pod, "metadata.namespace");
    const char *name = json_string_at(reference, "resourceClaimName");
    CLEANUP_FREE char *path = namespace && name ? claim_path(namespace, name) : NULL;

    if (path)
        strings_add_once(paths, path);
}

void claim_paths_of_pod(const json_t *pod, strings *paths)
{
    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
        add_path(paths, pod, reference);
    JSON_FOREACH(status, json_at(pod, "status.resourceClaimStatuses"))
        add_path(paths, pod, status);
    add_path(paths, pod, json_at(pod, "status.extendedResourceClaimStatus"));
}

bool claim_is_in_use(const json_t *claim)
{
    JSON_FOREACH(result, json_at(claim, "status.allocation.devices.results"))
        if (streq(json_string_at(result, "driver"), DRIVER_NAME))
            return json_array_size(json_at(claim, "status.reservedFor")) > 0;
    return false;
}

char *node_resource_slices_path(const char *node)
{
    return kube_path(
        "/apis/resource.k8s.io/v1/resourceslices?fieldSelector=spec.nodeName=%s,spec.driver=" DRIVER_NAME,
        node);
}
