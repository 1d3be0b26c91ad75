/* Explains what a pod got, or why it waits. docs/status.md lists the verdicts. */
#pragma once

#include "core/cluster/request_text.h"
#include "core/cluster/snapshot.h"
#include "core/eviction/view.h"
#include "view/why_owner.h"

enum why_verdict {
    VERDICT_NO_REQUEST,
    VERDICT_ENDED,
    VERDICT_GRANTED,
    VERDICT_NOT_PREPARED,
    VERDICT_NOT_STARTED,
    VERDICT_CARD_FAULT,
    VERDICT_OVER_BUDGET,
    VERDICT_NO_CLAIM,
    VERDICT_NO_SCHEDULER,
    VERDICT_NO_CARDS,
    VERDICT_NEVER_FITS,
    VERDICT_NODES_RULED_OUT,
    VERDICT_CLOSED,
    VERDICT_FRAGMENTED,
    VERDICT_BUSY,
    VERDICT_OTHER,
    /* Only a workload has these. */
    VERDICT_NO_PODS,
    VERDICT_NOT_CREATED,
    VERDICT_ROLLOUT_STALLED,
};

struct why_input {
    const json_t *pod;
    json_t *events;                  /* the pod's, or NULL */
    json_t *claims;                  /* the pod's ResourceClaims that exist, by its own names for them */
    json_t *quotas;                  /* its namespace's, from trim_budget and by cache key; or NULL */
    const struct snapshot *snapshot; /* its Nodes come from trim_node_for_placement */
    bool forbidden;                  /* the user may not list all claims or ResourceSlices */
    json_t *missing_templates; /* has the name of each of its claim templates that is known not to exist */
    const struct workload *workload; /* that owns it, or NULL */
};

struct why_answer {
    enum why_verdict verdict;
    struct text text;    /* one or two sentences */
    json_t *pieces;      /* that it holds */
    json_t *waits_for;   /* pods whose end would make room */
    char *command;       /* that would mend it, or NULL */
    bool stalls_rollout; /* it waits for old pods of its Deployment, which wait for it */
};

struct why_answer why_explain(const struct why_input *input);
/* Adds what keeps each pod of `waits_for` that the view has. `waiting` is the pod, as cached_pod trims it. */
void why_add_obstacles(const struct eviction_view *view, const json_t *waiting, struct why_answer *answer);
/* Whether the verdict is anything that its owner would want to change. */
bool why_found_problem(const struct why_answer *answer);
struct why_answer why_answer_make(enum why_verdict verdict);
/* Makes the text and the command safe for a terminal. */
void why_answer_sanitize(struct why_answer *answer);
void why_answer_clear(struct why_answer *answer);
/* `pod` is NULL if the answer is about no one pod. */
json_t *why_answer_to_json(const struct why_answer *answer, const json_t *pod);

/* What a pod's events give as the reason for its eviction, or NULL. */
const char *eviction_cause(json_t *events);

/* The names of the pod's ResourceClaims, by its own names for them. Null stands for one that is yet to be
 * made.
 */
json_t *pod_claim_names(const json_t *pod);

/* The parts of why_explain. Each adds to the text, which starts as the pod's name. */
void why_granted(const struct why_input *input, const struct pod_request *pod_request,
                 struct why_answer *answer);
void why_waiting(const struct why_input *input, const struct fit_pod *pod, struct why_answer *answer);
/* For a pod that has its pieces. It changes the verdict if the pod cannot use them. */
void why_bound(const struct why_input *input, struct why_answer *answer);
/* The half of that which needs no cards: what the kubelet and the node daemon have reported. */
void why_add_start(const struct why_input *input, struct why_answer *answer);
/* Each gives false, and adds nothing, unless that is what an unscheduled pod waits for. */
bool why_missing_claim(const struct why_input *input, struct why_answer *answer);
bool why_no_scheduler(const struct why_input *input, struct why_answer *answer);
/* For a pod with a scheduling gate. */
void why_gated(const struct why_input *input, struct why_answer *answer);
/* If old pods of a waiting pod's Deployment hold what it needs. */
void why_add_rollout(const struct why_input *input, const struct fit_pod *pod, struct why_answer *answer);
/* Why a pod has ended, or is being deleted. */
void why_add_end(const struct why_input *input, struct why_answer *answer);
void why_add_warnings(const struct why_input *input, struct why_answer *answer);
void why_add_planner_reason(const struct why_input *input, struct why_answer *answer);
/* If `failure`, from the API server or the kubelet, is about a RuntimeClass. */
void why_add_runtime_class_mend(const char *failure, struct why_answer *answer);
/* Adds another's message as a sentence. */
void why_quote(struct why_answer *answer, const char *message);
/* The latest event that has a message and one of the NULL-terminated reasons, or NULL. */
json_t *latest_event(json_t *events, const char *const *reasons);
/* The message of the pod's latest event with that reason, or NULL. */
const char *why_event_message(const struct why_input *input, const char *reason);
/* Adds what the scheduler last said of the pod. */
void why_quote_scheduler(const struct why_input *input, struct why_answer *answer);
/* Adds what the planner last said about making room for it. */
void why_add_planner_news(const struct why_input *input, struct why_answer *answer);
