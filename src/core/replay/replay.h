/* Places a list of pods on a list of nodes, with no cluster. The pods arrive in order and never leave. */
#pragma once

#include "core/admission/peers.h"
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
    struct peer_settings peers; /* borrowed */
    bool any_uuid;              /* pods' choices of UUID are ignored, since the cards' are made up */
};

void replay_clear(struct replay *replay);

/* Passes a Pod through admission, and trims it. It is taken off its node, unless it is a DaemonSet's, and
 * from any other scheduler. If admission refuses it, `*out` is a pod that is placed nowhere. */
int replay_admit_to(const struct replay *replay, const json_t *pod, json_t **out, struct error *err);
/* The same, with every default. */
int replay_admit(const json_t *pod, json_t **out, struct error *err);

struct replay_result {
    json_t *pods;              /* for each, {"name", "namespace", "node", "cards": [INDEX]} */
    unsigned placed, unplaced; /* of the pods that ask for a GPU */
    unsigned cards, nodes;     /* that hold such a pod */
};

struct replay_result replay_run(const struct replay *replay, enum replay_method method);
void replay_result_clear(struct replay_result *result);

/* The result of each method, or only of the planner, as docs/replay.md describes it. */
json_t *replay_report(const struct replay *replay, bool planner_only);
/* By enum replay_method: its member of that report. */
extern const char *const replay_method_keys[];
