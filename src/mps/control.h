/* Runs nvidia-cuda-mps-control as a daemon, and sends it commands by running the same program as a client.
 * The daemon's directory must have been prepared. */
#pragma once

#include "base/process.h"
#include "base/text.h"
#include "gpu/mps.h"
#include "mps/daemon_dir.h"

struct control;

struct control_handlers {
    /* The daemon has exited; `ending` says how. A command that was in progress is dropped. */
    void (*exited)(const char *ending, void *context);
    /* The outcome of control_configure. */
    mps_done_fn *configured;
    void *context;
};

struct control *control_new(struct event_base *loop, const struct daemon_dir *dir,
                            const struct control_handlers *handlers);
/* Kills what it runs. */
void control_free(struct control *control);

/* Whether the daemon runs with no option for all users, because the driver has none. */
bool control_is_single_user(const struct control *control);

/* `lines` are what the commands printed. `failure` is set if the daemon did not answer. */
typedef void control_reply_fn(const strings *lines, const struct error *failure, void *context);

/* Each of the functions below cancels the command that is in progress. */

int control_start(struct control *control, struct error *err);
/* Sends commands, each of which ends with a line break. `done` may be NULL. */
int control_ask(struct control *control, const char *commands, control_reply_fn *done, void *context,
                struct error *err);
/* Sets the limits for later clients. That it succeeds shows that the daemon answers. */
int control_configure(struct control *control, const struct mps_limits *limits, struct error *err);
/* Asks the daemon to exit, which it does once its server has no clients. */
void control_quit(struct control *control);
/* `exited` does not run. */
void control_kill(struct control *control);
