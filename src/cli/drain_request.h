/* What drain and resume both do: change the Node's drain annotation, and wait for the node daemon to
 * answer. */
#pragma once

#include "cli/cluster_watch.h"

struct drain_options {
    struct cluster_options connection;
    const char *node, *timeout;
    bool no_wait;
};

/* clang-format off */
#define DRAIN_OPTIONS(options)                                                                               \
    {"node", "NAME", "In place of $NODE_NAME, or else this host's name", .text = &(options).node},           \
    {"timeout", "TIME", "Give up waiting after so long; 0s is never", .text = &(options).timeout},           \
    {"no-wait", NULL, "Ask for it, and do not wait", .flag = &(options).no_wait},                            \
    CLUSTER_OPTIONS((options).connection)
/* clang-format on */

struct drain_request {
    struct cluster_client client;
    char *node;
    char *value;  /* of the annotation, as it was left; NULL for none */
    char *before; /* and as it was found */
    bool changed; /* by this command */
    bool has_dra; /* the cluster serves ResourceSlices */
    int64_t timeout_s;
    bool over; /* drain_request_end has been called */
    bool timed_out;
};

typedef int drain_value_fn(const char *value, const struct cluster_node *node, const strings *cards,
                           char **out, struct error *err);

/* Sets the annotation to what `decide` makes of its current value, and retries if someone else changes the
 * Node meanwhile. The caller clears `out`, also on failure. */
int drain_request_place(const struct drain_options *options, const strings *cards, drain_value_fn *decide,
                        struct drain_request *out, struct error *err);
/* Takes the cards that a drain added out of the annotation again. */
int drain_request_withdraw(struct drain_request *request, struct error *err);
void drain_request_clear(struct drain_request *request);

/* Runs the watch until drain_request_end, the timeout or a signal. Its snapshots have only this node. Their
 * `waiting_pods` are the pods that hold GPUs through a device plugin. */
int drain_request_wait(struct drain_request *request, struct cluster_watch *watch, struct error *err);
void drain_request_end(struct drain_request *request);

/* Prints a line and flushes it, for those who follow the output. */
void say(const char *format, ...) PRINTF(1, 2);
