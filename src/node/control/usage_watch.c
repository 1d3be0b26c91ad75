#include "node/control/usage_watch.h"

#include "gpu/cgroup.h"
#include "gpu/gpu.h"
#include "kube/informer.h"
#include "node/control/namespace_cache.h"
#include "node/control/usage_actions.h"
#include "node/state/card_state.h"

#include <malloc.h>
#include <sys/param.h>

/* A namespace is read this often, and in every round while one of its pods has been warned. */
#define NAMESPACE_ROUNDS 12
/* An eviction that rests on a namespace's value needs one that is at most this old. */
#define NAMESPACE_FRESH_ROUNDS 3

/* It is kept while its NVML call is open, which for a hung card outlasts the round. */
struct measurement {
    struct usage_watch *watch;
    char *uuid;
    bool asking, awaited, measured;
    struct traced_reading reading;
};

struct usage_watch {
    struct node_state *node;
    struct timer *timer;
    struct informer *informer; /* of the node's pods, while there are grants */
    struct namespace_cache *namespaces;
    VEC(struct pod_record *) records;
    VEC(struct measurement *) measurements;
    bool open;      /* a round has begun */
    node_pods pods; /* as that found them */
};

/* A running pod that has pieces. It lasts until the loop runs. */
struct subject {
    json_t *object;
    struct pod_record *record;
    pod_devices devices;
    struct idle_time idle_time;
    bool confirmed;
};

static void subject_clear(struct subject *subject)
{
    VEC_FREE(&subject->devices);
}

static struct pod_record *record_of(struct usage_watch *watch, const struct node_pod *pod)
{
    VEC_FOREACH(record, &watch->records)
        if (streq((*record)->uid, pod->uid))
            return *record;
    return *VEC_PUSH(&watch->records, pod_record_new(watch->node->env, pod));
}

/* For any other pod, the result has no devices. */
static struct subject subject_of(struct usage_watch *watch, const struct node_pod *pod)
{
    const struct node_state *node = watch->node;
    int64_t round_ms = node->env->options->usage_ms;
    CLEANUP_FREE char *key = xasprintf("%s/%s", pod->namespace, pod->name);
    struct subject subject = {.object = json_object_get(informer_objects(watch->informer), key)};

    if (!watched_pod_is_running(subject.object) ||
        !streq(json_string_at(subject.object, "metadata.uid"), pod->uid))
        return subject;
    subject.devices = pod_devices_of(pod, watched_pod_member_mib(subject.object), node->grants.list.items,
                                     node->grants.list.count);
    if (!subject.devices.count)
        return subject;
    subject.record = record_of(watch, pod);

    struct namespace_value value = namespace_idle_annotation(
        watch->namespaces, pod->namespace,
        subject.record->idle.warned_at ? round_ms / 2 : NAMESPACE_ROUNDS * round_ms);

    subject.idle_time = idle_time_of(idle_annotation(subject.object), value.text);
    subject.confirmed =
        !subject.idle_time.of_namespace || now_ms() - value.read_ms <= NAMESPACE_FRESH_ROUNDS * round_ms;
    return subject;
}

static struct measurement *find_measurement(const struct usage_watch *watch, const char *uuid)
{
    VEC_FOREACH(measurement, &watch->measurements)
        if (streq((*measurement)->uuid, uuid))
            return *measurement;
    return NULL;
}

static struct device_usage usage_of(const struct usage_watch *watch, const char *uid,
                                    const struct pod_device *device)
{
    const struct card_state *state = node_find_card(watch->node, device->card);
    const struct measurement *measurement = find_measurement(watch, device->card);

    return device_usage_of(uid, device, state ? &state->record.card : NULL,
                           measurement && measurement->measured ? &measurement->reading : NULL);
}

static void judge(struct usage_watch *watch, const struct node_pod *pod)
{
    CLEANUP(subject_clear) struct subject subject = subject_of(watch, pod);
    const struct pod_device *exceeded = NULL;
    struct device_usage total = {0}, excess = {0};

    if (!subject.record)
        return;
    VEC_FOREACH(device, &subject.devices) {
        struct device_usage usage = usage_of(watch, pod->uid, device);

        if (device->size_mib && usage.used_mib > device->size_mib) {
            exceeded = device;
            excess = usage;
        }
        total = (struct device_usage){total.used_mib + usage.used_mib, total.processes + usage.processes,
                                      MAX(total.activity, usage.activity),
                                      total.doubt ? total.doubt : usage.doubt};
    }
    subject.record->seen = true;
    act_on_excess(subject.record, subject.object, exceeded, &excess);
    act_on_idleness(subject.record, subject.object, &subject.idle_time, subject.confirmed, &total);
}

static void measurement_free(struct measurement *measurement)
{
    traced_reading_clear(&measurement->reading);
    free(measurement->uuid);
    free(measurement);
}

/* So no time counts in which a pod was not measured. A record stays until its eviction has been answered. */
static void forget_unseen_pods(struct usage_watch *watch)
{
    for (size_t i = watch->records.count; i-- > 0;) {
        struct pod_record *record = watch->records.items[i];

        if (TAKE(record->seen))
            continue;
        record->idle = (struct idle_clock){0};
        record->excess_readings = 0;
        if (!record->call) {
            pod_record_free(record);
            VEC_REMOVE(&watch->records, &watch->records.items[i]);
        }
    }
}

static void end_round(struct usage_watch *watch)
{
    /* While grants are missing, a pod may have more than they show. */
    VEC_FOREACH(pod, &watch->pods)
        if (!grant_table_is_incomplete(&watch->node->grants))
            judge(watch, pod);
    forget_unseen_pods(watch);
    for (size_t i = watch->measurements.count; i-- > 0;) {
        watch->measurements.items[i]->awaited = false;
        if (!watch->measurements.items[i]->asking) {
            measurement_free(watch->measurements.items[i]);
            VEC_REMOVE(&watch->measurements, &watch->measurements.items[i]);
        }
    }
    namespace_cache_trim(watch->namespaces);
    node_pods_clear(&watch->pods);
    watch->open = false;
}

static void end_round_if_complete(struct usage_watch *watch)
{
    VEC_FOREACH(measurement, &watch->measurements)
        if ((*measurement)->awaited)
            return;
    if (watch->open)
        end_round(watch);
}

/* The MPS server runs in a pod too, and is no neighbour. */
static const char *uid_if_has_pieces(const struct usage_watch *watch, const struct node_pod *pod)
{
    VEC_FOREACH(grant, &watch->node->grants.list)
        if (pod && node_pod_has_grant(pod, *grant))
            return pod->uid;
    return NULL;
}

static void on_measured(struct utilization *utilization, UNUSED const struct error *failure, void *context)
{
    struct measurement *measurement = context;
    struct usage_watch *watch = measurement->watch;
    struct traced_reading *reading = &measurement->reading;

    measurement->asking = false;
    if (TAKE(measurement->awaited) && utilization) {
        measurement->measured = true;
        reading->utilization = TAKE(*utilization);
        VEC_FOREACH(process, &reading->utilization.processes) {
            CLEANUP_FREE char *cgroups = cgroups_of_process(process->pid);
            const struct node_pod *pod = cgroups ? node_pod_of_cgroups(&watch->pods, cgroups) : NULL;

            VEC_PUSH(&reading->processes, {*process, xstrdup(uid_if_has_pieces(watch, pod)), !cgroups});
        }
    }
    end_round_if_complete(watch);
}

/* A card whose last answer came too late sits out a round, so that the work in that answer is not overlooked.
 */
static void measure(struct usage_watch *watch, const char *uuid)
{
    const struct card_state *state = node_find_card(watch->node, uuid);

    if (!state || state->record.card.failure || find_measurement(watch, uuid))
        return;

    struct measurement *measurement =
        NEW(struct measurement, .watch = watch, .uuid = xstrdup(uuid), .asking = true, .awaited = true);

    VEC_PUSH(&watch->measurements, measurement);
    gpu_measure_since_last(watch->node->env->gpu, uuid, on_measured, measurement);
}

/* Each round takes the pods as they are then. */
static void on_pods_changed(UNUSED void *context)
{
}

static void follow_pods(struct usage_watch *watch)
{
    const struct node_env *env = watch->node->env;
    json_auto_t *pods = json_array();
    const char *key;
    json_t *pod;

    if (!watch->node->grants.list.count) {
        if (watch->informer) {
            informer_free(TAKE(watch->informer));
            malloc_trim(0);
        }
        return;
    }
    if (!watch->informer) {
        CLEANUP_FREE char *path =
            kube_path("/api/v1/pods?fieldSelector=spec.nodeName=%s", env->options->name);

        watch->informer = informer_new(env->kube, path,
                                       &(struct informer_handlers){watched_pod_trim, on_pods_changed, watch});
    }
    json_object_foreach(informer_objects(watch->informer), key, pod)
        json_array_append(pods, pod);
    watch->pods = node_pods_of(pods);
}

static void begin_round(void *context)
{
    struct usage_watch *watch = context;

    if (watch->open)
        end_round(watch);
    watch->open = true;
    follow_pods(watch);
    VEC_FOREACH(pod, &watch->pods) {
        CLEANUP(subject_clear) struct subject subject = subject_of(watch, pod);

        VEC_FOREACH(device, &subject.devices)
            if (device->size_mib || subject.idle_time.ms)
                measure(watch, device->card);
    }
    end_round_if_complete(watch);
    timer_set(watch->timer, watch->node->env->options->usage_ms);
}

struct usage_watch *usage_watch_new(struct node_state *node)
{
    struct usage_watch *watch =
        NEW(struct usage_watch, .node = node, .namespaces = namespace_cache_new(node->env->kube));

    watch->timer = timer_new(node->env->loop, begin_round, watch);
    timer_set(watch->timer, node->env->options->usage_ms);
    return watch;
}

void usage_watch_free(struct usage_watch *watch)
{
    if (!watch)
        return;
    VEC_FOREACH(record, &watch->records)
        pod_record_free(*record);
    VEC_FREE(&watch->records);
    VEC_FOREACH(measurement, &watch->measurements)
        measurement_free(*measurement);
    VEC_FREE(&watch->measurements);
    node_pods_clear(&watch->pods);
    namespace_cache_free(watch->namespaces);
    informer_free(watch->informer);
    timer_free(watch->timer);
    free(watch);
}
