/* A node's offers, made from a policy as the node daemon makes them. */
#pragma once

#include "core/dra/device.h"
#include "core/policy/policy.h"

struct offering {
    struct inventory inventory;
    struct decisions decisions;
    struct offers *offers; /* for each card */
    struct catalog catalog;
};

/* `gpus` is as for --gpus. The caller clears `out`, also on failure. */
int offering_make(const struct policy *policy, const char *gpus, bool overlap, struct offering *out,
                  struct error *err);
/* Makes the offers and the catalog, from an inventory and a plan for each card. */
void offering_complete(struct offering *offering, bool overlap);
void offering_clear(struct offering *offering);
