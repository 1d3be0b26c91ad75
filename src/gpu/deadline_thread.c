#include "gpu/deadline_thread.h"

#include "gpu/gpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

struct job {
    json_t *request;
    lane_done_fn *done; /* NULL once it has been reported as hung */
    void *context;
};

struct lane {
    lane_work_fn *work;
    void *subject;
    int64_t deadline_ms;
    struct timer *timer;
    struct event *finished;
    VEC(struct job) queue;
    bool busy, paused;

    /* Handed to the thread by `start_fd`, and back by `finish_fd`. */
    int start_fd, finish_fd;
    struct job job;
    json_t *result;
    struct error failure;

    const char *_Atomic step;
    _Atomic int64_t step_began_ms;
};

static _Thread_local struct lane *this_lane;

void lane_step(const char *name)
{
    if (!this_lane)
        return;
    this_lane->step = name;
    this_lane->step_began_ms = now_ms();
}

static void *run_thread(void *context)
{
    struct lane *lane = this_lane = context;

    for (eventfd_t count;;) {
        if (eventfd_read(lane->start_fd, &count) < 0)
            continue; /* a signal */
        if (lane->work(lane->subject, lane->job.request, lane->result, &lane->failure) >= 0)
            error_clear(&lane->failure);
        eventfd_write(lane->finish_fd, 1);
    }
    return NULL;
}

static struct job take_first(struct lane *lane)
{
    struct job job = lane->queue.items[0];

    VEC_REMOVE(&lane->queue, lane->queue.items);
    return job;
}

static void start_next(struct lane *lane)
{
    if (lane->busy || lane->paused || !lane->queue.count)
        return;
    lane->job = take_first(lane);
    lane->result = json_object();
    lane->busy = true;
    lane->step = "the worker";
    lane->step_began_ms = now_ms();
    timer_set(lane->timer, lane->deadline_ms);
    eventfd_write(lane->start_fd, 1);
}

static void on_finished(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct lane *lane = context;
    eventfd_t count;

    if (eventfd_read(fd, &count) < 0)
        return;

    struct job job = TAKE(lane->job);
    json_auto_t *result = TAKE(lane->result);
    CLEANUP(error_clear) struct error failure = TAKE(lane->failure);

    timer_cancel(lane->timer);
    lane->busy = false;
    if (job.done)
        job.done(result, failure.message ? &failure : NULL, job.context);
    json_decref(job.request);
    start_next(lane);
}

static bool is_hung(const struct lane *lane)
{
    return lane->busy && !lane->job.done;
}

static void on_timer(void *context)
{
    struct lane *lane = context;
    int64_t waited_ms = now_ms() - lane->step_began_ms;
    ERROR(failure);

    if (!is_hung(lane) && waited_ms < lane->deadline_ms) {
        timer_set(lane->timer, lane->deadline_ms - waited_ms);
        return;
    }
    error_format(&failure, GPU_HUNG, "%s did not return within %g s", lane->step,
                 (double)lane->deadline_ms / 1000);
    if (lane->job.done)
        TAKE(lane->job.done)(NULL, &failure, lane->job.context);
    while (lane->queue.count) {
        struct job job = take_first(lane);

        job.done(NULL, &failure, job.context);
        json_decref(job.request);
    }
}

struct lane *lane_new(struct event_base *loop, int64_t deadline_ms, lane_work_fn *work, void *subject)
{
    struct lane *lane = NEW(struct lane, .work = work, .subject = subject, .deadline_ms = deadline_ms,
                            .start_fd = eventfd(0, EFD_CLOEXEC), .finish_fd = eventfd(0, EFD_CLOEXEC));
    pthread_t thread;

    if (lane->start_fd < 0 || lane->finish_fd < 0 || pthread_create(&thread, NULL, run_thread, lane) != 0)
        abort(); /* as for memory: the worker is started again */
    lane->timer = timer_new(loop, on_timer, lane);
    lane->finished = allocated(event_new(loop, lane->finish_fd, EV_READ | EV_PERSIST, on_finished, lane));
    event_add(lane->finished, NULL);
    return lane;
}

void lane_submit(struct lane *lane, json_t *request, lane_done_fn *done, void *context)
{
    VEC_PUSH(&lane->queue, {json_incref(request), done, context});
    if (is_hung(lane))
        timer_set(lane->timer, 0);
    start_next(lane);
}

void lane_pause(struct lane *lane)
{
    lane->paused = true;
}

void lane_resume(struct lane *lane)
{
    lane->paused = false;
    start_next(lane);
}
