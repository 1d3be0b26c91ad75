/* Reads the ledger at start-up, and repairs the records of cards whose files were lost. */
#pragma once

#include "node/state/node_state.h"

/* Loads the history, the cards and the grants. A claim that has a CDI spec or a damaged file, but no grant,
 * is listed as lost, for the kubelet API to rebuild. */
void restore_ledger(struct node_state *node);
/* Notes in a card's record what gpucarve must have done to the card for this grant. */
void restore_record(struct card_record *record, const struct grant *grant);
/* Does that for each card of a grant that has been rebuilt, since their records may have gone with it. */
void restore_lost_grant(struct node_state *node, struct grant *grant);
