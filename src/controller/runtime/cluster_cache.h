/* The controller's view of the cluster: one informer for each kind, shared by the webhook and all loops, and
 * one snapshot of the cards. Every replica keeps it, so that a new leader can act at once. */
#pragma once

#include "controller/runtime/options.h"
#include "kube/client.h"

/* A set of kinds. */
typedef unsigned kind_set;
#define KIND_BIT(kind) (1U << (kind))
#define ALL_KINDS (KIND_BIT(KIND_COUNT) - 1)

struct cluster_cache;

/* `changed` runs after a kind's first list, and after every change to it. */
struct cluster_cache *cluster_cache_new(struct kube *kube, const struct controller_options *options,
                                        kind_set watched, void (*changed)(enum api_kind kind, void *context),
                                        void *context);
/* Takes NULL. */
void cluster_cache_free(struct cluster_cache *cache);

/* Valid until the event loop runs again. */
const struct cached_objects *cluster_cache_objects(const struct cluster_cache *cache);
bool cluster_cache_watches(const struct cluster_cache *cache, enum api_kind kind);
/* Whether each of these kinds that is watched has had its first list. */
bool cluster_cache_is_listed(const struct cluster_cache *cache, kind_set kinds);
/* The longest informer_stale_ms of these kinds. 0 means that all follow the API server. */
int64_t cluster_cache_stale_ms(const struct cluster_cache *cache, kind_set kinds);

/* The nodes' cards with no claims on them, valid until the next call. Unless it must be `current`, it is
 * rebuilt in at most a fiftieth of the time, so it can be a little behind the informers. `*generation`
 * changes whenever the snapshot does. */
const struct snapshot *cluster_cache_snapshot(struct cluster_cache *cache, bool current,
                                              unsigned *generation);
/* The same with `current`, as a callback. */
const struct snapshot *cluster_cache_current_snapshot(void *cache);
