#include "gpu/worker_process.h"

#include "base/file.h"
#include "base/log.h"
#include "base/process.h"
#include "gpu/driver_root.h"
#include "gpu/protocol.h"

#include <signal.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define NO_DEADLINE_MS ((int64_t)INT32_MAX * 1000)
/* For the worker's loop, which never waits for NVML, on a machine that is short of CPU. */
#define PING_GRACE_MS 2000

struct child {
    LIST_ENTRY(child) entry;
    struct process *process;
    bool dismissed; /* so its end is no news */
};

struct worker_process {
    struct event_base *loop;
    char *root;
    bool watch_xids;
    LIST_HEAD(, child) children;
    struct channel *channel; /* NULL while closed */
    char *fingerprint;
    struct timer *ping;
};

static void on_pong(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct worker_process *worker = context;

    if (!failure) {
        timer_set(worker->ping, nvml_deadline_ms());
    } else if (failure->code == CHANNEL_TIMED_OUT) {
        log_warning("the NVML worker has stopped answering");
        channel_hang_up(worker->channel);
    }
}

static void send_ping(void *context)
{
    struct worker_process *worker = context;

    channel_call(worker->channel, json_build("{s:s}", "ask", "ping"), nvml_deadline_ms() + PING_GRACE_MS,
                 on_pong, worker);
}

static void disconnect(struct worker_process *worker)
{
    struct child *child;

    LIST_FOREACH(child, &worker->children, entry)
        process_signal(child->process, SIGKILL);
    channel_free(TAKE(worker->channel));
    timer_cancel(worker->ping);
    free(TAKE(worker->fingerprint));
}

static void on_closed(UNUSED struct channel *channel, void *worker)
{
    disconnect(worker);
}

static void on_ended(const struct process_result *result, void *context)
{
    struct child *child = context;

    if (!child->dismissed)
        log_warning("the NVML worker %s", result->ending);
    LIST_REMOVE(child, entry);
    free(child);
}

struct worker_process *worker_process_new(struct event_base *loop, const char *root, bool watch_xids)
{
    struct worker_process *worker =
        NEW(struct worker_process, .loop = loop, .root = xstrdup(root), .watch_xids = watch_xids);

    worker->ping = timer_new(loop, send_ping, worker);
    return worker;
}

void worker_process_free(struct worker_process *worker)
{
    worker_process_close(worker);
    for (struct child *child; (child = LIST_FIRST(&worker->children)); free(child)) {
        LIST_REMOVE(child, entry);
        process_abandon(child->process);
    }
    timer_free(worker->ping);
    free(worker->root);
    free(worker);
}

int worker_process_open(struct worker_process *worker, struct error *err)
{
    int ends[2];

    if (worker->channel)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");

    /* Taken first, so that a change while the worker starts is not missed. */
    CLEANUP_FREE char *fingerprint = driver_root_fingerprint(worker->root);
    CLEANUP_FREE struct child *child = xcalloc(1, sizeof(*child));
    const char *argv[] = {"/proc/self/exe",
                          "worker",
                          "--driver-root",
                          worker->root,
                          worker->watch_xids ? "--xids" : NULL,
                          NULL};
    struct process_options options = {.argv = argv, .pass_fd = ends[1], .ended = on_ended, .context = child};
    int started = process_start(worker->loop, &options, &child->process, err);

    close_fd(&ends[1]);
    if (started < 0) {
        close_fd(&ends[0]);
        return -1;
    }
    LIST_INSERT_HEAD(&worker->children, child, entry);
    child = NULL;
    worker->fingerprint = TAKE(fingerprint);
    worker->channel = channel_new(worker->loop, ends[0],
                                  &(struct channel_handlers){.closed = on_closed, .context = worker});
    timer_set(worker->ping, nvml_deadline_ms());
    return 1;
}

void worker_process_close(struct worker_process *worker)
{
    struct child *child;

    LIST_FOREACH(child, &worker->children, entry)
        child->dismissed = true;
    disconnect(worker);
}

bool worker_process_is_open(const struct worker_process *worker)
{
    return worker->channel;
}

void worker_process_call(struct worker_process *worker, json_t *request, channel_reply_fn *done,
                         void *context)
{
    channel_call(worker->channel, request, NO_DEADLINE_MS, done, context);
}

bool worker_process_outdated(const struct worker_process *worker)
{
    CLEANUP_FREE char *fingerprint = worker->channel ? driver_root_fingerprint(worker->root) : NULL;

    return !streq(fingerprint, worker->fingerprint);
}

bool worker_process_exists(const struct worker_process *worker)
{
    return !LIST_EMPTY(&worker->children);
}
