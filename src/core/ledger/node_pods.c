#include "core/ledger/node_pods.h"

#include "core/device_plugin/assignments.h"

static const struct field tenant_fields[] = {
    FIELD(struct tenant, uid, "uid"),
    FIELD(struct tenant, namespace, "namespace"),
    FIELD(struct tenant, name, "name"),
    FIELD_LIST(struct tenant, containers, "containers", string_fields),
    FIELD_LIST(struct tenant, claims, "claims", string_fields),
    {0},
};

static void add_containers(struct tenant *tenant, json_t *statuses)
{
    JSON_FOREACH(status, statuses) {
        const char *id = json_string_at(status, "containerID"), *slash = id ? strrchr(id, '/') : NULL;

        if (slash && slash[1])
            strings_add_once(&tenant->containers, slash + 1);
    }
}

static void add_claim(struct tenant *tenant, const json_t *reference)
{
    if (json_string_at(reference, "resourceClaimName"))
        strings_add_once(&tenant->claims, json_string_at(reference, "resourceClaimName"));
}

tenants tenants_of(json_t *pods)
{
    tenants list = {0};

    JSON_FOREACH(pod, pods) {
        if (pod_is_over(pod) || !json_string_at(pod, "metadata.uid"))
            continue;

        struct tenant *tenant =
            VEC_PUSH(&list, {.uid = xstrdup(json_string_at(pod, "metadata.uid")),
                             .namespace = xstrdup(json_string_at(pod, "metadata.namespace")),
                             .name = xstrdup(json_string_at(pod, "metadata.name"))});

        add_containers(tenant, json_at(pod, "status.containerStatuses"));
        add_containers(tenant, json_at(pod, "status.initContainerStatuses"));
        JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
            add_claim(tenant, reference);
        JSON_FOREACH(status, json_at(pod, "status.resourceClaimStatuses"))
            add_claim(tenant, status);
        add_claim(tenant, json_at(pod, "status.extendedResourceClaimStatus"));
    }
    return list;
}

void tenants_clear(tenants *list)
{
    VEC_FOREACH(tenant, list)
        fields_clear(tenant_fields, tenant);
    VEC_FREE(list);
}

/* A path has the pod's UID, with underscores under systemd, unless the kubelet makes no cgroups for pods. It
 * has the container's ID too, which names static pods as well, but reaches the API server a moment late. */
const struct tenant *tenant_of_cgroups(const tenants *list, const char *cgroups)
{
    CLEANUP_FREE char *dashed = xstrdup(cgroups);

    for (char *at = dashed; (at = strchr(at, '_'));)
        *at = '-';
    VEC_FOREACH(tenant, list) {
        CLEANUP_FREE char *mark = xasprintf("pod%s", tenant->uid);

        if (strstr(dashed, mark))
            return tenant;
        VEC_FOREACH(id, &tenant->containers)
            if (strstr(cgroups, *id))
                return tenant;
    }
    return NULL;
}

bool tenant_has_claim_of(const struct tenant *tenant, const struct grant *grant)
{
    return grant->name && streq(tenant->namespace, grant->namespace) &&
           strings_contain(&tenant->claims, grant->name);
}
