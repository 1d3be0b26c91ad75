/* Passes on what events and the pod's status say: what its node warned of, and why it was ended. */
#include "view/why.h"

#include "base/time_text.h"
#include "core/cluster/trimmed_objects.h"

static int64_t time_of(const json_t *event)
{
    return timestamp_seconds(json_string_at(event, "lastTimestamp"));
}

json_t *latest_event(json_t *events, const char *const *reasons)
{
    json_t *latest = NULL;

    JSON_FOREACH(event, events) {
        const char *time = json_string_at(event, "lastTimestamp"),
                   *best = json_string_at(latest, "lastTimestamp");

        for (const char *const *reason = reasons; *reason; reason++)
            if (streq(json_string_at(event, "reason"), *reason) && json_string_at(event, "message") &&
                (!time || !best || strcmp(time, best) >= 0))
                latest = event;
    }
    return latest;
}

const char *why_event_message(const struct why_input *input, const char *reason)
{
    return json_string_at(latest_event(input->events, (const char *const[]){reason, NULL}), "message");
}

void why_quote(struct why_answer *answer, const char *message)
{
    text_add(&answer->text, " %s%s", message, has_suffix(message, ".") ? "" : ".");
}

/* An event does not say whether its cause is still there, so each comes with its time. */
void why_add_warnings(const struct why_input *input, struct why_answer *answer)
{
    static const struct {
        const char *reason, *ended_by;
    } warnings[] = {
        {"GPUFault", NULL},
        {"OfferGone", NULL},
        {"MPSSupervisorDown", NULL},
        {"MPSSingleUser", NULL},
        {"GPUMemoryExceeded", NULL},
        {"GPUMemoryLimitNotSet", NULL},
        {"GPUIdle", "GPUIdleEvictionCancelled"},
        {"GPUIdleTimeInvalid", NULL},
        {"GPUEvictionRefused", NULL},
    };

    for (size_t i = 0; i < COUNT_OF(warnings); i++) {
        const json_t *event = latest_event(input->events, (const char *const[]){warnings[i].reason, NULL});
        const json_t *end = latest_event(input->events, (const char *const[]){warnings[i].ended_by, NULL});
        const char *time = json_string_at(event, "lastTimestamp");

        if (!event || (end && time_of(end) >= time_of(event)))
            continue;
        text_add(&answer->text, " Its node warned%s%s:", time ? " at " : "", time ? time : "");
        why_quote(answer, json_string_at(event, "message"));
    }
}

const char *eviction_cause(json_t *events)
{
    static const char *const reasons[] = {"Preempted", "Moved", "GPULost", "OfferGone", "GPUEvicted", NULL};

    return json_string_at(latest_event(events, reasons), "message");
}

void why_add_end(const struct why_input *input, struct why_answer *answer)
{
    const json_t *disruption = object_condition(input->pod, "DisruptionTarget");
    const char *cause = eviction_cause(input->events);

    if (!cause && streq(json_string_at(disruption, "status"), "True"))
        cause = json_string_at(disruption, "message");
    if (!cause)
        cause = json_string_at(input->pod, "status.message");
    if (cause) {
        why_quote(answer, cause);
        return;
    }
    JSON_FOREACH(status, json_at(input->pod, "status.containerStatuses"))
        if (json_integer_at(status, "state.terminated.exitCode") && json_string_at(status, "name"))
            text_add(&answer->text, " Its container \"%s\" exited with %d.", json_string_at(status, "name"),
                     (int)json_integer_at(status, "state.terminated.exitCode"));
}
