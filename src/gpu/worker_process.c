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

struct link {
    struct event_base *loop;
    char *root;
    bool watch_xids;
    LIST_HEAD(, child) children;
    struct channel *channel; /* NULL while closed */
    char *stamp;
    struct timer *ping;
};

static void on_pong(UNUSED json_t *reply, const struct error *failure, void *context)
{
    struct link *link = context;

    if (!failure) {
        timer_set(link->ping, nvml_deadline_ms());
    } else if (failure->code == CHANNEL_TIMED_OUT) {
        log_warning("the NVML worker has stopped answering");
        channel_hang_up(link->channel);
    }
}

static void send_ping(void *context)
{
    struct link *link = context;

    channel_call(link->channel, json_build("{s:s}", "ask", "ping"), nvml_deadline_ms() + PING_GRACE_MS,
                 on_pong, link);
}

static void disconnect(struct link *link)
{
    struct child *child;

    LIST_FOREACH(child, &link->children, entry)
        process_signal(child->process, SIGKILL);
    channel_free(TAKE(link->channel));
    timer_cancel(link->ping);
    free(TAKE(link->stamp));
}

static void on_closed(UNUSED struct channel *channel, void *link)
{
    disconnect(link);
}

static void on_ended(const struct process_result *result, void *context)
{
    struct child *child = context;

    if (!child->dismissed)
        log_warning("the NVML worker %s", result->ending);
    LIST_REMOVE(child, entry);
    free(child);
}

struct link *link_new(struct event_base *loop, const char *root, bool watch_xids)
{
    struct link *link = NEW(struct link, .loop = loop, .root = xstrdup(root), .watch_xids = watch_xids);

    link->ping = timer_new(loop, send_ping, link);
    return link;
}

void link_free(struct link *link)
{
    link_close(link);
    for (struct child *child; (child = LIST_FIRST(&link->children)); free(child)) {
        LIST_REMOVE(child, entry);
        process_abandon(child->process);
    }
    timer_free(link->ping);
    free(link->root);
    free(link);
}

int link_open(struct link *link, struct error *err)
{
    int ends[2];

    if (link->channel)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");

    /* Taken first, so that a change while the worker starts is not missed. */
    CLEANUP_FREE char *stamp = driver_root_stamp(link->root);
    CLEANUP_FREE struct child *child = xcalloc(1, sizeof(*child));
    const char *argv[] = {
        "/proc/self/exe", "worker", "--driver-root", link->root, link->watch_xids ? "--xids" : NULL, NULL};
    struct process_options options = {.argv = argv, .pass_fd = ends[1], .ended = on_ended, .context = child};
    int started = process_start(link->loop, &options, &child->process, err);

    close_fd(&ends[1]);
    if (started < 0) {
        close_fd(&ends[0]);
        return -1;
    }
    LIST_INSERT_HEAD(&link->children, child, entry);
    child = NULL;
    link->stamp = TAKE(stamp);
    link->channel =
        channel_new(link->loop, ends[0], &(struct channel_handlers){.closed = on_closed, .context = link});
    timer_set(link->ping, nvml_deadline_ms());
    return 1;
}

void link_close(struct link *link)
{
    struct child *child;

    LIST_FOREACH(child, &link->children, entry)
        child->dismissed = true;
    disconnect(link);
}

bool link_is_open(const struct link *link)
{
    return link->channel;
}

void link_call(struct link *link, json_t *request, channel_reply_fn *done, void *context)
{
    channel_call(link->channel, request, NO_DEADLINE_MS, done, context);
}

bool link_outdated(const struct link *link)
{
    CLEANUP_FREE char *stamp = link->channel ? driver_root_stamp(link->root) : NULL;

    return !streq(stamp, link->stamp);
}

bool link_has_process(const struct link *link)
{
    return !LIST_EMPTY(&link->children);
}
