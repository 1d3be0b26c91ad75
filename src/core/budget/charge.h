/* What pieces count for against a cap, and the approvals under which claims may be allocated.
 *
 * The leader approves each claim of a namespace that has a budget, with the annotation KEY_APPROVAL:
 *
 *   "most"   by a cap's ID, the most that the claim may count for; null if its pod is outside the cap's
 * scopes "asked"  for a rewritten pod, what the container asked for under each resource name "largestMiB"
 * with that, the most memory that such a request can be given
 *
 * The webhook refuses an allocation that goes beyond it, and the chart lets nobody else write it. The leader
 * counts every approval as used. So no order of events can pass a cap, whoever allocates. */
#pragma once

#include "core/budget/quota.h"
#include "core/cluster/snapshot.h"
#include "core/request/pod_request.h"

#define KEY_APPROVAL KEY_PREFIX "budget-approval"
/* Holds a pod whose claims the planner does not make, until those are approved. */
#define BUDGET_GATE KEY_PREFIX "budget"

struct charged_piece {
    const char *product;
    int64_t mib;
    const char *resource_name; /* or NULL */
    unsigned count;            /* under that name */
};

typedef VEC(struct charged_piece) charged_pieces;

struct charged_piece charged_piece_of(const struct fit_card *card, const struct offer *offer);
/* Adds the piece of that name. Returns false if no card offers it. */
bool charged_pieces_find(charged_pieces *pieces, const struct fit_node *cards, const char *device);
/* The same, but it returns false if the snapshot does not know the device. One that is no piece of gpucarve's
 * adds nothing. */
bool charged_pieces_add(charged_pieces *pieces, const struct snapshot *snapshot, const char *pool,
                        const char *device);

/* The "asked" of a claim's container. */
json_t *asked_by(const struct container_entry *owner);
/* `asked` is NULL for a hand-written claim, whose pieces count under their own resource names. */
int64_t charge_of(const struct cap *cap, const struct charged_piece *pieces, size_t count,
                  const json_t *asked);

/* The first cap for which the pieces count more than `most` has for it, or NULL. */
const struct cap *cap_exceeded(const caps *list, const json_t *most, const charged_pieces *pieces,
                               const json_t *asked);
/* Checks the devices of a ResourceClaim against the approval of its earlier version. */
int approval_check(const caps *list, const struct snapshot *snapshot, json_t *claim, const json_t *old_claim,
                   struct error *err);
