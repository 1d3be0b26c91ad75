#include "core/admission/kueue_pod.h"

#include "core/admission/authorship.h"
#include "core/admission/pod_edit.h"
#include "core/api/pod.h"

#define KUEUE_GATE "kueue.x-k8s.io/admission"
#define KEY_ROLE "kueue.x-k8s.io/role-hash"

static bool is_request_variable(const json_t *variable)
{
    return streq(json_string_at(variable, "name"), KUEUE_REQUEST_VARIABLE);
}

const char *kueue_pod_request(const json_t *pod)
{
    JSON_FOREACH(container, json_at(pod, "spec.containers"))
        JSON_FOREACH(variable, json_at(container, "env"))
            if (is_request_variable(variable))
                return json_string_at(variable, "value");
    return NULL;
}

static void remove_request_variable(const json_t *pod)
{
    JSON_FOREACH(container, json_at(pod, "spec.containers")) {
        json_t *env = json_at(container, "env");

        for (size_t i = json_array_size(env); i-- > 0;)
            if (is_request_variable(json_array_get(env, i)))
                json_array_remove(env, i);
    }
}

json_t *claims_beside_request(const json_t *pod, const struct pod_request *request)
{
    json_t *others = json_array();

    JSON_FOREACH(reference, json_at(pod, "spec.resourceClaims"))
        if (!pod_request_owner(request, json_string_at(reference, "name")))
            json_array_append(others, reference);
    return others;
}

/* The pods of one role in a pod group stand in for each other. Kueue takes the role from a hash that includes
 * the names of claims, so each planned pod would have its own: a group could have only 18 pods, and none
 * could be replaced. This hash has the same fields, with the request in place of those names. */
static json_t *role_of(const json_t *pod, const struct pod_request *request)
{
    static const char *const fields[] = {
        "affinity",  "nodeSelector",     "overhead",    "priority",
        "resources", "runtimeClassName", "tolerations", "topologySpreadConstraints",
    };
    json_auto_t *containers = pod_containers(pod);
    json_auto_t *shape = json_build("{s:s, s:o, s:[]}", "request", pod_request_text(pod), "resourceClaims",
                                    claims_beside_request(pod, request), "containers");

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set(shape, fields[i], json_at(json_at(pod, "spec"), fields[i]));
    JSON_FOREACH(container, containers)
        json_array_append_new(
            json_at(shape, "containers"),
            json_build("{s:O?, s:O?, s:b}", "requests", json_at(container, "resources.requests"), "ports",
                       json_at(container, "ports"), "init",
                       container_index >= json_array_size(json_at(pod, "spec.containers"))));
    return json_digest(shape);
}

void kueue_pod_prepare(struct admission *admission, const struct admission_options *options)
{
    json_t *pod = admission->pod, *first = json_array_get(json_at(pod, "spec.containers"), 0);
    const char *request = pod_request_text(pod);

    /* A copy of a stored pod brings the variable along, and may ask for something else. */
    remove_request_variable(pod);
    if (!request || options->claims.flat || !pod_has_gate(pod, KUEUE_GATE))
        return;
    json_array_append_new(json_ensure(first, "env", json_array()),
                          json_build("{s:s, s:s}", "name", KUEUE_REQUEST_VARIABLE, "value", request));
    if (author_wrote_annotation(pod, KEY_ROLE))
        return;

    json_auto_t *role = role_of(pod, &admission->pod_request);

    pod_set_metadata(pod, "annotations", KEY_ROLE, json_string_value(role));
}
