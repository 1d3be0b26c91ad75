/* The review: from the cards, the policy and the ledger to plans, offers and labels. It is asked for whenever
 * one of those may have changed, and writes to the cluster only what has. */
#pragma once

#include "node/daemon.h"

struct review *review_new(struct node *node);
/* Takes NULL. */
void review_free(struct review *review);

/* Each asks for one review, from the loop. */
void review_now(struct node *node);
/* After a moment, so that a burst of pods costs one. */
void review_soon(struct node *node);
void review_within(struct node *node, int64_t ms);

/* For the front: the cluster has the offers of that review. */
void review_published(struct node *node, unsigned revision);
