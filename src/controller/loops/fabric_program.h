/* Runs the site's fabric program. docs/fabric.md says what it must do. */
#pragma once

#include "base/json.h"
#include "base/loop.h"

struct program_call;

/* Exactly one of `output` and `failure` is set. The call is freed afterwards. */
typedef void program_done_fn(const char *output, const struct error *failure, void *context);

/* Runs `program verb` with `input`, which may be NULL, on its standard input. `done` runs once, from the
 * loop. When the program ends or its deadline passes, so do the processes that it has started. */
struct program_call *program_call(struct event_base *loop, const char *program, const char *verb,
                                  const json_t *input, int64_t deadline_ms, program_done_fn *done,
                                  void *context);
/* Kills it. `done` does not run. Takes NULL. */
void program_call_cancel(struct program_call *call);
