#include "mps/daemon.h"

#include "base/file.h"
#include "base/log.h"
#include "gpu/mps_guard.h"
#include "mps/process_set.h"
#include "mps/record.h"
#include "mps/server_check.h"

#include <errno.h>

#define START_DEADLINE_MS 10000
#define QUIT_DEADLINE_MS 3000
#define CLEAR_DEADLINE_MS 10000
#define FIRST_POLL_MS 4
#define LONGEST_POLL_MS 1000
#define LONGEST_SERVER_POLL_MS 250
#define CHECK_INTERVAL_MS 30000
/* A restart kills the daemon's clients, so one slow answer is not reason enough. */
#define MISSED_CHECK_LIMIT 3
#define RECHECK_MS 250
#define FIRST_RESTART_MS 100
#define LONGEST_RESTART_MS 30000

/* Each stage says what the timer does next. */
enum stage {
    STAGE_RESTING,  /* nothing runs: clear, to start again */
    STAGE_CLEARING, /* old processes are dying: look whether they have gone */
    STAGE_STARTING, /* it has not answered yet: ask again */
    STAGE_RUNNING,  /* check it */
    STAGE_QUITTING, /* it was asked to exit: kill it */
};

struct waiter {
    mps_done_fn *done;
    void *context;
};

typedef VEC(struct waiter) waiters;

struct mps_daemon {
    const struct mps_env *env;
    struct daemon_dir dir;
    struct control *control;
    struct server_check server;
    unsigned server_polls;
    struct mps_guard *guard; /* while it should run, and does not */
    process_set processes;
    struct mps_limits limits;
    bool recorded; /* it has been promised to keep running */
    waiters ensures, stops;

    enum stage stage;
    int64_t stage_began;
    struct timer *timer;
    unsigned misses; /* in a row, in this stage */
    unsigned deaths; /* in a row, each before it passed a later check */
};

static void tell(waiters *list, const struct error *failure)
{
    VEC_FOREACH(waiter, list)
        waiter->done(failure, waiter->context);
    VEC_FREE(list);
}

static void enter(struct mps_daemon *daemon, enum stage stage, int64_t wait_ms)
{
    daemon->stage = stage;
    daemon->stage_began = now_ms();
    daemon->misses = 0;
    timer_set(daemon->timer, wait_ms);
}

static void look_again(struct mps_daemon *daemon)
{
    timer_set(daemon->timer, backoff_ms(++daemon->misses, FIRST_POLL_MS, LONGEST_POLL_MS));
}

static void kill_processes(struct mps_daemon *daemon)
{
    process_set_update(&daemon->processes, &daemon->dir);
    control_kill(daemon->control);
    process_set_kill(&daemon->processes);
    server_check_reset(&daemon->server);
}

/* Without the guard, a process that a pod starts before the daemon is back would run with no limits. */
static void place_guard(struct mps_daemon *daemon)
{
    ERROR(failure);

    mps_guard_free(TAKE(daemon->guard));
    if (daemon->recorded &&
        mps_guard_new(daemon->env->loop, daemon->dir.pipe, &daemon->guard, &failure) < 0 &&
        failure.code != ENOENT)
        log_warning("%s", failure.message);
}

static void report(struct mps_daemon *daemon, const struct error *cause)
{
    ERROR(failure);

    error_format(&failure, 0, "the MPS daemon of %s: %s", daemon->dir.device, cause->message);
    log_warning("%s", failure.message);
    tell(&daemon->ensures, &failure);
}

/* Handles a daemon that has died or stopped answering. One that never answered is not restarted, and its
 * files are removed. */
static void handle_failure(struct mps_daemon *daemon, const struct error *cause)
{
    kill_processes(daemon);
    place_guard(daemon);
    if (daemon->stage == STAGE_RUNNING && daemon->recorded && daemon->ensures.count) {
        /* Callers that are waiting get the result of the next start. */
        log_warning("the MPS daemon of %s: %s", daemon->dir.device, cause->message);
        enter(daemon, STAGE_CLEARING, 0);
        return;
    }
    report(daemon, cause);
    /* The first restart is immediate, since no client can start while the daemon is down. */
    unsigned earlier = daemon->recorded ? daemon->deaths++ : 0;

    enter(daemon, STAGE_RESTING, earlier ? backoff_ms(earlier, FIRST_RESTART_MS, LONGEST_RESTART_MS) : 0);
}

static int start(struct mps_daemon *daemon, struct error *err)
{
    if (daemon_dir_prepare(&daemon->dir, daemon->env->driver_root, err) < 0 ||
        control_start(daemon->control, err) < 0)
        return -1;
    enter(daemon, STAGE_STARTING, FIRST_POLL_MS);
    return 0;
}

static void wait_for_processes(struct mps_daemon *daemon)
{
    ERROR(stuck);

    look_again(daemon);
    if (now_ms() - daemon->stage_began < CLEAR_DEADLINE_MS || !(daemon->ensures.count || daemon->stops.count))
        return;
    error_format(&stuck, 0, "process %d was killed and does not end; the card may have hung",
                 daemon->processes.items[0]);
    report(daemon, &stuck);
    tell(&daemon->stops, &stuck);
}

static void clear(struct mps_daemon *daemon)
{
    bool wanted = daemon->recorded || daemon->ensures.count;
    ERROR(failure);

    kill_processes(daemon);
    if (daemon->processes.count) {
        wait_for_processes(daemon);
        return;
    }
    if (daemon->stops.count || !wanted) {
        if (daemon_dir_remove(&daemon->dir, &failure) < 0)
            log_warning("%s", failure.message);
        tell(&daemon->stops, NULL);
    }
    if (!wanted)
        daemon->env->retired(daemon, daemon->env->context);
    else if (start(daemon, &failure) < 0)
        handle_failure(daemon, &failure);
}

static void on_silence(struct mps_daemon *daemon, const struct error *failure)
{
    if (daemon->stage == STAGE_STARTING && now_ms() - daemon->stage_began < START_DEADLINE_MS)
        look_again(daemon);
    else if (daemon->stage == STAGE_RUNNING && ++daemon->misses < MISSED_CHECK_LIMIT)
        timer_set(daemon->timer, RECHECK_MS);
    else
        handle_failure(daemon, failure);
}

static void enter_running(struct mps_daemon *daemon)
{
    if (daemon->stage == STAGE_STARTING)
        log_info("the MPS daemon of %s is running%s", daemon->dir.device,
                 control_is_single_user(daemon->control) ? ", for one user at a time" : "");
    else if (now_ms() - daemon->stage_began >= CHECK_INTERVAL_MS / 2)
        daemon->deaths = 0;
    enter(daemon, STAGE_RUNNING, CHECK_INTERVAL_MS);
    daemon_dir_trim_logs(&daemon->dir);
}

static void on_server_checked(enum server_state state, const struct error *failure, void *context)
{
    struct mps_daemon *daemon = context;
    ERROR(unsaved);

    if (state == SERVER_STARTING) {
        timer_set(daemon->timer, backoff_ms(++daemon->server_polls, FIRST_POLL_MS, LONGEST_SERVER_POLL_MS));
        return;
    }
    daemon->server_polls = 0;
    if (state == SERVER_UNKNOWN) {
        on_silence(daemon, failure);
        return;
    }
    if (!failure && record_save(daemon->dir.record, &daemon->limits, &unsaved) < 0)
        failure = &unsaved;
    /* A daemon that pods already depend on stays: with no server it refuses their processes, and tries again
     * for each. */
    if (failure && !daemon->recorded) {
        handle_failure(daemon, failure);
        return;
    }
    enter_running(daemon);
    daemon->recorded = true;
    if (failure)
        report(daemon, failure);
    else
        tell(&daemon->ensures, NULL);
}

static void on_configured(const struct error *failure, void *context)
{
    struct mps_daemon *daemon = context;

    if (failure) {
        on_silence(daemon, failure);
        return;
    }
    mps_guard_free(TAKE(daemon->guard));
    if (daemon->ensures.count)
        server_check_run(&daemon->server);
    else
        enter_running(daemon);
}

static void on_exited(const char *ending, void *context)
{
    struct mps_daemon *daemon = context;
    CLEANUP_FREE char *words = daemon_dir_last_line(&daemon->dir, "");
    ERROR(cause);

    error_format(&cause, 0, "it %s%s%s", ending, words ? "; its last words: " : "", words ? words : "");
    if (daemon->stage == STAGE_QUITTING)
        enter(daemon, STAGE_CLEARING, 0);
    else
        handle_failure(daemon, &cause);
}

/* If we cannot run the check at all, that is no reason to kill a daemon that has clients. */
static void check(struct mps_daemon *daemon)
{
    ERROR(failure);

    if (daemon_dir_follow_driver(&daemon->dir, daemon->env->driver_root, &failure) == 0 &&
        control_configure(daemon->control, &daemon->limits, &failure) == 0)
        return;
    if (daemon->stage == STAGE_STARTING) {
        handle_failure(daemon, &failure);
        return;
    }
    report(daemon, &failure);
    timer_set(daemon->timer, CHECK_INTERVAL_MS);
}

static void on_timer(void *context)
{
    struct mps_daemon *daemon = context;

    if (daemon->stage == STAGE_RESTING || daemon->stage == STAGE_QUITTING)
        enter(daemon, STAGE_CLEARING, 0);
    else if (daemon->stage == STAGE_CLEARING)
        clear(daemon);
    else
        check(daemon);
}

void mps_daemon_ensure(struct mps_daemon *daemon, const struct mps_limits *limits, mps_done_fn *done,
                       void *context)
{
    bool same = limits->memory_mib == daemon->limits.memory_mib &&
                limits->compute_percent == daemon->limits.compute_percent;
    bool under_way = daemon->ensures.count && same;

    daemon->limits = *limits;
    VEC_PUSH(&daemon->ensures, {done, context});
    if (under_way || daemon->stage == STAGE_CLEARING || daemon->stage == STAGE_QUITTING)
        return;
    /* Called here, it drops a check that is under way with the old limits. */
    timer_cancel(daemon->timer);
    on_timer(daemon);
}

void mps_daemon_stop(struct mps_daemon *daemon, mps_done_fn *done, void *context)
{
    ERROR(failure);

    if (file_remove(daemon->dir.record, &failure) < 0) {
        done(&failure, context);
        return;
    }
    daemon->recorded = false;
    error_format(&failure, 0, "the MPS daemon of %s was stopped before it answered", daemon->dir.device);
    tell(&daemon->ensures, &failure);
    VEC_PUSH(&daemon->stops, {done, context});
    if (daemon->stage == STAGE_RUNNING) {
        log_info("stopping the MPS daemon of %s", daemon->dir.device);
        process_set_update(&daemon->processes, &daemon->dir);
        control_quit(daemon->control);
        enter(daemon, STAGE_QUITTING, QUIT_DEADLINE_MS);
    } else if (daemon->stage == STAGE_STARTING || daemon->stage == STAGE_RESTING) {
        kill_processes(daemon);
        enter(daemon, STAGE_CLEARING, 0);
    }
}

struct mps_daemon *mps_daemon_new(const struct mps_env *env, const char *device)
{
    struct mps_daemon *daemon =
        NEW(struct mps_daemon, .env = env, .dir = daemon_dir_of(env->run_dir, device));
    ERROR(unread);

    daemon->control =
        control_new(env->loop, &daemon->dir, &(struct control_handlers){on_exited, on_configured, daemon});
    daemon->server = (struct server_check){
        .control = daemon->control, .dir = &daemon->dir, .done = on_server_checked, .context = daemon};
    daemon->timer = timer_new(env->loop, on_timer, daemon);
    /* A client that finds no daemon runs with no limits at all. So even a damaged record is reason enough
     * to start one. */
    daemon->recorded =
        record_load(daemon->dir.record, &daemon->limits, &unread) == 0 || unread.code != ENOENT;
    if (daemon->recorded && unread.message)
        log_warning("%s; its MPS daemon has no limits of its own until the node daemon asks again",
                    unread.message);
    place_guard(daemon);
    enter(daemon, STAGE_CLEARING, 0);
    return daemon;
}

void mps_daemon_free(struct mps_daemon *daemon)
{
    kill_processes(daemon);
    mps_guard_free(daemon->guard);
    control_free(daemon->control);
    timer_free(daemon->timer);
    VEC_FREE(&daemon->processes);
    VEC_FREE(&daemon->ensures);
    VEC_FREE(&daemon->stops);
    daemon_dir_clear(&daemon->dir);
    free(daemon);
}

const char *mps_daemon_device(const struct mps_daemon *daemon)
{
    return daemon->dir.device;
}

bool mps_daemon_is_single_user(const struct mps_daemon *daemon)
{
    return control_is_single_user(daemon->control);
}
