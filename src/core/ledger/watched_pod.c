#include "core/ledger/watched_pod.h"

#include "base/time_text.h"
#include "core/request/annotations.h"

static json_t *container_ids(json_t *statuses)
{
    json_t *trimmed = json_array();

    JSON_FOREACH(status, statuses)
        json_array_append_new(trimmed, json_build("{s:O*}", "containerID", json_at(status, "containerID")));
    return trimmed;
}

/* The webhook puts a member's size in its environment, which cannot be edited later. */
static uint64_t own_mib(const json_t *container)
{
    uint64_t mib = 0;

    JSON_FOREACH(variable, json_at(container, "env"))
        if (streq(json_string_at(variable, "name"), "GPUCARVE_MEMORY_MIB") &&
            !parse_unsigned(json_string_at(variable, "value"), UINT32_MAX, &mib))
            mib = 0;
    return mib;
}

static uint64_t member_mib(const json_t *pod)
{
    static const char *const lists[] = {"spec.containers", "spec.initContainers"};
    uint64_t sum = 0;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        JSON_FOREACH(container, json_at(pod, lists[i])) {
            if (!json_array_size(json_at(container, "resources.claims")))
                continue;
            if (!own_mib(container))
                return 0;
            sum += own_mib(container);
        }
    return sum;
}

json_t *watched_pod_trim(json_t *pod)
{
    json_t *metadata = json_build(
        "{s:O*, s:O*, s:O*, s:O*, s:O*, s:{s:s*}}", "name", json_at(pod, "metadata.name"), "namespace",
        json_at(pod, "metadata.namespace"), "uid", json_at(pod, "metadata.uid"), "resourceVersion",
        json_at(pod, "metadata.resourceVersion"), "deletionTimestamp",
        json_at(pod, "metadata.deletionTimestamp"), "annotations", KEY_EVICT_WHEN_IDLE, idle_annotation(pod));
    json_t *status =
        json_build("{s:O*, s:o, s:o, s:O*, s:O*}", "phase", json_at(pod, "status.phase"), "containerStatuses",
                   container_ids(json_at(pod, "status.containerStatuses")), "initContainerStatuses",
                   container_ids(json_at(pod, "status.initContainerStatuses")), "resourceClaimStatuses",
                   json_at(pod, "status.resourceClaimStatuses"), "extendedResourceClaimStatus",
                   json_at(pod, "status.extendedResourceClaimStatus"));

    return json_build("{s:o, s:{s:O*}, s:o, s:I}", "metadata", metadata, "spec", "resourceClaims",
                      json_at(pod, "spec.resourceClaims"), "status", status, "memberMiB",
                      (json_int_t)member_mib(pod));
}

bool watched_pod_is_running(const json_t *trimmed)
{
    return streq(json_string_at(trimmed, "status.phase"), "Running") &&
           !json_string_at(trimmed, "metadata.deletionTimestamp");
}

uint64_t watched_pod_member_mib(const json_t *trimmed)
{
    return (uint64_t)json_integer_at(trimmed, "memberMiB");
}

const char *idle_annotation(const json_t *object)
{
    return json_string_value(json_object_get(json_at(object, "metadata.annotations"), KEY_EVICT_WHEN_IDLE));
}

static void take_if_shorter(struct idle_time *time, const char *text, bool of_namespace)
{
    int64_t seconds;

    if (!text)
        return;
    if (!duration_from_text(text, &seconds) || !seconds)
        time->invalid = text;
    else if (!time->ms || seconds * 1000 < time->ms)
        *time = (struct idle_time){seconds * 1000, text, of_namespace, time->invalid};
}

struct idle_time idle_time_of(const char *of_pod, const char *of_namespace)
{
    struct idle_time time = {0};

    take_if_shorter(&time, of_pod, false);
    take_if_shorter(&time, of_namespace, true);
    return time;
}
