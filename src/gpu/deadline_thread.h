/* A thread that runs jobs in order, with a deadline for each step of a job.
 *
 * When a step misses its deadline, every queued job fails with GPU_HUNG. So do new jobs, until the thread
 * comes back. A thread that is stuck in the kernel cannot be cancelled, so a deadline_thread lasts as long
 * as the process. Only the work function runs on the thread; everything else runs on the event loop. */
#pragma once

#include "base/json.h"
#include "base/loop.h"

struct deadline_thread;

/* Runs on the thread, which alone touches `subject`. It may add to `result` whether it fails or not. */
typedef int deadline_thread_work_fn(void *subject, const json_t *request, json_t *result, struct error *err);
/* `failure` is NULL on success. `result` is NULL if the thread hung. */
typedef void deadline_thread_done_fn(json_t *result, const struct error *failure, void *context);

struct deadline_thread *deadline_thread_new(struct event_base *loop, int64_t deadline_ms,
                                            deadline_thread_work_fn *work, void *subject);
/* `request` may be NULL, and must not change afterwards. `done` runs once, from the loop. */
void deadline_thread_submit(struct deadline_thread *thread, json_t *request, deadline_thread_done_fn *done,
                            void *context);
/* From a job's `done`: starts no other job until deadline_thread_resume. */
void deadline_thread_pause(struct deadline_thread *thread);
void deadline_thread_resume(struct deadline_thread *thread);

/* Begins the next step of the calling thread's job. `name` is a literal. On any other thread, it does
 * nothing. */
void deadline_thread_step(const char *name);
