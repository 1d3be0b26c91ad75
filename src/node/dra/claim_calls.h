/* Answers the kubelet's DRA calls to prepare and unprepare a claim. */
#pragma once

#include "node/cards/prepare.h"
#include "rpc/dra.h"

struct claim_calls;

struct claim_calls *claim_calls_new(struct node_state *node, struct preparer *preparer);
/* Takes NULL. */
void claim_calls_free(struct claim_calls *calls);

void claim_calls_prepare(struct claim_calls *calls, struct dra_claim *claim);
void claim_calls_unprepare(struct claim_calls *calls, struct dra_claim *claim);
