#include "mps/supervisor.h"

#include "base/channel.h"
#include "base/file.h"
#include "base/socket.h"
#include "gpu/mps_protocol.h"
#include "mps/daemon.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/queue.h>
#include <unistd.h>

#define CONNECTION_LIMIT 16

/* A request that has no answer yet. It is carried out even if its sender goes. */
struct pending_request {
    LIST_ENTRY(pending_request) entry;
    struct channel *channel; /* NULL once that has closed */
    json_t *request;
    const struct mps_daemon *ensured; /* NULL unless the verb is "ensure" */
};

struct supervisor {
    struct mps_env env;
    int lock_fd;
    struct listener *listener;
    VEC(struct channel *) channels;
    VEC(struct mps_daemon *) daemons;
    LIST_HEAD(, pending_request) pending_requests;
};

static bool is_device(const char *name)
{
    return is_plain_name(name) && (after_prefix(name, "GPU-") || after_prefix(name, "MIG-"));
}

static struct mps_daemon *daemon_for(struct supervisor *supervisor, const char *device)
{
    VEC_FOREACH(daemon, &supervisor->daemons)
        if (streq(mps_daemon_device(*daemon), device))
            return *daemon;
    return *VEC_PUSH(&supervisor->daemons, mps_daemon_new(&supervisor->env, device));
}

static void on_retired(struct mps_daemon *retired, void *context)
{
    struct supervisor *supervisor = context;

    VEC_FOREACH(daemon, &supervisor->daemons)
        if (*daemon == retired) {
            VEC_REMOVE(&supervisor->daemons, daemon);
            break;
        }
    mps_daemon_free(retired);
}

static void pending_request_free(struct pending_request *pending)
{
    LIST_REMOVE(pending, entry);
    json_decref(pending->request);
    free(pending);
}

static void answer(const struct error *failure, void *context)
{
    struct pending_request *pending = context;

    if (pending->channel) {
        json_t *result = pending->ensured && !failure
                             ? json_build("{s:b}", "singleUser", mps_daemon_is_single_user(pending->ensured))
                             : NULL;

        channel_send(pending->channel, channel_reply(pending->request, result, failure));
    }
    pending_request_free(pending);
}

/* A value of another type would be read as no limit. */
static bool is_limit(const json_t *value, json_int_t most)
{
    return !value ||
           (json_is_integer(value) && json_integer_value(value) >= 0 && json_integer_value(value) <= most);
}

static int ensure(struct supervisor *supervisor, const char *device, struct pending_request *pending,
                  struct error *err)
{
    const json_t *asked = json_at(pending->request, "limits");
    struct mps_limits limits = {0};

    if ((asked && !json_is_object(asked)) || !is_limit(json_at(asked, "memoryMiB"), UINT32_MAX) ||
        !is_limit(json_at(asked, "computePercent"), 100))
        return error_set(err, "the MPS limits are not a whole number of MiB and a percentage");
    /* The daemon would answer, and only its server would fail. */
    if (getpid() == 1) {
        error_format(err, 0,
                     "the MPS supervisor has a PID namespace of its own, where MPS cannot see its clients");
        return error_hint(err, "give its pod hostPID: true");
    }
    fields_from_json(mps_limits_fields, asked, &limits);

    struct mps_daemon *daemon = daemon_for(supervisor, device);

    pending->ensured = daemon;
    mps_daemon_ensure(daemon, &limits, answer, pending);
    return 0;
}

static int carry_out(struct supervisor *supervisor, struct pending_request *pending, struct error *err)
{
    const char *verb = json_string_at(pending->request, "verb"),
               *device = json_string_at(pending->request, "device");

    if (json_integer_at(pending->request, "protocol") != MPS_PROTOCOL ||
        !(streq(verb, "ensure") || streq(verb, "stop"))) {
        error_format(err, 0,
                     "the MPS supervisor is gpucarve %s, with protocol %d, and does not know this request",
                     GPUCARVE_VERSION, MPS_PROTOCOL);
        return error_hint(
            err, "when no pod on this node uses MPS, delete the node's gpucarve-mps pod to update it");
    }
    if (!is_device(device))
        return error_set(err, "\"%s\" is not the UUID of a card or slice", device ? device : "");
    if (streq(verb, "ensure"))
        return ensure(supervisor, device, pending, err);
    mps_daemon_stop(daemon_for(supervisor, device), answer, pending);
    return 0;
}

static void on_request(struct channel *channel, json_t *request, void *context)
{
    struct supervisor *supervisor = context;
    struct pending_request *pending =
        NEW(struct pending_request, .channel = channel, .request = json_incref(request));
    ERROR(refusal);

    LIST_INSERT_HEAD(&supervisor->pending_requests, pending, entry);
    if (carry_out(supervisor, pending, &refusal) < 0)
        answer(&refusal, pending);
}

static void on_closed(struct channel *closed, void *context)
{
    struct supervisor *supervisor = context;
    struct pending_request *pending;

    LIST_FOREACH(pending, &supervisor->pending_requests, entry)
        if (pending->channel == closed)
            pending->channel = NULL;
    VEC_FOREACH(channel, &supervisor->channels)
        if (*channel == closed) {
            VEC_REMOVE(&supervisor->channels, channel);
            break;
        }
    channel_free(closed);
}

static void on_accepted(int fd, void *context)
{
    struct supervisor *supervisor = context;
    struct channel_handlers handlers = {on_request, on_closed, supervisor};

    /* The node daemon uses two connections, and reconnects if we close one of them as the oldest. */
    if (supervisor->channels.count == CONNECTION_LIMIT)
        on_closed(supervisor->channels.items[0], supervisor);
    VEC_PUSH(&supervisor->channels, channel_new(supervisor->env.loop, fd, &handlers));
}

static int lock(struct supervisor *supervisor, const char *directory, struct error *err)
{
    if (directory_make(directory, 0755, err) < 0)
        return -1;
    if ((supervisor->lock_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open %s", directory);
    if (flock(supervisor->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(err, "another MPS supervisor is running in %s", supervisor->env.run_dir);
    return 0;
}

int supervisor_new(struct event_base *loop, const char *driver_root, const char *run_dir,
                   struct supervisor **out, struct error *err)
{
    CLEANUP(supervisor_freep) struct supervisor *supervisor = NEW(struct supervisor, .lock_fd = -1);
    CLEANUP_FREE char *daemons_dir = mps_daemons_dir(run_dir), *socket_path = mps_socket_path(run_dir);
    CLEANUP(strings_clear) strings names = {0};

    supervisor->env = (struct mps_env){loop, driver_root, run_dir, on_retired, supervisor};
    if (lock(supervisor, daemons_dir, err) < 0 || directory_list(daemons_dir, &names, err) < 0 ||
        listener_new(loop, socket_path, on_accepted, supervisor, &supervisor->listener, err) < 0)
        return -1;
    VEC_FOREACH(name, &names)
        if (is_device(*name))
            daemon_for(supervisor, *name);
    *out = TAKE(supervisor);
    return 0;
}

void supervisor_free(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    listener_free(supervisor->listener);
    VEC_FOREACH(channel, &supervisor->channels)
        channel_free(*channel);
    VEC_FOREACH(daemon, &supervisor->daemons)
        mps_daemon_free(*daemon);
    while (!LIST_EMPTY(&supervisor->pending_requests))
        pending_request_free(LIST_FIRST(&supervisor->pending_requests));
    VEC_FREE(&supervisor->channels);
    VEC_FREE(&supervisor->daemons);
    close_fd(&supervisor->lock_fd);
    free(supervisor);
}
