#include "controller/runtime/events.h"

#include "kube/event.h"

json_t *event_for_warning(const struct pod_warning *warning)
{
    const struct event_subject pod = {.kind = "Pod",
                                      .namespace = json_string_at(warning->pod, "metadata.namespace"),
                                      .name = json_string_at(warning->pod, "metadata.name"),
                                      .uid = json_string_at(warning->pod, "uid")};
    CLEANUP_FREE char *message = one_line(warning->message);
    CLEANUP_FREE char *identity = xasprintf("%s %s %s", pod.uid, warning->reason, message);
    json_auto_t *hash = json_digest_printed(identity);
    json_t *event = kube_event_object(NULL, &pod, true, warning->reason, message);

    json_object_set_new(
        event, "metadata",
        json_build("{s:s+,s:s}", "name", "gpucarve-", json_string_value(hash), "namespace", pod.namespace));
    return event;
}
