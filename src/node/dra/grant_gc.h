/* Holds the ledger against the API server: rebuilds grants that were lost, and collects those whose claims
 * have vanished without an unprepare. */
#pragma once

#include "node/daemon.h"

struct grant_gc;

struct grant_gc *grant_gc_new(struct node *node);
/* Takes NULL. */
void grant_gc_free(struct grant_gc *gc);

char *claim_path(const char *namespace, const char *name);
/* Adds that of the claim that `reference`, a part of `pod`, has as its resourceClaimName; if it has one. */
void claim_path_add(strings *paths, const json_t *pod, const json_t *reference);
