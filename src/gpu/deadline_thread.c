#include "gpu/deadline_thread.h"

#include "gpu/gpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

struct job {
    json_t *request;
    deadline_thread_done_fn *done; /* NULL once it has been reported as hung */
    void *context;
};

struct deadline_thread {
    deadline_thread_work_fn *work;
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

static _Thread_local struct deadline_thread *this_thread;

void deadline_thread_step(const char *name)
{
    if (!this_thread)
        return;
    this_thread->step = name;
    this_thread->step_began_ms = now_ms();
}

static void *run_thread(void *context)
{
    struct deadline_thread *thread = this_thread = context;

    for (eventfd_t count;;) {
        if (eventfd_read(thread->start_fd, &count) < 0)
            continue; /* a signal */
        if (thread->work(thread->subject, thread->job.request, thread->result, &thread->failure) >= 0)
            error_clear(&thread->failure);
        eventfd_write(thread->finish_fd, 1);
    }
    return NULL;
}

static struct job take_first(struct deadline_thread *thread)
{
    struct job job = thread->queue.items[0];

    VEC_REMOVE(&thread->queue, thread->queue.items);
    return job;
}

static void start_next(struct deadline_thread *thread)
{
    if (thread->busy || thread->paused || !thread->queue.count)
        return;
    thread->job = take_first(thread);
    thread->result = json_object();
    thread->busy = true;
    thread->step = "the worker";
    thread->step_began_ms = now_ms();
    timer_set(thread->timer, thread->deadline_ms);
    eventfd_write(thread->start_fd, 1);
}

static void on_finished(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct deadline_thread *thread = context;
    eventfd_t count;

    if (eventfd_read(fd, &count) < 0)
        return;

    struct job job = TAKE(thread->job);
    json_auto_t *result = TAKE(thread->result);
    CLEANUP(error_clear) struct error failure = TAKE(thread->failure);

    timer_cancel(thread->timer);
    thread->busy = false;
    if (job.done)
        job.done(result, failure.message ? &failure : NULL, job.context);
    json_decref(job.request);
    start_next(thread);
}

static bool is_hung(const struct deadline_thread *thread)
{
    return thread->busy && !thread->job.done;
}

static void on_timer(void *context)
{
    struct deadline_thread *thread = context;
    int64_t waited_ms = now_ms() - thread->step_began_ms;
    ERROR(failure);

    if (!is_hung(thread) && waited_ms < thread->deadline_ms) {
        timer_set(thread->timer, thread->deadline_ms - waited_ms);
        return;
    }
    error_format(&failure, GPU_HUNG, "%s did not return within %g s", thread->step,
                 (double)thread->deadline_ms / 1000);
    if (thread->job.done)
        TAKE(thread->job.done)(NULL, &failure, thread->job.context);
    while (thread->queue.count) {
        struct job job = take_first(thread);

        job.done(NULL, &failure, job.context);
        json_decref(job.request);
    }
}

struct deadline_thread *deadline_thread_new(struct event_base *loop, int64_t deadline_ms,
                                            deadline_thread_work_fn *work, void *subject)
{
    struct deadline_thread *thread =
        NEW(struct deadline_thread, .work = work, .subject = subject, .deadline_ms = deadline_ms,
            .start_fd = eventfd(0, EFD_CLOEXEC), .finish_fd = eventfd(0, EFD_CLOEXEC));
    pthread_t pthread;

    if (thread->start_fd < 0 || thread->finish_fd < 0 ||
        pthread_create(&pthread, NULL, run_thread, thread) != 0)
        abort(); /* as when memory runs out: the parent starts a new worker */
    thread->timer = timer_new(loop, on_timer, thread);
    thread->finished =
        allocated(event_new(loop, thread->finish_fd, EV_READ | EV_PERSIST, on_finished, thread));
    event_add(thread->finished, NULL);
    return thread;
}

void deadline_thread_submit(struct deadline_thread *thread, json_t *request, deadline_thread_done_fn *done,
                            void *context)
{
    VEC_PUSH(&thread->queue, {json_incref(request), done, context});
    if (is_hung(thread))
        timer_set(thread->timer, 0);
    start_next(thread);
}

void deadline_thread_pause(struct deadline_thread *thread)
{
    thread->paused = true;
}

void deadline_thread_resume(struct deadline_thread *thread)
{
    thread->paused = false;
    start_next(thread);
}
