#include "core/admission/kueue_workload.h"

#include "core/admission/kueue_charge.h"
#include "core/admission/kueue_pod.h"
#include "core/admission/pod_edit.h"

bool is_kueue_workload(const json_t *object)
{
    return after_prefix(json_string_at(object, "apiVersion"), KUEUE_GROUP "/") &&
           streq(json_string_at(object, "kind"), "Workload");
}

/* Each amount replaces any of that name, which an earlier admission has set. */
static void charge_in_place_of_claims(json_t *template, const struct pod_request *request)
{
    json_t *spec = json_at(template, "spec");
    json_auto_t *others = claims_beside_request(template, request);
    json_auto_t *missing = kueue_missing_charge(template, request);

    if (json_array_size(others))
        json_object_set(spec, "resourceClaims", others);
    else if (request->containers.count)
        json_object_del(spec, "resourceClaims");
    if (json_object_size(missing))
        json_object_update(json_ensure(spec, "overhead", json_object()), missing);
}

static bool uses_claim(const json_t *template, const char *name)
{
    json_auto_t *containers = pod_containers(template);

    JSON_FOREACH(container, containers)
        JSON_FOREACH(claim, json_at(container, "resources.claims"))
            if (streq(json_string_at(claim, "name"), name))
                return true;
    return false;
}

/* Whether the template is the spec of a rewritten pod. A Job's template that was copied from one has its
 * annotation too, and the Job's pods are rewritten anew. The caller clears `out`. */
static bool read_rewritten(const json_t *template, struct pod_request *out)
{
    ERROR(ignored);

    return !pod_request_text(template) &&
           pod_request_parse(kueue_pod_request(template), out, &ignored) == 0 && out->containers.count &&
           uses_claim(template, out->containers.items[0].claim);
}

static void admit_template(json_t *template, const struct admission_options *options)
{
    CLEANUP(pod_request_clear) struct pod_request recorded = {0};
    CLEANUP(admission_clear) struct admission admission = {0};
    ERROR(ignored);

    if (read_rewritten(template, &recorded))
        charge_in_place_of_claims(template, &recorded);
    else if (admission_decide(template, options, &admission, &ignored) == 0)
        charge_in_place_of_claims(template, &admission.pod_request);
}

json_t *kueue_workload_admit(const json_t *workload, const struct admission_options *options)
{
    json_t *admitted = json_deep_copy(workload);

    JSON_FOREACH(pod_set, json_at(admitted, "spec.podSets"))
        if (json_is_object(json_at(pod_set, "template")))
            admit_template(json_at(pod_set, "template"), options);
    return admitted;
}

/* Kueue writes a Workload anew when its Job changes, and forbids that once it has quota. The filter for pods
 * calls its pod `object`, so here each template has that name. */
char *filter_for_kueue_workloads(const char *pod_filter)
{
    return xasprintf("(oldObject == null || (!oldObject.?status.?admission.hasValue() && "
                     "object.?spec.?podSets != oldObject.?spec.?podSets)) && "
                     "object.?spec.?podSets.orValue([]).map(s, s.?template.orValue({})).exists(object, %s || "
                     "object.?spec.?containers.orValue([]).exists(c, c.?env.orValue([]).exists(v, "
                     "v.name == '" KUEUE_REQUEST_VARIABLE "')))",
                     pod_filter);
}
