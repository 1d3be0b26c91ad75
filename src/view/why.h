/* What a pod got, or why it waits. docs/status.md lists the verdicts. */
#pragma once

#include "core/cluster/ask.h"

enum verdict {
    VERDICT_NO_REQUEST,
    VERDICT_ENDED,
    VERDICT_GRANTED,
    VERDICT_NOT_PREPARED,
    VERDICT_NO_CLAIM,
    VERDICT_NO_CARDS,
    VERDICT_HOPELESS,
    VERDICT_NODES_RULED_OUT,
    VERDICT_CLOSED,
    VERDICT_FRAGMENTED,
    VERDICT_BUSY,
    VERDICT_OTHER,
};

struct evidence {
    const json_t *pod;
    json_t *events; /* the pod's, or NULL */
    json_t *claims; /* the pod's by their names in it, whole; those that do not exist are missing */
    const struct snapshot *snapshot; /* its nodes are digests for placement */
    bool blind;                      /* the fleet lacks the claims of other namespaces */
};

struct answer {
    enum verdict verdict;
    struct text text;  /* one or two sentences */
    json_t *pieces;    /* that it holds */
    json_t *waits_for; /* pods whose end would make room */
};

struct answer why_answer(const struct evidence *evidence);
void answer_clear(struct answer *answer);
json_t *answer_to_json(const struct answer *answer, const json_t *pod);

/* The names of the pod's ResourceClaims, by its own names for them. Null stands for one that is yet to be
 * made.
 */
json_t *pod_claim_names(const json_t *pod);

/* The two halves of why_answer. Each adds to the text, which so far names the pod. */
void why_granted(const struct evidence *evidence, const struct pod_request *pod_request,
                 struct answer *answer);
void why_waiting(const struct evidence *evidence, const struct ask *ask, struct answer *answer);
/* Adds what the scheduler last said of the pod. */
void why_quote_scheduler(const struct evidence *evidence, struct answer *answer);
