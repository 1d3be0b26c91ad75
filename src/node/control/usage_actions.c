#include "node/control/usage_actions.h"

#include "base/format.h"
#include "base/log.h"
#include "core/request/annotations.h"

#include <inttypes.h>

/* One reading could have traced a PID that has just passed to another process. */
#define EXCESS_READINGS 2
#define EXCESS_REMINDER_MS 600000
#define ROUNDS_AFTER_REFUSAL 6

struct pod_record *pod_record_new(const struct node_env *env, const struct node_pod *pod)
{
    return NEW(struct pod_record, .env = env, .uid = xstrdup(pod->uid), .namespace = xstrdup(pod->namespace),
               .name = xstrdup(pod->name));
}

void pod_record_free(struct pod_record *record)
{
    call_cancel(record->call);
    free(record->uid);
    free(record->namespace);
    free(record->name);
    free(record->why);
    strings_clear(&record->told_doubts);
    free(record);
}

static struct event_subject subject_of(const struct pod_record *record)
{
    return (struct event_subject){"Pod", record->namespace, record->name, record->uid};
}

PRINTF(4, 5)
static void tell(const struct pod_record *record, bool warning, const char *reason, const char *format, ...)
{
    struct event_subject subject = subject_of(record);
    CLEANUP(text_clear) struct text message = {0};
    va_list args;

    va_start(args, format);
    text_vadd(&message, format, args);
    va_end(args);
    log_info("pod %s/%s: %s", record->namespace, record->name, message.data);
    kube_event(record->env->kube, record->env->options->name, &subject, warning, reason, message.data);
}

static void on_warned(json_t *event, const struct error *failure, void *context)
{
    struct pod_record *record = context;

    record->call = NULL;
    if (failure) {
        log_warning("cannot warn pod %s/%s: %s", record->namespace, record->name, failure->message);
        return;
    }
    log_info("pod %s/%s: %s", record->namespace, record->name, json_string_at(event, "message"));
    *record->stored_at = now_ms();
}

/* If it is not stored, `*stored_at` stays as it is, and so the next reading warns again. */
static void warn(struct pod_record *record, const char *reason, const char *message, int64_t *stored_at)
{
    struct event_subject subject = subject_of(record);
    CLEANUP_FREE char *path = kube_path("/api/v1/namespaces/%s/events", record->namespace);
    json_auto_t *event = kube_event_object(record->env->options->name, &subject, true, reason, message);

    if (record->call)
        return;
    record->stored_at = stored_at;
    record->call =
        call_start(record->env->kube,
                   &(struct call_options){
                       .verb = KUBE_POST, .path = path, .body = event, .done = on_warned, .context = record});
}

static void on_evicted(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct pod_record *record = context;

    record->call = NULL;
    /* The pod has changed or gone. The next reading judges it as it is now. */
    if (failure && (failure->code == HTTP_STATUS_CONFLICT || failure->code == HTTP_STATUS_NOT_FOUND))
        return;
    record->evict_after = now_ms() + ROUNDS_AFTER_REFUSAL * record->env->options->usage_ms;
    if (!failure)
        tell(record, true, "GPUEvicted", "Evicted, as %s", record->why);
    else if (!record->told_refusal)
        tell(record, true, "GPUEvictionRefused",
             "The pod is to be evicted, as %s. That is tried again, after: %s", record->why,
             failure->message);
    record->told_refusal = failure != NULL;
}

static void evict(struct pod_record *record, const json_t *pod, const char *why)
{
    if (record->call || now_ms() < record->evict_after)
        return;

    CLEANUP_FREE char *path =
        kube_path("/api/v1/namespaces/%s/pods/%s/eviction", record->namespace, record->name);
    json_auto_t *eviction =
        json_build("{s:s, s:s, s:{s:s}, s:{s:{s:s, s:O*}}}", "apiVersion", "policy/v1", "kind", "Eviction",
                   "metadata", "name", record->name, "deleteOptions", "preconditions", "uid", record->uid,
                   "resourceVersion", json_at(pod, "metadata.resourceVersion"));

    replace_string(&record->why, why);
    record->call = call_start(record->env->kube, &(struct call_options){.verb = KUBE_POST,
                                                                        .path = path,
                                                                        .body = eviction,
                                                                        .fails_when_throttled = true,
                                                                        .done = on_evicted,
                                                                        .context = record});
}

void act_on_excess(struct pod_record *record, const json_t *pod, const struct pod_device *device,
                   const struct device_usage *usage)
{
    bool evicts = record->env->options->evict_overuse;

    record->excess_readings = device ? record->excess_readings + 1 : 0;
    if (!device || record->excess_readings < EXCESS_READINGS)
        return;

    CLEANUP_FREE char *fact = xasprintf(
        "its %u process%s %" PRIu64 " MiB of %s, and its size is %" PRIu64 " MiB", usage->processes,
        usage->processes == 1 ? " uses" : "es use", usage->used_mib, device->card, device->size_mib);
    CLEANUP_FREE char *message = xasprintf(
        "The pod takes GPU memory from its neighbours: %s. %s", fact,
        evicts ? "It will be evicted" : "Ask for more, or divide GPUCARVE_MEMORY_MIB among the processes");

    if (!record->excess_warned_at || now_ms() - record->excess_warned_at >= EXCESS_REMINDER_MS)
        warn(record, "GPUMemoryExceeded", message, &record->excess_warned_at);
    else if (evicts)
        evict(record, pod, fact);
}

/* "45s" or "15m", with seconds rounded up. */
static char *short_duration(int64_t ms)
{
    return ms < 120000 ? xasprintf("%" PRId64 "s", (ms + 999) / 1000) : xasprintf("%" PRId64 "m", ms / 60000);
}

static void warn_of_idleness(struct pod_record *record, const struct idle_time *time)
{
    CLEANUP_FREE char *idle = short_duration(now_ms() - record->idle.idle_since);
    CLEANUP_FREE char *notice = short_duration(idle_notice_ms(time->ms));
    CLEANUP_FREE char *message =
        xasprintf("The pod has done no GPU work for %s. Unless it does some, it will be evicted in about %s, "
                  "as %s has " KEY_EVICT_WHEN_IDLE ": %s",
                  idle, notice, time->of_namespace ? "its namespace" : "it", time->text);

    warn(record, "GPUIdle", message, &record->idle.warned_at);
}

static void call_off(struct pod_record *record)
{
    tell(record, false, "GPUIdleEvictionCancelled",
         "The pod is no longer about to be evicted for being idle");
}

void act_on_idleness(struct pod_record *record, const json_t *pod, const struct idle_time *time,
                     bool confirmed, const struct device_usage *usage)
{
    if (time->invalid && !record->told_invalid) {
        CLEANUP_FREE char *value = shortened(printable(time->invalid));

        tell(record, true, "GPUIdleTimeInvalid",
             KEY_EVICT_WHEN_IDLE ": \"%s\" on the pod or its namespace is ignored, as it is not a length of "
                                 "time. Write, for example, \"30m\", \"2h\" or \"1d\"",
             value);
    }
    record->told_invalid = time->invalid != NULL;
    if (!time->ms) {
        if (TAKE(record->idle).warned_at)
            call_off(record);
        return;
    }

    CLEANUP_FREE char *why = xasprintf("it has done no GPU work for %s", time->text);

    switch (idle_clock_advance(&record->idle, usage, time->ms, now_ms())) {
    case IDLE_WARN:
        warn_of_idleness(record, time);
        break;
    case IDLE_EVICT:
        if (confirmed)
            evict(record, pod, why);
        break;
    case IDLE_CALL_OFF:
        call_off(record);
        break;
    case IDLE_CANNOT_MEASURE:
        if (strings_add_once(&record->told_doubts, usage->doubt))
            tell(record, false, "GPUIdleUnknown",
                 "The pod is not evicted for being idle while its use cannot be measured: %s", usage->doubt);
        break;
    case IDLE_WAIT:
        break;
    }
}
