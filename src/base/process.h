/* Child processes, started from an argument vector and never through a shell. A child is killed when its
 * parent dies. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

#include <sys/types.h>

/* Where a child finds `process_options.pass_fd`. */
#define PROCESS_PASSED_FD 3

struct process;

struct process_result {
    bool succeeded;     /* it exited with status 0 */
    const char *ending; /* such as "exited with status 1" */
    const char *output; /* standard output and error, if they were captured; else "" */
};

struct process_options {
    const char *const *argv; /* argv[0] is the program's path, unless `path` is set */
    const char *path;
    const char *const *env; /* NULL: the parent's */
    const char *input;      /* a few lines for standard input, or NULL */
    bool capture;           /* else the child writes to the parent's standard error */
    int pass_fd;            /* 0: none */
    int64_t deadline_ms;    /* kill it after this long; 0: never */
    /* Runs in the child just before exec, if set. It fails by returning below zero with errno set. */
    int (*set_up)(void *context);
    /* Runs once the child has ended. The process is freed afterwards. */
    void (*ended)(const struct process_result *result, void *context);
    void *context;
};

/* Fails, with errno as the code, if the program cannot be started. */
int process_start(struct event_base *loop, const struct process_options *options, struct process **out,
                  struct error *err);
/* Blocks until the child has ended, and returns whether it succeeded. Its output is dropped. */
bool process_run(const struct process_options *options);
void process_signal(const struct process *process, int signal_number);
/* Kills the child and forgets it: `ended` is not called. It is reaped when it can be. Takes NULL. */
void process_abandon(struct process *process);
