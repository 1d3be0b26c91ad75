/* Turns what the scheduler or the kubelet has allocated into a grant. */
#pragma once

#include "core/dra/device.h"
#include "core/ledger/ledger.h"

/* The error codes of grant_of_claim and grant_of_offers. */
enum refusal {
    REFUSAL_INVALID,
    REFUSAL_BUSY, /* it overlaps a grant that is still there */
    REFUSAL_GONE, /* the offer is no longer made, so the pod has to go elsewhere */
};

/* The grant for all that `claim`, a ResourceClaim, holds on `node`. The catalog's offers say what is
 * `held`. */
int grant_of_claim(json_t *claim, const char *node, const struct catalog *catalog, struct grant *out,
                   struct error *err);
/* The same for offers by name, as one request. */
int grant_of_offers(const char *uid, const strings *names, const struct catalog *catalog, struct grant *out,
                    struct error *err);

/* Sets the grant's pods to those that the claim is reserved for. */
void grant_set_pods(struct grant *grant, json_t *claim);

/* Moves a piece of the whole card to the full-card slice. Returns false if there is no such profile. */
bool piece_use_full_slice(struct piece *piece, const struct card *card);
