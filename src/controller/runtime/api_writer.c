#include "controller/runtime/api_writer.h"

#include "base/log.h"
#include "controller/runtime/events.h"
#include "controller/runtime/resources.h"

#include <time.h>

/* How long the cache may take to show a write before that is sent again. */
#define LAG_MS 2000
#define CONFLICTS_BEFORE_EVENT 3
#define FIRST_RETRY_MS 500
#define RETRY_MAX_MS 30000
/* The API server keeps an event for an hour, so one whose cause lasts must be raised again. */
#define WARNING_REPEAT_MS 600000
/* A loop asks for a normal event until the write that it tells of is done, which can take long in a burst. */
#define NORMAL_EVENT_REPEAT_MS 30000
/* The queue keeps the API server busy between two runs of a loop, which are far apart if it has much to read.
 * A write that has waited there for longer than this is dropped, and the loop decides again. */
#define QUEUED_MAX 512
#define QUEUED_MS 2000

struct queued_call {
    char *key;
    enum kube_verb method;
    char *path;
    json_t *body;
    char *log;
    int64_t repeat_ms; /* how long after its success the same write is not sent again */
    bool is_event, is_eviction;
    enum eviction_reason evicts;
};

struct open_write {
    struct api_writer *writer;
    char *key; /* NULL if the slot is free */
    int64_t repeat_ms;
    bool is_event;
    enum eviction_reason evicts;
};

struct api_writer {
    struct kube *kube;
    struct write_counts *counts;
    void (*wake)(void *context, int64_t ms);
    void *context;

    struct open_write slots[API_WRITER_OPEN_MAX];
    VEC(struct queued_call) queue; /* the writes of the last run. Those before `next` are done with */
    size_t next;
    int64_t queued_at_ms;
    bool overflowed; /* a write has been dropped */
    /* By key, the writes that are open or recent: {"open", "againAt", "failures", "error"}. */
    json_t *history;
    int last_failure;
};

struct api_writer *api_writer_new(struct kube *kube, struct write_counts *counts,
                                  void (*wake)(void *context, int64_t ms), void *context)
{
    return NEW(struct api_writer, .kube = kube, .counts = counts, .wake = wake, .context = context,
               .history = json_object());
}

static void call_clear(struct queued_call *call)
{
    free(call->key);
    free(call->path);
    json_decref(call->body);
    free(call->log);
}

static void clear_queue(struct api_writer *writer)
{
    VEC_CLEAR(&writer->queue, call_clear);
    writer->next = 0;
}

void api_writer_free(struct api_writer *writer)
{
    if (!writer)
        return;
    clear_queue(writer);
    for (size_t i = 0; i < API_WRITER_OPEN_MAX; i++)
        free(writer->slots[i].key);
    json_decref(writer->history);
    free(writer);
}

static void send_queued(struct api_writer *writer);

static void on_written(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct open_write *slot = context;
    struct api_writer *writer = slot->writer;
    CLEANUP_FREE char *key = TAKE(slot->key);
    bool failed = write_counts_add(writer->counts, failure) && failure;
    json_int_t failures =
        failure ? json_integer_at(json_object_get(writer->history, key), "failures") + 1 : 0;
    /* A conflict on an event means that it exists. */
    bool retries = failed || (failure && !slot->is_event);
    int64_t wait_ms =
        retries ? backoff_ms((unsigned)failures, FIRST_RETRY_MS, RETRY_MAX_MS) : slot->repeat_ms;
    /* A conflict is usually a race with a cache that lags. One that keeps coming is worth an event. */
    const char *error = failed || failures > CONFLICTS_BEFORE_EVENT ? failure->message : NULL;

    writer->counts->evictions[slot->evicts] += !failure;
    if (failed) {
        log_warning("%s", failure->message);
        writer->last_failure = failure->code;
    }
    json_object_set_new(writer->history, key,
                        json_build("{s:I,s:I,s:o*}", "againAt", (json_int_t)now_ms() + wait_ms, "failures",
                                   failures, "error", json_from_text(error)));
    send_queued(writer);

    bool needs_more = !writer->queue.count && TAKE(writer->overflowed);

    writer->wake(writer->context, needs_more || error ? 0 : wait_ms);
}

static struct open_write *free_slot(struct api_writer *writer)
{
    for (size_t i = 0; i < API_WRITER_OPEN_MAX; i++)
        if (!writer->slots[i].key)
            return &writer->slots[i];
    return NULL;
}

static void send_queued(struct api_writer *writer)
{
    bool expired = now_ms() > writer->queued_at_ms + QUEUED_MS;
    struct open_write *slot;

    while (!expired && writer->next < writer->queue.count && (slot = free_slot(writer))) {
        struct queued_call *call = &writer->queue.items[writer->next++];
        json_t *entry = json_ensure(writer->history, call->key, json_object());

        /* A run can ask for the same write twice. */
        if (json_true_at(entry, "open") || json_integer_at(entry, "againAt") > now_ms())
            continue;
        json_object_set_new(entry, "open", json_true());
        *slot = (struct open_write){writer, TAKE(call->key), call->repeat_ms, call->is_event, call->evicts};
        if (call->log)
            log_info("%s", call->log);
        call_start(writer->kube, &(struct call_options){.verb = call->method,
                                                        .path = call->path,
                                                        .body = call->body,
                                                        .fails_when_throttled = call->is_eviction,
                                                        .done = on_written,
                                                        .context = slot});
    }
    writer->overflowed |= expired && writer->queue.count;
    if (expired || writer->next == writer->queue.count)
        clear_queue(writer);
}

/* All but a create hold only for the version, or else the UID, that the loop saw. */
static json_t *body_of(const struct api_write *write)
{
    json_t *version = json_at(write->object, "metadata.resourceVersion");
    json_auto_t *seen = version ? json_build("{s:O}", "resourceVersion", version)
                                : json_build("{s:O*}", "uid", json_at(write->object, "uid"));

    if (write->verb == WRITE_CREATE)
        return json_incref(write->object);
    if (write->verb == WRITE_DELETE)
        return json_build("{s:O}", "preconditions", seen);
    if (write->verb == WRITE_EVICT)
        return json_build("{s:s,s:s,s:{s:O},s:{s:O}}", "apiVersion", "policy/v1", "kind", "Eviction",
                          "metadata", "name", json_at(write->object, "metadata.name"), "deleteOptions",
                          "preconditions", seen);
    json_object_update(json_ensure(write->body, "metadata", json_object()), seen);
    return json_incref(write->body);
}

static int64_t repeat_ms_of(const struct api_write *write)
{
    if (write->kind != KIND_EVENT)
        return LAG_MS;
    return streq(json_string_at(write->object, "type"), "Warning") ? WARNING_REPEAT_MS
                                                                   : NORMAL_EVENT_REPEAT_MS;
}

static struct queued_call call_of(const struct api_write *write)
{
    static const struct {
        enum kube_verb method;
        const char *subresource;
    } verbs[] = {
        [WRITE_CREATE] = {KUBE_POST, ""},
        [WRITE_REPLACE] = {KUBE_PUT, ""},
        [WRITE_PATCH] = {KUBE_MERGE_PATCH, ""},
        [WRITE_PATCH_STATUS] = {KUBE_MERGE_PATCH, "/status"},
        [WRITE_MERGE] = {KUBE_STRATEGIC_PATCH, ""},
        [WRITE_MERGE_CONDITIONS] = {KUBE_STRATEGIC_PATCH, "/status"},
        [WRITE_DELETE] = {KUBE_DELETE, ""},
        [WRITE_EVICT] = {KUBE_POST, "/eviction"},
    };
    CLEANUP_FREE char *resource =
        resource_path(write->kind, json_string_at(write->object, "metadata.namespace"),
                      write->verb == WRITE_CREATE ? NULL : json_string_at(write->object, "metadata.name"));

    return (struct queued_call){
        .key = api_write_key(write),
        .method = verbs[write->verb].method,
        .path = xasprintf("%s%s", resource, verbs[write->verb].subresource),
        .body = body_of(write),
        .log = write->log ? xstrdup(write->log) : NULL,
        .repeat_ms = repeat_ms_of(write),
        .is_event = write->kind == KIND_EVENT,
        .is_eviction = write->verb == WRITE_EVICT,
        .evicts = write->evicts,
    };
}

/* Queues it, unless the same write is open or recent. Returns why its last attempt failed, or NULL. */
static const char *queue_write(struct api_writer *writer, const struct api_write *write)
{
    if (writer->queue.count == QUEUED_MAX) {
        writer->overflowed = true;
        return NULL;
    }

    CLEANUP_FREE char *key = api_write_key(write);
    json_t *last = json_object_get(writer->history, key);
    int64_t wait_ms = json_integer_at(last, "againAt") - now_ms();

    if (wait_ms > 0)
        writer->wake(writer->context, wait_ms);
    else if (!json_true_at(last, "open"))
        VEC_PUSH(&writer->queue, call_of(write));
    return json_string_at(last, "error");
}

static void queue_event(struct api_writer *writer, const struct pod_event *wanted)
{
    json_auto_t *event = event_object(wanted);

    queue_write(writer, &(struct api_write){.verb = WRITE_CREATE, .kind = KIND_EVENT, .object = event});
}

static void forget_old_writes(struct api_writer *writer)
{
    int64_t before_ms = now_ms() - RETRY_MAX_MS;
    const char *key;
    json_t *entry;
    void *next;

    json_object_foreach_safe(writer->history, next, key, entry)
        if (!json_true_at(entry, "open") && json_integer_at(entry, "againAt") < before_ms)
            json_object_del(writer->history, key);
}

void api_writer_apply(struct api_writer *writer, const struct actions *actions)
{
    forget_old_writes(writer);
    clear_queue(writer);
    writer->queued_at_ms = now_ms();
    /* A normal event tells of a write. It goes first, since the loop stops asking for it once that is
     * done. */
    VEC_FOREACH(event, &actions->events)
        if (event->normal)
            queue_event(writer, event);
    VEC_FOREACH(write, &actions->writes) {
        const char *error = queue_write(writer, write);

        JSON_FOREACH(pod, error ? write->waiting_pods : NULL) {
            CLEANUP_FREE char *message = xasprintf("gpucarve cannot create %s, and keeps trying: %s",
                                                   json_string_at(write->object, "metadata.name"), error);

            queue_event(writer, &(struct pod_event){pod, "ClaimNotCreated", message, false});
        }
    }
    VEC_FOREACH(event, &actions->events)
        if (!event->normal)
            queue_event(writer, event);
    VEC_FOREACH(line, &actions->log_warnings)
        log_warning("%s", *line);
    send_queued(writer);
}

json_t *api_writer_failed_writes(const struct api_writer *writer)
{
    json_t *failed = json_object(), *entry;
    const char *key;

    json_object_foreach(writer->history, key, entry)
        if (json_object_get(entry, "error"))
            json_object_set_new(failed, key, json_true());
    return failed;
}

int api_writer_take_failure(struct api_writer *writer)
{
    return TAKE(writer->last_failure);
}

int64_t api_time_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

char *api_time(bool micro)
{
    struct timespec now;
    struct tm parts;
    char seconds[sizeof("2000-01-01T00:00:00")];

    clock_gettime(CLOCK_REALTIME, &now);
    if (!strftime(seconds, sizeof(seconds), "%FT%T", gmtime_r(&now.tv_sec, &parts)))
        abort();
    return micro ? xasprintf("%s.%06ldZ", seconds, now.tv_nsec / 1000) : xasprintf("%sZ", seconds);
}
