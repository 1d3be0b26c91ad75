#include "controller/runtime/events.h"

#include "kube/event.h"

json_t *event_object(const struct pod_event *wanted)
{
    const struct event_subject pod = {.kind = "Pod",
                                      .namespace = json_string_at(wanted->pod, "metadata.namespace"),
                                      .name = json_string_at(wanted->pod, "metadata.name"),
                                      .uid = json_string_at(wanted->pod, "uid")};
    CLEANUP_FREE char *message = one_line(wanted->message);
    CLEANUP_FREE char *identity = xasprintf("%s %s %s", pod.uid, wanted->reason, message);
    json_auto_t *hash = json_digest_printed(identity);
    json_t *event = kube_event_object(NULL, &pod, !wanted->normal, wanted->reason, message);

    json_object_set_new(
        event, "metadata",
        json_build("{s:s+,s:s}", "name", "gpucarve-", json_string_value(hash), "namespace", pod.namespace));
    return event;
}
