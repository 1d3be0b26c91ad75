#include "gpu/mps.h"

#include "base/channel.h"
#include "base/file.h"
#include "base/socket.h"
#include "gpu/mps_protocol.h"

#include <errno.h>
#include <sys/queue.h>

/* Longer than the supervisor takes to give up, so that its reason is heard. */
#define DEADLINE_MS 40000
/* A supervisor that is just starting or restarting is waited for. */
#define PATIENCE_MS 2000
#define RECONNECT_MS 50

const struct field mps_limits_fields[] = {
    FIELD(struct mps_limits, memory_mib, "memoryMiB"),
    FIELD(struct mps_limits, compute_percent, "computePercent"),
    {0},
};

struct question {
    TAILQ_ENTRY(question) entry;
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
    TAILQ_HEAD(, question) questions;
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

static void question_free(struct question *question)
{
    TAILQ_REMOVE(&question->mps->questions, question, entry);
    json_decref(question->request);
    free(question);
}

static void finish(struct question *question, const struct error *failure)
{
    struct question finished = *question;

    question_free(question);
    finished.done(failure, finished.context);
}

static void on_reply(json_t *reply, const struct error *failure, void *context)
{
    struct question *question = context;
    ERROR(silence);

    if (json_at(reply, "singleUser"))
        question->mps->single_user = json_true_at(reply, "singleUser");
    if (!failure || failure->code >= 0) {
        finish(question, failure);
    } else if (failure->code == CHANNEL_CLOSED && !question->resent) {
        /* Both verbs can be repeated. */
        question->sent = false;
        question->resent = true;
        question->patient_until = now_ms() + PATIENCE_MS;
    } else {
        error_format(&silence, failure->code, "the MPS supervisor: %s", failure->message);
        finish(question, &silence);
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
    return error_mend(err, "check the gpucarve-mps pod on this node, or start \"gpucarve mps\"");
}

static void send_questions(void *context)
{
    struct mps *mps = context;
    struct question *question = TAILQ_FIRST(&mps->questions);
    ERROR(failure);

    if (question && !mps->channel && open_channel(mps, &failure) < 0) {
        bool patient = now_ms() < question->patient_until;

        timer_set(mps->send, patient ? RECONNECT_MS : 0);
        if (!patient)
            finish(question, &failure);
        return;
    }
    TAILQ_FOREACH(question, &mps->questions, entry)
        if (!question->sent) {
            question->sent = true;
            channel_call(mps->channel, json_incref(question->request), DEADLINE_MS, on_reply, question);
        }
}

static void ask(struct mps *mps, const char *verb, const char *device, json_t *limits, mps_done_fn *done,
                void *context)
{
    struct question *question = NEW(struct question, .mps = mps, .patient_until = now_ms() + PATIENCE_MS,
                                    .done = done, .context = context);

    question->request = json_build("{s:i, s:s, s:o, s:o*}", "protocol", MPS_PROTOCOL, "verb", verb, "device",
                                   json_from_text(device), "limits", limits);
    TAILQ_INSERT_TAIL(&mps->questions, question, entry);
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

    mps->send = timer_new(loop, send_questions, mps);
    TAILQ_INIT(&mps->questions);
    return mps;
}

void mps_free(struct mps *mps)
{
    if (!mps)
        return;
    channel_free(mps->channel);
    while (!TAILQ_EMPTY(&mps->questions))
        question_free(TAILQ_FIRST(&mps->questions));
    timer_free(mps->send);
    free(mps->socket_path);
    free(mps);
}
