/* Turns the steps of the fabric's cards (core/fabric/state_machine.h) into writes: the cards' ResourceSlices,
 * the orders in the Nodes' annotations, and the conditions of claims. */
#pragma once

#include "core/fabric/resource_slices.h"
#include "core/fabric/state_machine.h"
#include "core/reconcile/actions.h"

/* What the leader remembers of the ResourceSlices between runs. */
struct fabric_publication {
    enum pool_layout layout;
    unsigned next_card; /* the number of the free card that claims try first, or 0 */
    bool pending;       /* the cache has yet to show all that the last run published */
};

/* `steps` has an element for each card of `list`. The ResourceSlices of all other cards are deleted. `owners`
 * are the ownerReferences, or NULL. */
void fabric_publish(const struct cached_objects *objects, const struct fabric_list *list,
                    const struct fabric_step *steps, json_t *owners, struct fabric_publication *publication,
                    struct actions *out);
void fabric_write_orders(const struct cached_objects *objects, const struct fabric_list *list,
                         const struct fabric_step *steps, struct actions *out);

/* Refuses the claims that hold a card which the list no longer has. */
void fabric_refuse_unlisted(const struct fabric_list *list, fabric_claims *claims);
/* `time` is now, as in RFC 3339. */
void fabric_write_verdicts(const fabric_claims *claims, const char *time, struct actions *out);
