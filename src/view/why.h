/* Explains what a pod got, or why it waits. docs/status.md lists the verdicts. */
#pragma once

#include "core/cluster/request_text.h"
#include "core/cluster/snapshot.h"
#include "core/eviction/view.h"

enum why_verdict {
    VERDICT_NO_REQUEST,
    VERDICT_ENDED,
    VERDICT_GRANTED,
    VERDICT_NOT_PREPARED,
    VERDICT_OVER_BUDGET,
    VERDICT_NO_CLAIM,
    VERDICT_NO_CARDS,
    VERDICT_NEVER_FITS,
    VERDICT_NODES_RULED_OUT,
    VERDICT_CLOSED,
    VERDICT_FRAGMENTED,
    VERDICT_BUSY,
    VERDICT_OTHER,
};

struct why_input {
    const json_t *pod;
    json_t *events;                  /* the pod's, or NULL */
    json_t *claims;                  /* the pod's ResourceClaims that exist, by its own names for them */
    json_t *quotas;                  /* its namespace's, from trim_budget and by cache key; or NULL */
    const struct snapshot *snapshot; /* its Nodes come from trim_node_for_placement */
    bool forbidden;                  /* the user may not list all claims or ResourceSlices */
};

struct why_answer {
    enum why_verdict verdict;
    struct text text;  /* one or two sentences */
    json_t *pieces;    /* that it holds */
    json_t *waits_for; /* pods whose end would make room */
};

struct why_answer why_explain(const struct why_input *input);
/* Adds what keeps each pod of `waits_for` that the view has. `waiting` is the pod, as cached_pod trims it. */
void why_add_obstacles(const struct eviction_view *view, const json_t *waiting, struct why_answer *answer);
void why_answer_clear(struct why_answer *answer);
json_t *why_answer_to_json(const struct why_answer *answer, const json_t *pod);

/* The names of the pod's ResourceClaims, by its own names for them. Null stands for one that is yet to be
 * made.
 */
json_t *pod_claim_names(const json_t *pod);

/* The two halves of why_explain. Each adds to the text, which starts as the pod's name. */
void why_granted(const struct why_input *input, const struct pod_request *pod_request,
                 struct why_answer *answer);
void why_waiting(const struct why_input *input, const struct fit_pod *pod, struct why_answer *answer);
/* Adds what the scheduler last said of the pod. */
void why_quote_scheduler(const struct why_input *input, struct why_answer *answer);
/* Adds what the planner last said about making room for it. */
void why_add_planner_news(const struct why_input *input, struct why_answer *answer);
