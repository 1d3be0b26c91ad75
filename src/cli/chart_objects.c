#include "cli/chart_objects.h"

#define NODE_BINDING "gpucarve-node"

int chart_find_namespace(struct kube *kube, char **out, struct error *err)
{
    json_auto_t *binding = NULL;

    if (kube_call_now(kube, KUBE_GET, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/" NODE_BINDING,
                      NULL, &binding, err) < 0 &&
        err->code != HTTP_STATUS_NOT_FOUND)
        return error_wrap(err, "cannot read the ClusterRoleBinding " NODE_BINDING);
    error_clear(err);
    JSON_FOREACH(subject, json_at(binding, "subjects"))
        if (streq(json_string_at(subject, "kind"), "ServiceAccount") &&
            streq(json_string_at(subject, "name"), NODE_BINDING))
            replace_string(out, json_string_at(subject, "namespace"));
    return 0;
}

/* `rest` gets what follows "gpucarve-COMPONENT" in the object's name. */
static const char *component_of(const json_t *object, const char **rest)
{
    static const char *const components[] = {"node", "device-plugin", "mps", "controller"};
    const json_t *labels = json_at(object, "metadata.labels");
    const char *label = json_string_value(json_object_get(labels, "app.kubernetes.io/component")),
               *name = json_string_at(object, "metadata.name");

    name = name ? after_prefix(name, "gpucarve-") : NULL;
    if (!name || !streq(json_string_value(json_object_get(labels, "app.kubernetes.io/name")), "gpucarve"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(components); i++)
        if (streq(label, components[i]) && (*rest = after_prefix(name, components[i])))
            return components[i];
    return NULL;
}

const char *chart_component_of_workload(const json_t *workload)
{
    const char *rest = NULL, *component = component_of(workload, &rest);

    return component && !*rest ? component : NULL;
}

const char *chart_component_of_pod(const json_t *pod)
{
    const char *rest = NULL, *component = component_of(pod, &rest);

    return component && *rest == '-' ? component : NULL;
}
