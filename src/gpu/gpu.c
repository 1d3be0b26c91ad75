#include "gpu/gpu.h"

#include "gpu/protocol.h"
#include "gpu/worker_process.h"

#include <sys/queue.h>

/* An Xid that has arrived is a call with no callback. */
struct call {
    TAILQ_ENTRY(call) entry;
    struct gpu *gpu;
    json_t *request, *reply;
    struct error failure;
    bool repeated; /* an outdated worker has already had it */
    gpu_discovered_fn *discovered;
    gpu_acted_fn *acted;
    gpu_measured_fn *measured;
    gpu_limited_fn *limited;
    void *context;
};

TAILQ_HEAD(calls, call);

/* Calls advance only from the timer, so that any callback may call any function here. */
struct gpu {
    struct gpu_handlers handlers;
    struct worker_process *worker;
    struct timer *advance;
    struct calls waiting, sent, finished;
    bool outdated; /* the worker must be replaced, and ends once it has answered */
};

static void call_free(struct call *call)
{
    json_decref(call->request);
    json_decref(call->reply);
    error_clear(&call->failure);
    free(call);
}

static void enqueue(struct calls *queue, struct call *call)
{
    TAILQ_INSERT_TAIL(queue, call, entry);
    timer_set(call->gpu->advance, 0);
}

static struct call *dequeue(struct calls *queue)
{
    struct call *call = TAILQ_FIRST(queue);

    if (call)
        TAILQ_REMOVE(queue, call, entry);
    return call;
}

static void fail_all(struct gpu *gpu, struct calls *queue, const char *message)
{
    for (struct call *call; (call = dequeue(queue));) {
        error_format(&call->failure, GPU_FAILED, "%s", message);
        enqueue(&gpu->finished, call);
    }
}

static void on_reply(json_t *reply, const struct error *failure, void *context)
{
    struct call *call = context;
    struct gpu *gpu = call->gpu;
    const char *message = json_string_at(reply, "failure");
    int code = (int)json_integer_at(reply, "code");

    TAILQ_REMOVE(&gpu->sent, call, entry);
    if (code == WORKER_OUTDATED || code == GPU_NO_DRIVER || (call->discovered && message))
        gpu->outdated = true;
    if (code == WORKER_OUTDATED && !call->repeated) {
        call->repeated = true;
        enqueue(&gpu->waiting, call);
        return;
    }
    if (failure)
        error_format(&call->failure, GPU_FAILED, "the NVML worker ended before it answered");
    else if (message)
        error_format(&call->failure, code == WORKER_OUTDATED ? GPU_FAILED : code, "%s", message);
    call->reply = json_incref(reply);
    enqueue(&gpu->finished, call);
}

static void ask_for_xid(struct gpu *gpu);

static void on_xid(json_t *reply, const struct error *failure, void *gpu)
{
    if (failure)
        return;
    enqueue(&((struct gpu *)gpu)->finished, NEW(struct call, .gpu = gpu, .reply = json_incref(reply)));
    ask_for_xid(gpu);
}

static void ask_for_xid(struct gpu *gpu)
{
    worker_process_call(gpu->worker, json_build("{s:s}", "ask", "xid"), on_xid, gpu);
}

/* No worker is started for a measurement or a limit, since whoever stopped the last one wants the driver left
 * alone. */
static void fail_measurements_and_limits(struct gpu *gpu)
{
    for (struct call *call = TAILQ_FIRST(&gpu->waiting), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        if (!call->measured && !call->limited)
            continue;
        TAILQ_REMOVE(&gpu->waiting, call, entry);
        error_format(&call->failure, GPU_NO_DRIVER, "NVML is not open");
        enqueue(&gpu->finished, call);
    }
}

/* A worker is replaced only when it is idle, since an action that is cut short leaves half a slice. Until
 * then it goes on taking actions, and only discovery waits. */
static void send_waiting(struct gpu *gpu)
{
    struct call *call, *next;
    ERROR(err);

    TAILQ_FOREACH(call, &gpu->waiting, entry)
        if (call->discovered && !gpu->outdated)
            gpu->outdated = worker_process_outdated(gpu->worker);
    if (gpu->outdated && TAILQ_EMPTY(&gpu->sent)) {
        worker_process_close(gpu->worker);
        gpu->outdated = false;
    }
    if (gpu->outdated || !worker_process_is_open(gpu->worker))
        fail_measurements_and_limits(gpu);
    if (TAILQ_EMPTY(&gpu->waiting))
        return;

    int started = worker_process_open(gpu->worker, &err);

    if (started < 0) {
        error_prefix(&err, "cannot start the NVML worker");
        fail_all(gpu, &gpu->waiting, err.message);
    } else if (started && gpu->handlers.xid) {
        ask_for_xid(gpu);
    }
    for (call = TAILQ_FIRST(&gpu->waiting); call; call = next) {
        next = TAILQ_NEXT(call, entry);
        if (gpu->outdated && (call->discovered || call->repeated))
            continue;
        TAILQ_REMOVE(&gpu->waiting, call, entry);
        TAILQ_INSERT_TAIL(&gpu->sent, call, entry);
        worker_process_call(gpu->worker, json_incref(call->request), on_reply, call);
    }
}

static void deliver(const struct call *call)
{
    const struct error *failure = call->failure.message ? &call->failure : NULL;
    const json_t *reply = call->reply, *after = json_object_get(reply, "card");

    if (call->discovered) {
        CLEANUP(inventory_clear)
        struct inventory inventory = {
            .driver_version = xstrdup(json_string_at(reply, "driverVersion")),
            .cuda_version = (unsigned)json_integer_at(reply, "cudaVersion"),
        };

        JSON_FOREACH(card, json_object_get(reply, "cards"))
            VEC_PUSH(&inventory.cards, card_from_json(card));
        call->discovered(failure ? NULL : &inventory, failure, call->context);
    } else if (call->acted) {
        CLEANUP(card_clear) struct card card = card_from_json(after);

        call->acted(after ? &card : NULL, failure, call->context);
    } else if (call->measured) {
        CLEANUP(utilization_clear) struct utilization utilization = {0};

        fields_from_json(utilization_fields, json_object_get(reply, "load"), &utilization);
        call->measured(failure ? NULL : &utilization, failure, call->context);
    } else if (call->limited) {
        call->limited(failure, call->context);
    } else {
        call->gpu->handlers.xid(json_string_at(reply, "uuid"), (unsigned)json_integer_at(reply, "xid"),
                                (int)json_integer_at(reply, "slice"), call->gpu->handlers.context);
    }
}

/* One callback at a time, and as the last thing, since it may free `gpu`. */
static void advance(void *context)
{
    struct gpu *gpu = context;

    send_waiting(gpu);

    struct call *call = dequeue(&gpu->finished);

    if (!TAILQ_EMPTY(&gpu->finished))
        timer_set(gpu->advance, 0);
    if (call) {
        deliver(call);
        call_free(call);
    }
}

struct gpu *gpu_new(struct event_base *loop, const char *driver_root, const struct gpu_handlers *handlers)
{
    struct gpu *gpu = xcalloc(1, sizeof(*gpu));

    if (handlers)
        gpu->handlers = *handlers;
    gpu->worker = worker_process_new(loop, driver_root, gpu->handlers.xid);
    gpu->advance = timer_new(loop, advance, gpu);
    TAILQ_INIT(&gpu->waiting);
    TAILQ_INIT(&gpu->sent);
    TAILQ_INIT(&gpu->finished);
    return gpu;
}

void gpu_free(struct gpu *gpu)
{
    if (!gpu)
        return;
    gpu_release(gpu);
    for (struct call *call; (call = dequeue(&gpu->finished));)
        call_free(call);
    worker_process_free(gpu->worker);
    timer_free(gpu->advance);
    free(gpu);
}

void gpu_release(struct gpu *gpu)
{
    worker_process_close(gpu->worker);
    gpu->outdated = false;
    TAILQ_CONCAT(&gpu->sent, &gpu->waiting, entry);
    fail_all(gpu, &gpu->sent, "the NVML worker was stopped, to let go of the driver");
}

bool gpu_holds_driver(const struct gpu *gpu)
{
    return worker_process_exists(gpu->worker);
}

void gpu_discover(struct gpu *gpu, gpu_discovered_fn *done, void *context)
{
    enqueue(&gpu->waiting, NEW(struct call, .gpu = gpu, .request = json_build("{s:s}", "ask", "discover"),
                               .discovered = done, .context = context));
}

void gpu_act(struct gpu *gpu, const char *uuid, const struct action *action, size_t known_profiles,
             gpu_acted_fn *done, void *context)
{
    json_t *request =
        json_build("{s:s, s:o, s:o, s:I}", "ask", "act", "uuid", json_from_text(uuid), "action",
                   fields_to_json(action_fields, action), "knownProfiles", (json_int_t)known_profiles);

    enqueue(&gpu->waiting,
            NEW(struct call, .gpu = gpu, .request = request, .acted = done, .context = context));
}

void gpu_measure(struct gpu *gpu, const char *uuid, gpu_measured_fn *done, void *context)
{
    json_t *request = json_build("{s:s, s:o}", "ask", "measure", "uuid", json_from_text(uuid));

    enqueue(&gpu->waiting,
            NEW(struct call, .gpu = gpu, .request = request, .measured = done, .context = context));
}

void gpu_measure_since_last(struct gpu *gpu, const char *uuid, gpu_measured_fn *done, void *context)
{
    json_t *request =
        json_build("{s:s, s:o, s:b}", "ask", "measure", "uuid", json_from_text(uuid), "sinceLast", true);

    enqueue(&gpu->waiting,
            NEW(struct call, .gpu = gpu, .request = request, .measured = done, .context = context));
}

void gpu_limit_cgroup(struct gpu *gpu, const char *uuid, const char *cgroup, uint64_t mib,
                      gpu_limited_fn *done, void *context)
{
    json_t *request = json_build("{s:s, s:o, s:o, s:I}", "ask", "limit", "uuid", json_from_text(uuid),
                                 "cgroup", json_from_text(cgroup), "mib", (json_int_t)mib);

    enqueue(&gpu->waiting,
            NEW(struct call, .gpu = gpu, .request = request, .limited = done, .context = context));
}
