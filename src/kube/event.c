#include "kube/event.h"

#include <time.h>

json_t *kube_event_object(const char *node, const struct event_subject *subject, bool warning,
                          const char *reason, const char *message)
{
    char now[sizeof("2006-01-02T15:04:05Z")];

    strftime(now, sizeof(now), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));

    json_t *about = json_build("{s:s, s:s, s:o*, s:o*, s:o*}", "apiVersion", "v1", "kind", subject->kind,
                               "namespace", json_from_text(subject->namespace), "name",
                               json_from_text(subject->name), "uid", json_from_text(subject->uid));
    json_t *source = json_build("{s:s, s:o*}", "component", "gpucarve", "host", json_from_text(node));

    return json_build("{s:{s:s}, s:o, s:o, s:s, s:s, s:o, s:s, s:s, s:i}", "metadata", "generateName",
                      "gpucarve-", "involvedObject", about, "source", source, "type",
                      warning ? "Warning" : "Normal", "reason", reason, "message", json_from_text(message),
                      "firstTimestamp", now, "lastTimestamp", now, "count", 1);
}

void kube_event(struct kube *kube, const char *node, const struct event_subject *subject, bool warning,
                const char *reason, const char *message)
{
    /* An Event about an object that has no namespace belongs in "default". */
    CLEANUP_FREE char *path =
        kube_path("/api/v1/namespaces/%s/events", subject->namespace ? subject->namespace : "default");

    kube_call(kube, KUBE_POST, path, kube_event_object(node, subject, warning, reason, message), NULL, NULL);
}
