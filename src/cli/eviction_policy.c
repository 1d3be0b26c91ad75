#include "cli/eviction_policy.h"

#include "cli/chart_objects.h"
#include "controller/runtime/options.h"

int eviction_policy_fetch(struct kube *kube, struct eviction_policy *out, struct error *err)
{
    CLEANUP_FREE char *namespace = NULL, *path = NULL;
    json_auto_t *lease = NULL;

    if (chart_find_namespace(kube, &namespace, err) < 0)
        return -1;
    if (!namespace)
        return error_set(err, "gpucarve's chart is not installed in this cluster");
    path = kube_path("/apis/coordination.k8s.io/v1/namespaces/%s/leases/" LEASE_NAME, namespace);
    if (kube_call_now(kube, KUBE_GET, path, NULL, &lease, err) < 0 && err->code != HTTP_STATUS_NOT_FOUND)
        return -1;
    error_clear(err);
    if (eviction_policy_of_lease(lease, out))
        return 0;
    error_format(err, 0, "no controller that can move pods leads in namespace %s", namespace);
    return error_hint(err, "run gpucarve doctor, or upgrade the chart");
}
