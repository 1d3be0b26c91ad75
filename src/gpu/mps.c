#include "gpu/mps.h"

#include "base/channel.h"
#include "base/file.h"
#include "base/socket.h"
#include "gpu/mps_protocol.h"

#include <errno.h>
#include <sys/queue.h>

/* Longer than the supervisor takes to give up, so that we get its error and not a timeout. */
#define DEADLINE_MS 40000
/* How long to keep trying to connect, since the supervisor may be starting or restarting. */
#define CONNECT_DEADLINE_MS 2000
#define RECONNECT_MS 50

const struct field mps_limits_fields[] = {
    FIELD(struct mps_limits, memory_mib, "memoryMiB"),
    FIELD(struct mps_limits, compute_percent, "computePercent"),
    {0},
};

struct mps_call {
    TAILQ_ENTRY(mps_call) entry;
    struct mps *mps;
    json_t *request;
    bool sent, resent;
    int64_t patient_until;
    mps_done_fn *done;
    void *context;
};

struct mps {
    struct event_base *loop;
    char *socket_path;
    struct channel *channel;
    struct timer *send;
    bool single_user;
    TAILQ_HEAD(, mps_call) calls;
};

char *mps_socket_path(const char *run_dir)
{
    return path_join(run_dir, "mps.sock");
}

char *mps_daemons_dir(const char *run_dir)
{
    return path_join(run_dir, "mps");
}

static char *daemon_path(const char *run_dir, const char *device, const char *name)
{
    CLEANUP_FREE char *daemons = mps_daemons_dir(run_dir);

    return xasprintf("%s/%s/%s", daemons, device, name);
}

char *mps_pipe_dir(const char *run_dir, const char *device)
{
    return daemon_path(run_dir, device, "pipe");
}

char *mps_shm_dir(const char *run_dir, const char *device)
{
    return daemon_path(run_dir, device, "shm");
}

static void call_free(struct mps_call *call)
{
    TAILQ_REMOVE(&call->mps->calls, call, entry);
    json_decref(call->request);
    free(call);
}

static void finish(struct mps_call *call, const struct error *failure)
{
    struct mps_call finished = *call;

    call_free(call);
    finished.done(failure, finished.context);
}

static void on_reply(json_t *reply, const struct error *failure, void *context)
{
    struct mps_call *call = context;
    ERROR(silence);

    if (json_at(reply, "singleUser"))
        call->mps->single_user = json_true_at(reply, "singleUser");
    if (!failure || failure->code >= 0) {
        finish(call, failure);
    } else if (failure->code == CHANNEL_CLOSED && !call->resent) {
        /* Both verbs are idempotent, so the request is sent again. */
        call->sent = false;
        call->resent = true;
        call->patient_until = now_ms() + CONNECT_DEADLINE_MS;
    } else {
        error_format(&silence, failure->code, "the MPS supervisor: %s", failure->message);
        finish(call, &silence);
    }
}

static void on_closed(UNUSED struct channel *channel, void *context)
{
    struct mps *mps = context;

    channel_free(TAKE(mps->channel));
    timer_set(mps->send, RECONNECT_MS);
}

static int open_channel(struct mps *mps, struct error *err)
{
    int fd = socket_connect(mps->socket_path, err);

    if (fd >= 0) {
        mps->channel =
            channel_new(mps->loop, fd, &(struct channel_handlers){.closed = on_closed, .context = mps});
        return 0;
    }
    if (err->code != ENOENT && err->code != ECONNREFUSED)
        return error_wrap(err, "cannot reach the MPS supervisor");
    error_format(err, err->code, "the MPS supervisor is not running: nothing listens at %s",
                 mps->socket_path);
    return error_hint(err, "check the gpucarve-mps pod on this node, or start \"gpucarve mps\"");
}

static void send_calls(void *context)
{
    struct mps *mps = context;
    struct mps_call *call = TAILQ_FIRST(&mps->calls);
    ERROR(failure);

    if (call && !mps->channel && open_channel(mps, &failure) < 0) {
        bool patient = now_ms() < call->patient_until;

        timer_set(mps->send, patient ? RECONNECT_MS : 0);
        if (!patient)
            finish(call, &failure);
        return;
    }
    TAILQ_FOREACH(call, &mps->calls, entry)
        if (!call->sent) {
            call->sent = true;
            channel_call(mps->channel, json_incref(call->request), DEADLINE_MS, on_reply, call);
        }
}

static void ask(struct mps *mps, const char *verb, const char *device, json_t *limits, mps_done_fn *done,
                void *context)
{
    struct mps_call *call = NEW(struct mps_call, .mps = mps, .patient_until = now_ms() + CONNECT_DEADLINE_MS,
                                .done = done, .context = context);

    call->request = json_build("{s:i, s:s, s:o, s:o*}", "protocol", MPS_PROTOCOL, "verb", verb, "device",
                               json_from_text(device), "limits", limits);
    TAILQ_INSERT_TAIL(&mps->calls, call, entry);
    timer_set(mps->send, 0);
}

void mps_ensure(struct mps *mps, const char *device, const struct mps_limits *limits, mps_done_fn *done,
                void *context)
{
    ask(mps, "ensure", device, fields_to_json(mps_limits_fields, limits), done, context);
}

bool mps_is_single_user(const struct mps *mps)
{
    return mps->single_user;
}

void mps_stop(struct mps *mps, const char *device, mps_done_fn *done, void *context)
{
    ask(mps, "stop", device, NULL, done, context);
}

struct mps *mps_new(struct event_base *loop, const char *run_dir)
{
    struct mps *mps = NEW(struct mps, .loop = loop, .socket_path = mps_socket_path(run_dir));

    mps->send = timer_new(loop, send_calls, mps);
    TAILQ_INIT(&mps->calls);
    return mps;
}

void mps_free(struct mps *mps)
{
    if (!mps)
        return;
    channel_free(mps->channel);
    while (!TAILQ_EMPTY(&mps->calls))
        call_free(TAILQ_FIRST(&mps->calls));
    timer_free(mps->send);
    free(mps->socket_path);
    free(mps);
}
