/* Reads the ledger at start-up, and recovers what a lost file said about who made which slice. */
#pragma once

#include "node/state/node_state.h"

/* Loads the history, the cards and the grants. A claim that has a CDI spec or a damaged file, but no grant,
 * is listed as lost, for the kubelet API to rebuild. */
void restore_ledger(struct node_state *node);
/* For a card that has no record: gives it its number, and notes what the history and the grants show that
 * gpucarve has done to it. */
void restore_new_record(struct node_state *node, struct card_record *record);
/* For a grant that has been rebuilt: decides which of its slices gpucarve made, and notes in its cards'
 * records what must have been done for it. When in doubt, a slice counts as made by others. */
void restore_lost_grant(struct node_state *node, struct grant *grant);

/* Updates the backups of the cards' records. It writes to disk only if one has changed, which is seldom. */
void back_up_records(struct node_state *node);
