#include "core/ledger/node_pods.h"

#include "core/api/pod.h"

#include <sys/param.h>

static const struct field node_pod_fields[] = {
    FIELD(struct node_pod, uid, "uid"),
    FIELD(struct node_pod, namespace, "namespace"),
    FIELD(struct node_pod, name, "name"),
    FIELD_LIST(struct node_pod, containers, "containers", string_fields),
    FIELD_LIST(struct node_pod, claims, "claims", string_fields),
    {0},
};

static void add_containers(struct node_pod *node_pod, json_t *statuses)
{
    JSON_FOREACH(status, statuses) {
        const char *id = json_string_at(status, "containerID"), *slash = id ? strrchr(id, '/') : NULL;

        if (slash && slash[1])
            strings_add_once(&node_pod->containers, slash + 1);
    }
}

static void add_claim(struct node_pod *node_pod, const json_t *reference)
{
    if (json_string_at(reference, "resourceClaimName"))
        strings_add_once(&node_pod->claims, json_string_at(reference, "resourceClaimName"));
}

node_pods node_pods_of(json_t *pods)
{
    node_pods list = {0};

    JSON_FOREACH(pod, pods) {
        if (pod_has_ended(pod) || !json_string_at(pod, "metadata.uid"))
            continue;

        struct node_pod *node_pod =
            VEC_PUSH(&list, {.uid = xstrdup(json_string_at(pod, "metadata.uid")),
                             .namespace = xstrdup(json_string_at(pod, "metadata.namespace")),
                             .name = xstrdup(json_string_at(pod, "metadata.name"))});

        add_containers(node_pod, json_at(pod, "status.containerStatuses"));
        add_containers(node_pod, json_at(pod, "status.initContainerStatuses"));
        JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
            add_claim(node_pod, reference);
        JSON_FOREACH(status, json_at(pod, "status.resourceClaimStatuses"))
            add_claim(node_pod, status);
        add_claim(node_pod, json_at(pod, "status.extendedResourceClaimStatus"));
    }
    return list;
}

void node_pods_clear(node_pods *list)
{
    VEC_FOREACH(node_pod, list)
        fields_clear(node_pod_fields, node_pod);
    VEC_FREE(list);
}

static size_t position_of(const char *part, const char *text)
{
    const char *found = strstr(text, part);

    return found ? (size_t)(found - text) : SIZE_MAX;
}

/* A path has the pod's UID, with underscores under systemd, unless the kubelet makes no cgroups for pods. It
 * has the container's ID too, which names static pods as well, but reaches the API server a moment late. A
 * container may give any name to a cgroup below its own, so the first match counts. */
const struct node_pod *node_pod_of_cgroups(const node_pods *list, const char *cgroups)
{
    CLEANUP_FREE char *dashed = xstrdup(cgroups);
    const struct node_pod *found = NULL;
    size_t first = SIZE_MAX;

    for (char *at = dashed; (at = strchr(at, '_'));)
        *at = '-';
    VEC_FOREACH(node_pod, list) {
        CLEANUP_FREE char *mark = xasprintf("pod%s", node_pod->uid);
        size_t position = position_of(mark, dashed);

        VEC_FOREACH(id, &node_pod->containers)
            position = MIN(position, position_of(*id, cgroups));
        if (position < first) {
            first = position;
            found = node_pod;
        }
    }
    return found;
}

bool node_pod_has_claim_of(const struct node_pod *node_pod, const struct grant *grant)
{
    return grant->name && streq(node_pod->namespace, grant->namespace) &&
           strings_contain(&node_pod->claims, grant->name);
}

bool node_pod_has_grant(const struct node_pod *node_pod, const struct grant *grant)
{
    VEC_FOREACH(user, &grant->pods)
        if (streq(user->uid, node_pod->uid))
            return true;
    return node_pod_has_claim_of(node_pod, grant);
}
