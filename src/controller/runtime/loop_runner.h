/* Runs the controller's loops: each on the leader alone and on fresh caches alone, unless it says otherwise.
 */
#pragma once

#include "controller/runtime/control_loop.h"
#include "controller/runtime/runtime.h"

struct loop_runner;

/* What the cache must watch for the enabled ones of `types`, a NULL-terminated array. */
kind_set loop_runner_reads(const struct control_loop_type *const *types,
                           const struct controller_options *options);

struct loop_runner *loop_runner_new(struct runtime *runtime, const struct control_loop_type *const *types);
/* Takes NULL, as do the two below. */
void loop_runner_free(struct loop_runner *runner);

/* Ends the term of every loop, and starts the next. Call it when this replica gains or loses the lead. */
void loop_runner_restart(struct loop_runner *runner);
void loop_runner_notify(struct loop_runner *runner, enum api_kind changed);
