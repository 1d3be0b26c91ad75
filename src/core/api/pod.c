#include "core/api/pod.h"

bool pod_has_ended(const json_t *pod)
{
    const char *phase = json_string_at(pod, "status.phase");

    return streq(phase, "Succeeded") || streq(phase, "Failed");
}
