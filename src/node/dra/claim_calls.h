/* The kubelet's calls to prepare and unprepare a claim. */
#pragma once

#include "node/daemon.h"
#include "rpc/dra.h"

struct dra_calls;

struct dra_calls *dra_calls_new(struct node *node);
/* Takes NULL. */
void dra_calls_free(struct dra_calls *calls);

void dra_calls_prepare(struct dra_calls *calls, struct dra_claim *claim);
void dra_calls_unprepare(struct dra_calls *calls, struct dra_claim *claim);
