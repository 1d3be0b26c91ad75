#include "controller/runtime/loop_runner.h"

#include "base/log.h"

#include <sys/param.h>

/* A loop pauses this many times as long as its last run took, since the webhook shares the thread. */
#define PAUSE_PER_RUN_TIME 20
#define BLOCKED_POLL_MS 200
#define CLIENT_RETRY_MS 2000

struct running_loop {
    struct control_loop loop;
    const struct control_loop_type *type;
    struct runtime *runtime;
    struct loop_metrics *metrics;
};

struct loop_runner {
    struct runtime *runtime;
    VEC(struct running_loop *) loops;
    /* Each term has a client of its own, so that a deposed leader's open calls end with the term. */
    struct kube *kube;
    struct timer *client_retry;
};

static bool is_enabled(const struct control_loop_type *type, const struct controller_options *options)
{
    return !type->is_enabled || type->is_enabled(options);
}

kind_set loop_runner_reads(const struct control_loop_type *const *types,
                           const struct controller_options *options)
{
    kind_set reads = 0;

    for (; *types; types++)
        if (is_enabled(*types, options))
            reads |= (*types)->reads;
    return reads;
}

static void wake_for_writer(void *loop, int64_t ms)
{
    control_loop_wake(loop, ms);
}

static bool may_run(const struct running_loop *running)
{
    const struct runtime *runtime = running->runtime;
    kind_set reads = running->type->reads;

    if (!cluster_cache_is_listed(runtime->cache, reads) ||
        !workaround_poll_has_decided(runtime->workarounds) || owner_is_missing(runtime->owner))
        return false;
    return running->type->runs_everywhere ||
           (leader_leads(runtime->leader) && !cluster_cache_stale_ms(runtime->cache, reads));
}

static void run(void *context)
{
    struct running_loop *running = context;
    struct control_loop *loop = &running->loop;
    CLEANUP(actions_clear) struct actions actions = {0};
    int64_t start_us = now_us();

    if (!may_run(running)) {
        timer_set(running->loop.timer, BLOCKED_POLL_MS);
        return;
    }
    loop->owners = owner_references(running->runtime->owner);
    timeline_begin_run(&loop->timeline, now_ms());
    loop->not_before_ms = now_ms() + running->type->pause_ms;
    running->type->run(loop, &actions);
    api_writer_apply(loop->writer, &actions);

    int64_t took_us = now_us() - start_us;

    histogram_observe(&running->metrics->runs, took_us);
    loop->not_before_ms =
        MAX(loop->not_before_ms,
            now_ms() + (running->type->pods_wait_for_it ? 1 : PAUSE_PER_RUN_TIME) * took_us / 1000);
    if (loop->timeline.next_run_ms)
        control_loop_wake(loop, loop->timeline.next_run_ms);
}

static void begin_term(struct running_loop *running, struct kube *kube)
{
    struct runtime *runtime = running->runtime;

    running->loop = (struct control_loop){
        .options = runtime->options,
        .claim_options = &runtime->claim_options,
        .cache = runtime->cache,
        .objects = cluster_cache_objects(runtime->cache),
        .is_leader = leader_leads(runtime->leader),
        .event_loop = runtime->event_loop,
        .kube = kube,
        .writer = api_writer_new(kube, &running->metrics->writes, wake_for_writer, &running->loop),
        .state = running->type->state_size ? xcalloc(1, running->type->state_size) : NULL,
    };
    running->loop.timer = timer_new(runtime->event_loop, run, running);
    timer_set(running->loop.timer, 0);
}

static void end_terms(struct loop_runner *runner)
{
    VEC_FOREACH(item, &runner->loops) {
        struct running_loop *running = *item;

        if (!running->loop.timer)
            continue;
        if (running->type->clear_state)
            running->type->clear_state(running->loop.state);
        free(running->loop.state);
        timeline_clear(&running->loop.timeline);
        api_writer_free(running->loop.writer);
        timer_free(TAKE(running->loop.timer));
    }
    kube_free(TAKE(runner->kube));
}

void loop_runner_restart(struct loop_runner *runner)
{
    ERROR(err);

    if (!runner)
        return;

    const struct runtime *runtime = runner->runtime;

    end_terms(runner);
    timer_cancel(runner->client_retry);
    if (kube_new(runtime->event_loop, runtime->options->kubeconfig, NULL, &runner->kube, &err) < 0) {
        log_warning("cannot start the controller's loops: %s", err.message);
        timer_set(runner->client_retry, CLIENT_RETRY_MS);
        return;
    }
    VEC_FOREACH(running, &runner->loops)
        if ((*running)->type->runs_everywhere || leader_leads(runtime->leader))
            begin_term(*running, runner->kube);
}

static void on_client_retry(void *runner)
{
    loop_runner_restart(runner);
}

void loop_runner_notify(struct loop_runner *runner, enum api_kind changed)
{
    if (!runner)
        return;
    VEC_FOREACH(running, &runner->loops)
        if ((*running)->loop.timer && (*running)->type->reads & KIND_BIT(changed))
            control_loop_wake(&(*running)->loop, 0);
}

struct loop_runner *loop_runner_new(struct runtime *runtime, const struct control_loop_type *const *types)
{
    struct loop_runner *runner = NEW(struct loop_runner, .runtime = runtime);

    for (; *types; types++)
        if (is_enabled(*types, runtime->options))
            VEC_PUSH(&runner->loops,
                     NEW(struct running_loop, .type = *types, .runtime = runtime,
                         .metrics = controller_metrics_add_loop(&runtime->metrics, (*types)->name)));
    runner->client_retry = timer_new(runtime->event_loop, on_client_retry, runner);
    loop_runner_restart(runner);
    return runner;
}

void loop_runner_free(struct loop_runner *runner)
{
    if (!runner)
        return;
    end_terms(runner);
    VEC_CLEAR(&runner->loops, free_indirect);
    timer_free(runner->client_retry);
    free(runner);
}
