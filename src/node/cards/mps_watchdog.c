#include "node/cards/mps_watchdog.h"

#include "base/file.h"
#include "base/socket.h"
#include "gpu/mps.h"
#include "gpu/mps_guard.h"
#include "gpu/mps_protocol.h"
#include "node/state/card_state.h"

#include <unistd.h>

#define RETRY_FIRST_MS 2
#define RETRY_MAX_MS 250
/* By then a supervisor that has come back has put its own sockets in place of the guards'. */
#define HANDOVER_MS 2000

struct guarded_pipe {
    char *dir;
    struct mps_guard *guard;
};

struct mps_watchdog {
    struct node_state *node;
    struct event *connection; /* idle; it ends when the supervisor does */
    struct timer *timer;
    unsigned failed_connects; /* in a row */
    bool outage;
    VEC(struct guarded_pipe) guarded;
};

/* The MPS pipe directory that the piece's pods have mounted, or NULL if they use no MPS. */
static char *pipe_dir_of(const struct node_state *node, const struct piece *piece)
{
    const struct card_state *state = piece->sharing == SHARING_MPS ? node_find_card(node, piece->card) : NULL;
    const char *device = state ? place_uuid(&state->record.card, &piece->place) : NULL;
    CLEANUP_FREE char *dir = device ? mps_pipe_dir(node->env->options->run_dir, device) : NULL;

    return dir && path_exists(dir) ? TAKE(dir) : NULL;
}

/* Returns whether the grant has any pipe directory. */
static bool add_pipe_dirs(const struct node_state *node, const struct grant *grant, strings *dirs)
{
    bool any = false;

    VEC_FOREACH(piece, &grant->pieces) {
        CLEANUP_FREE char *dir = pipe_dir_of(node, piece);

        if (dir)
            strings_add_once(dirs, dir);
        any |= dir != NULL;
    }
    return any;
}

static void guarded_pipe_clear(struct guarded_pipe *pipe)
{
    free(pipe->dir);
    mps_guard_free(pipe->guard);
}

static void guard(struct mps_watchdog *watchdog, const char *dir)
{
    struct guarded_pipe *pipe = NULL;
    ERROR(failure);

    VEC_FOREACH(each, &watchdog->guarded)
        if (streq(each->dir, dir))
            pipe = each;

    bool first = !pipe;

    if (first)
        pipe = VEC_PUSH(&watchdog->guarded, {.dir = xstrdup(dir)});
    mps_guard_free(TAKE(pipe->guard));
    if (mps_guard_new(watchdog->node->env->loop, dir, &pipe->guard, &failure) < 0 && first)
        node_warn(watchdog->node->env, "MPSUnguarded", "new CUDA processes may run without their limits: %s",
                  failure.message);
}

static void report_outage(const struct node_state *node)
{
    static const char message[] = "The MPS supervisor is down, so the CUDA processes of MPS shares have lost "
                                  "their server, and new ones "
                                  "fail with error 805 until it is back. One that started at that very "
                                  "moment may run without its limits. "
                                  "Check the gpucarve-mps pod on this node";

    node_warn(node->env, "MPSSupervisorDown", "%s", message);
    VEC_FOREACH(grant, &node->grants.list) {
        CLEANUP(strings_clear) strings dirs = {0};

        if (add_pipe_dirs(node, *grant, &dirs))
            node_notify_pods(node->env, *grant, true, "MPSSupervisorDown", message);
    }
}

static void disconnect(struct mps_watchdog *watchdog)
{
    if (!watchdog->connection)
        return;

    int fd = event_get_fd(watchdog->connection);

    event_free(TAKE(watchdog->connection));
    close(fd);
}

static void on_hang_up(UNUSED evutil_socket_t fd, UNUSED short what, void *watchdog)
{
    disconnect(watchdog);
    mps_watchdog_update(watchdog);
}

static bool connect_to_supervisor(struct mps_watchdog *watchdog)
{
    CLEANUP_FREE char *path = mps_socket_path(watchdog->node->env->options->run_dir);
    ERROR(ignored);
    int fd = socket_connect(path, &ignored);

    if (fd < 0)
        return false;
    watchdog->connection = allocated(event_new(watchdog->node->env->loop, fd, EV_READ, on_hang_up, watchdog));
    event_add(watchdog->connection, NULL);
    return true;
}

/* An MPS control daemon outlives the supervisor's socket by a moment, so this is repeated on a timer. */
static void guard_silent_pipes(struct mps_watchdog *watchdog, const strings *dirs)
{
    VEC_FOREACH(dir, dirs) {
        if (mps_pipe_has_listener(*dir))
            continue;
        guard(watchdog, *dir);
        if (!watchdog->outage)
            report_outage(watchdog->node);
        watchdog->outage = true;
    }
    timer_set(watchdog->timer, backoff_ms(++watchdog->failed_connects, RETRY_FIRST_MS, RETRY_MAX_MS));
}

void mps_watchdog_update(struct mps_watchdog *watchdog)
{
    CLEANUP(strings_clear) strings dirs = {0};

    VEC_FOREACH(grant, &watchdog->node->grants.list)
        add_pipe_dirs(watchdog->node, *grant, &dirs);
    if (dirs.count && !watchdog->connection && !connect_to_supervisor(watchdog)) {
        guard_silent_pipes(watchdog, &dirs);
        return;
    }
    if (!dirs.count)
        disconnect(watchdog);
    watchdog->failed_connects = 0;
    if (TAKE(watchdog->outage))
        timer_set(watchdog->timer, HANDOVER_MS);
}

static void on_timer(void *context)
{
    struct mps_watchdog *watchdog = context;

    if (!watchdog->outage && !watchdog->failed_connects)
        VEC_CLEAR(&watchdog->guarded, guarded_pipe_clear);
    mps_watchdog_update(watchdog);
}

bool mps_watchdog_sees_outage(const struct mps_watchdog *watchdog)
{
    return watchdog->outage;
}

struct mps_watchdog *mps_watchdog_new(struct node_state *node)
{
    struct mps_watchdog *watchdog = NEW(struct mps_watchdog, .node = node);

    watchdog->timer = timer_new(node->env->loop, on_timer, watchdog);
    mps_watchdog_update(watchdog);
    return watchdog;
}

void mps_watchdog_free(struct mps_watchdog *watchdog)
{
    if (!watchdog)
        return;
    disconnect(watchdog);
    timer_free(watchdog->timer);
    VEC_CLEAR(&watchdog->guarded, guarded_pipe_clear);
    free(watchdog);
}
