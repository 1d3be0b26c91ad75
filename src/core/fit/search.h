/* Searches a node for offers that serve all of a pod's requests at once. Like the scheduler it backtracks, so
 * it succeeds exactly when the scheduler can. find.h also says why a pod does not fit. */
#pragma once

#include "core/fit/pod.h"

/* A step looks at one offer. Real pods take far fewer, and this many take a few milliseconds. */
#define FIT_STEPS_DEFAULT 200000

/* Assumptions to search under. A zeroed one takes the node as it is. */
struct fit_options {
    bool ignore_closed;
    bool ignore_holds;
    bool mix_ranks;      /* several pieces may have different placements, as only the planner can arrange */
    unsigned same;       /* more SAME_ bits for each request of several pieces */
    unsigned step_limit; /* 0 for FIT_STEPS_DEFAULT */
};

enum search_result {
    SEARCH_FOUND,
    SEARCH_NONE,
    SEARCH_GAVE_UP, /* at the step limit, so the pod may or may not fit */
};

/* Finds the first placement in the order of the cards and their offers. On success it adds the offers to
 * `out`, which may be NULL. */
enum search_result fit_search(const struct fit_node *node, const struct fit_pod *pod,
                              struct fit_options options, fit_placements *out);
