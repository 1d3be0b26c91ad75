/* Reading the ledger at start-up. */
#pragma once

#include "node/daemon.h"

/* Loads the history, the cards and the grants. A claim with a CDI spec or a useless file, and no grant, goes
 * on the node's `lost_grants` for the front to look into. */
void restore_ledger(struct node *node);
/* For a card whose record may have been lost: notes in it what must have been done for the grant. */
void restore_record(struct card_record *record, const struct grant *grant);
/* Does that for each card of a grant that has been rebuilt, since their records may have gone with it. */
void restore_lost_grant(struct node *node, struct grant *grant);
