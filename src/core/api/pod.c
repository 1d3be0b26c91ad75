#include "core/api/pod.h"

bool pod_has_ended(const json_t *pod)
{
    const char *phase = json_string_at(pod, "status.phase");

    return streq(phase, "Succeeded") || streq(phase, "Failed");
}

bool pod_has_gate(const json_t *pod, const char *gate)
{
    JSON_FOREACH(each, json_at(pod, "spec.schedulingGates"))
        if (streq(json_string_at(each, "name"), gate))
            return true;
    return false;
}

json_t *gates_without(json_t *gates, const char *gate)
{
    json_t *others = json_array();

    JSON_FOREACH(each, gates)
        if (!streq(json_string_at(each, "name"), gate))
            json_array_append(others, each);
    return others;
}

void pod_set_gate(json_t *pod, const char *gate, bool gated)
{
    if (pod_has_gate(pod, gate) == gated)
        return;

    json_t *gates = gates_without(json_at(pod, "spec.schedulingGates"), gate);

    if (gated)
        json_array_append_new(gates, json_build("{s:s}", "name", gate));
    json_object_set_new(json_at(pod, "spec"), "schedulingGates", gates);
}
