/* Makes sure that a control daemon has a server that works.
 *
 * The daemon answers even if no server can start. It lists a new server at once, and says only in its log
 * that the server has then failed. */
#pragma once

#include "mps/control.h"

enum server_state {
    SERVER_READY,
    SERVER_STARTING, /* check again in a moment */
    SERVER_FAILED,   /* `failure` has its last words */
    SERVER_UNKNOWN,  /* the daemon did not answer; `failure` says how */
};

typedef void server_checked_fn(enum server_state state, const struct error *failure, void *context);

/* The owner sets the first four members, and zeroes the rest. */
struct server_check {
    struct control *control;
    const struct daemon_dir *dir;
    server_checked_fn *done;
    void *context;

    bool started;     /* this check has asked for a server */
    uint64_t pid;     /* of the server that was listed last, or 0 */
    bool ready;       /* that one was found to work */
    int64_t began_ms; /* of the check; 0 between checks */
    int64_t listed_ms;
};

/* Starts a server if there is none. `done` runs once, perhaps at once, unless another command on the
 * control cancels the check. */
void server_check_run(struct server_check *check);
/* Forgets the check that is under way, for a daemon that has been killed. */
void server_check_reset(struct server_check *check);
