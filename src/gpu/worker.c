#include "gpu/worker.h"

#include "base/channel.h"
#include "base/process.h"
#include "gpu/card_worker.h"
#include "gpu/gpu.h"
#include "gpu/protocol.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Of Xids that wait to be asked for. A faulty card can raise thousands, and the first ones tell why. */
#define XID_BACKLOG_LIMIT 1024

struct worker {
    struct event_base *loop;
    const char *root;
    struct channel *channel;
    struct xid_events *xids;
    struct deadline_thread *thread; /* for calls that are of no one card */
    bool loaded;                    /* only its thread touches it */
    json_t *system; /* what the first discovery found: the driver's version, and how many cards it has */
    VEC(struct card_worker *) card_workers;

    bool locating;    /* a round of discovery is under way for the sake of `unrouted` */
    json_t *unrouted; /* actions whose cards have yet to be found, in order */
    json_t *xid_backlog;
    json_t *xid_request;
};

/* A request that is being worked on. In a round of discovery for the worker's own sake, there is none. */
struct task {
    struct worker *worker;
    json_t *request;
    size_t awaited; /* stations */
};

static void reply(struct worker *worker, const json_t *request, json_t *result, const struct error *failure)
{
    json_t *message = channel_reply(request, result, NULL);

    if (failure) {
        json_object_set_new(message, "failure", json_from_text(failure->message));
        json_object_set_new(message, "code", json_integer(failure->code));
    }
    channel_send(worker->channel, message);
}

static struct task *task_new(struct worker *worker, json_t *request)
{
    return NEW(struct task, .worker = worker, .request = json_incref(request));
}

static void task_finish(struct task *task, json_t *result, const struct error *failure)
{
    reply(task->worker, task->request, result, failure);
    json_decref(task->request);
    free(task);
}

/* Actions */

static void on_acted(json_t *result, const struct error *failure, void *context)
{
    struct task *task = context;
    json_t *card = json_copy(json_object_get(result, "card"));

    if ((json_int_t)json_array_size(json_at(card, "profiles")) ==
        json_integer_at(task->request, "knownProfiles"))
        json_object_del(card, "profiles");
    task_finish(task, json_build("{s:o*}", "card", card), failure);
}

static struct card_worker *find_card_worker(const struct worker *worker, const char *uuid)
{
    VEC_FOREACH(card_worker, &worker->card_workers)
        if (streq(json_string_at(card_worker_card(*card_worker), "uuid"), uuid))
            return *card_worker;
    return NULL;
}

/* Sends on each action whose card is known. With a `failure`, the others get that. */
static void route_actions(struct worker *worker, const struct error *failure)
{
    json_auto_t *requests = worker->unrouted;

    worker->unrouted = json_array();
    JSON_FOREACH(request, requests) {
        struct card_worker *card_worker = find_card_worker(worker, json_string_at(request, "uuid"));

        if (card_worker)
            card_worker_submit(card_worker, request, on_acted, task_new(worker, request));
        else if (failure)
            reply(worker, request, NULL, failure);
        else
            json_array_append(worker->unrouted, request);
    }
}

static void on_answered(json_t *result, const struct error *failure, void *task)
{
    task_finish(task, json_build("{s:O*}", "load", json_object_get(result, "load")), failure);
}

static void ask_card(struct worker *worker, json_t *request)
{
    struct card_worker *card_worker = find_card_worker(worker, json_string_at(request, "uuid"));
    ERROR(missing);

    error_format(&missing, GPU_LOST, "NVML has not listed the card");
    if (card_worker)
        card_worker_ask(card_worker, request, on_answered, task_new(worker, request));
    else
        reply(worker, request, NULL, &missing);
}

/* Discovery */

static int read_system(void *subject, UNUSED const json_t *request, json_t *result, struct error *err)
{
    char version[NV_SYSTEM_DRIVER_VERSION_BUFFER_SIZE + 1] = "";
    struct worker *worker = subject;
    unsigned count = 0;
    int cuda = 0;

    if (!worker->loaded && nvml_load(worker->root, err) < 0)
        return -1;
    worker->loaded = true;
    if (NVML_NEED(err, SystemGetDriverVersion, version, sizeof(version) - 1) < 0 ||
        NVML_MAYBE(err, SystemGetCudaDriverVersion, &cuda) < 0 ||
        NVML_NEED(err, DeviceGetCount_v2, &count) < 0)
        return -1;
    return json_object_update_new(result,
                                  json_build("{s:o, s:i, s:i}", "driverVersion", json_from_text(version),
                                             "cudaVersion", cuda, "count", (int)count));
}

/* Each card's description is taken at the end of discovery, so that the inventory is never older than the
 * reply to an action. */
static void finish_discovery(struct task *task, const struct error *failure)
{
    struct worker *worker = task->worker;
    ERROR(missing);

    if (!task->request) {
        error_format(&missing, GPU_LOST, "NVML no longer lists the card");
        worker->locating = false;
        route_actions(worker, failure ? failure : &missing);
        free(task);
        return;
    }

    json_t *result = failure ? NULL : json_copy(worker->system);

    if (result) {
        json_t *cards = json_ensure(result, "cards", json_array());

        VEC_FOREACH(card_worker, &worker->card_workers)
            json_array_append(cards, card_worker_card(*card_worker));
    }
    task_finish(task, result, failure);
}

static void on_inspected(UNUSED json_t *result, UNUSED const struct error *failure, void *context)
{
    struct task *task = context;

    route_actions(task->worker, NULL);
    if (--task->awaited == 0)
        finish_discovery(task, NULL);
}

static void on_surveyed(json_t *result, const struct error *failure, void *context)
{
    struct task *task = context;
    struct worker *worker = task->worker;
    ERROR(outdated);

    if (worker->system && result && !json_equal(result, worker->system)) {
        error_format(&outdated, WORKER_OUTDATED, "%s",
                     failure ? failure->message : "the driver or its cards have changed");
        failure = &outdated;
    }
    if (!failure && !worker->system) {
        worker->system = json_incref(result);
        for (unsigned index = 0; index < json_integer_at(result, "count"); index++)
            VEC_PUSH(&worker->card_workers, card_worker_new(worker->loop, worker->root, index, worker->xids));
    }
    if (failure || !worker->card_workers.count) {
        finish_discovery(task, failure);
        return;
    }
    task->awaited = worker->card_workers.count;
    VEC_FOREACH(card_worker, &worker->card_workers)
        card_worker_submit(*card_worker, NULL, on_inspected, task);
}

static void discover(struct worker *worker, json_t *request)
{
    deadline_thread_submit(worker->thread, NULL, on_surveyed, task_new(worker, request));
}

/* Xids */

static void deliver_xid(struct worker *worker)
{
    if (!worker->xid_request || !json_array_size(worker->xid_backlog))
        return;

    json_auto_t *request = TAKE(worker->xid_request);

    reply(worker, request, json_incref(json_array_get(worker->xid_backlog, 0)), NULL);
    json_array_remove(worker->xid_backlog, 0);
}

static void on_xid(json_t *xid, void *context)
{
    struct worker *worker = context;

    if (json_array_size(worker->xid_backlog) < XID_BACKLOG_LIMIT)
        json_array_append(worker->xid_backlog, xid);
    json_decref(xid);
    deliver_xid(worker);
}

/* The channel */

static void on_request(UNUSED struct channel *channel, json_t *request, void *context)
{
    struct worker *worker = context;
    const char *ask = json_string_at(request, "ask");

    if (streq(ask, "discover")) {
        discover(worker, request);
    } else if (streq(ask, "act")) {
        json_array_append(worker->unrouted, request);
        route_actions(worker, NULL);
        if (json_array_size(worker->unrouted) && !worker->locating) {
            worker->locating = true;
            discover(worker, NULL);
        }
    } else if (streq(ask, "measure") || streq(ask, "limit")) {
        ask_card(worker, request);
    } else if (streq(ask, "xid")) {
        json_decref(worker->xid_request);
        worker->xid_request = json_incref(request);
        deliver_xid(worker);
    } else {
        reply(worker, request, NULL, NULL);
    }
}

/* Threads may be stuck in NVML, so nothing is torn down. The kernel lets go of the driver. */
static void on_closed(UNUSED struct channel *channel, UNUSED void *context)
{
    _exit(EXIT_SUCCESS);
}

void worker_run(const char *root, bool watch_xids)
{
    struct worker worker = {
        .loop = loop_new(), .root = root, .unrouted = json_array(), .xid_backlog = json_array()};

    prctl(PR_SET_NAME, "gpucarve-worker"); /* else ps shows "exe" */
    mallopt(M_ARENA_MAX, 1);               /* the threads are idle nearly always */
    fcntl(PROCESS_PASSED_FD, F_SETFD, FD_CLOEXEC);

    worker.xids = watch_xids ? xid_events_new(worker.loop, on_xid, &worker) : NULL;
    worker.thread = deadline_thread_new(worker.loop, nvml_deadline_ms(), read_system, &worker);
    worker.channel = channel_new(worker.loop, PROCESS_PASSED_FD,
                                 &(struct channel_handlers){on_request, on_closed, &worker});
    event_base_dispatch(worker.loop);
    _exit(EXIT_FAILURE);
}
