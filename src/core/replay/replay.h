/* Places a list of pods on a list of nodes, with no cluster. The pods arrive in order and never leave. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/request/annotations.h"

enum replay_method {
    REPLAY_PLANNER,
    REPLAY_SCHEDULER,   /* a model of the stock scheduler with gpucarve's standing offers: `placement: off` */
    REPLAY_WHOLE_CARDS, /* the same, where each piece takes a whole card */
    REPLAY_METHOD_COUNT,
};

struct replay {
    struct snapshot snapshot; /* with no claims */
    json_t *nodes;            /* by name, as planner_trim_node gives them */
    json_t *pods;             /* an array, from replay_admit */
    enum placement_mode mode;
};

void replay_clear(struct replay *replay);

/* Passes a Pod through admission, and trims it. It is taken off its node, unless it is a DaemonSet's. If
 * admission refuses it, `*out` is a pod that is placed nowhere. */
int replay_admit(const json_t *pod, json_t **out, struct error *err);

struct replay_result {
    json_t *pods;              /* for each, {"name", "namespace", "node", "cards": [INDEX]} */
    unsigned placed, unplaced; /* of the pods that ask for a GPU */
    unsigned cards, nodes;     /* that hold such a pod */
};

struct replay_result replay_run(const struct replay *replay, enum replay_method method);
void replay_result_clear(struct replay_result *result);
