#include "gpu/card_worker.h"

#include "base/process.h"
#include "gpu/device.h"
#include "gpu/driver_root.h"
#include "gpu/gpu.h"
#include "gpu/protocol.h"

struct card_worker {
    struct event_base *loop;
    const char *root;
    unsigned index;
    struct xid_events *xids;
    struct deadline_thread *thread;
    json_t *card;
    struct device device; /* only its thread touches it */
};

struct task {
    struct card_worker *card_worker;
    struct action action;
    json_t *result;
    deadline_thread_done_fn *done;
    void *context;
};

/* Runs on the card's thread. */

static int act(struct device *device, const char *uuid, const struct action *action, struct error *err)
{
    if (device_identify(device, err) < 0)
        return -1;
    if (!streq(device->card.uuid, uuid))
        return error_code(err, GPU_LOST, "another card has taken the place of %s", uuid);

    switch (action->kind) {
    case ACTION_MIG_ON:
    case ACTION_MIG_OFF:
        return device_set_mig_mode(device, action->kind == ACTION_MIG_ON ? MIG_ON : MIG_OFF, err);
    case ACTION_CREATE_SLICE:
        return device_create_slice(device, action->profile_id, action->start, err);
    case ACTION_DESTROY_SLICE:
        return device_destroy_slice(device, action->profile_id, action->start, err);
    case ACTION_COMPUTE_EXCLUSIVE:
    case ACTION_COMPUTE_DEFAULT:
        return device_set_exclusive(device, action->kind == ACTION_COMPUTE_EXCLUSIVE, err);
    case ACTION_INSPECT:
    case ACTION_SET_INTERVAL:
        break;
    }
    return 0;
}

static struct action action_of(const json_t *request)
{
    struct action action = {0};

    fields_from_json(action_fields, json_object_get(request, "action"), &action);
    return action;
}

static int measure(struct device *device, const json_t *request, json_t *result, struct error *err)
{
    CLEANUP(utilization_clear) struct utilization utilization = {0};

    if (!device->handle)
        return error_set(err, "the card cannot be read");
    if ((json_true_at(request, "sinceLast") ? device_measure_since_last(device, &utilization, err)
                                            : device_measure(device, &utilization, err)) < 0)
        return -1;
    return json_object_set_new(result, "load", fields_to_json(utilization_fields, &utilization));
}

static int work(void *subject, const json_t *request, json_t *result, struct error *err)
{
    struct card_worker *card_worker = subject;
    struct device *device = &card_worker->device;

    if (streq(json_string_at(request, "ask"), "measure"))
        return measure(device, request, result, err);
    if (streq(json_string_at(request, "ask"), "limit"))
        return device_limit_cgroup(device, json_string_at(request, "cgroup"),
                                   (uint64_t)json_integer_at(request, "mib"), err);

    struct action action = action_of(request);
    const char *uuid = json_string_at(request, "uuid");
    int acted = request ? act(device, uuid, &action, err) : 0;
    ERROR(reading);

    if (device_describe(device, &reading) < 0) {
        json_object_set_new(result, "unreadable", json_from_text(reading.message));
        json_object_set_new(result, "uuid", json_from_text(device->card.uuid));
        return acted < 0 ? -1 : error_code(err, reading.code, "%s", reading.message);
    }
    /* Only discovery reads the links, so that no prepare spends time on them. */
    if (!request)
        device_read_links(device);
    /* A card that cannot be watched still works, and the next job tries again. */
    if (card_worker->xids && !device->watched)
        device->watched =
            xid_events_watch(card_worker->xids, device->handle, device->card.uuid, &reading) == 0;
    json_object_set_new(result, "card", card_to_json(&device->card));
    return acted;
}

/* Runs on the event loop. */

static void task_finish(struct task *task, const struct error *failure)
{
    task->done(task->result, failure, task->context);
    json_decref(task->result);
    free(task);
}

static void on_interval_set(const struct process_result *result, void *context)
{
    struct task *task = context;
    struct deadline_thread *thread = task->card_worker->thread;
    CLEANUP_FREE char *output = one_line(result->output);
    ERROR(failure);

    error_format(&failure, GPU_FAILED, "cannot set the time-slicing interval: nvidia-smi %s: %s",
                 result->ending, output);
    task_finish(task, result->succeeded ? NULL : &failure);
    deadline_thread_resume(thread);
}

/* NVML has no call for it. The library is preloaded, since its directory may also hold a C library that does
 * not suit this container's loader. */
static int start_setting_interval(struct task *task, struct error *err)
{
    struct card_worker *card_worker = task->card_worker;
    CLEANUP_FREE char *program = driver_root_program(card_worker->root, "nvidia-smi");
    CLEANUP_FREE char *library = driver_root_nvml(card_worker->root);
    struct process *process;

    if (!program || !library)
        return error_set(err, "there is no nvidia-smi in the driver root %s", card_worker->root);

    CLEANUP_FREE char *preload = xasprintf("LD_PRELOAD=%s", library),
                      *interval = xasprintf("%u", task->action.interval);
    const char *argv[] = {
        program,           "compute-policy", "-i", json_string_at(card_worker->card, "uuid"),
        "--set-timeslice", interval,         NULL};
    struct process_options options = {.argv = argv,
                                      .env = (const char *[]){preload, NULL},
                                      .capture = true,
                                      .deadline_ms = nvml_deadline_ms(),
                                      .ended = on_interval_set,
                                      .context = task};

    return process_start(card_worker->loop, &options, &process, err);
}

/* A card that cannot be read keeps its last description, so that the parent can tell which card has
 * failed. */
static void note_failure(struct card_worker *card_worker, const char *uuid, const char *message)
{
    json_t *card = card_worker->card
                       ? json_copy(card_worker->card)
                       : json_build("{s:i, s:i}", "index", (int)card_worker->index, "numaNode", -1);

    json_object_set_new(card, "failure", json_from_text(message));
    if (uuid)
        json_object_set_new(card, "uuid", json_string(uuid));
    json_decref(card_worker->card);
    card_worker->card = card;
}

static void on_worked(json_t *result, const struct error *failure, void *context)
{
    struct task *task = context;
    struct card_worker *card_worker = task->card_worker;
    json_t *card = json_object_get(result, "card");
    ERROR(err);

    if (card) {
        json_decref(card_worker->card);
        card_worker->card = json_incref(card);
    } else {
        note_failure(card_worker, json_string_at(result, "uuid"),
                     result ? json_string_at(result, "unreadable") : failure->message);
    }
    task->result = json_incref(result);

    if (failure || task->action.kind != ACTION_SET_INTERVAL) {
        task_finish(task, failure);
    } else if (start_setting_interval(task, &err) == 0) {
        deadline_thread_pause(card_worker->thread);
    } else {
        err.code = GPU_FAILED;
        error_prefix(&err, "cannot set the time-slicing interval");
        task_finish(task, &err);
    }
}

struct card_worker *card_worker_new(struct event_base *loop, const char *root, unsigned index,
                                    struct xid_events *xids)
{
    struct card_worker *card_worker = NEW(struct card_worker, .loop = loop, .root = root, .index = index,
                                          .xids = xids, .device = {.root = root, .card.index = index});

    card_worker->thread = deadline_thread_new(loop, nvml_deadline_ms(), work, card_worker);
    return card_worker;
}

void card_worker_submit(struct card_worker *card_worker, json_t *request, deadline_thread_done_fn *done,
                        void *context)
{
    deadline_thread_submit(card_worker->thread, request, on_worked,
                           NEW(struct task, .card_worker = card_worker, .action = action_of(request),
                               .done = done, .context = context));
}

void card_worker_ask(struct card_worker *card_worker, json_t *request, deadline_thread_done_fn *done,
                     void *context)
{
    deadline_thread_submit(card_worker->thread, request, done, context);
}

json_t *card_worker_card(const struct card_worker *card_worker)
{
    return card_worker->card;
}
