/* Adds grants to the ledger and removes them, both in memory and on disk. */
#pragma once

#include "node/state/node_state.h"

/* Takes over `grant`. The caller then calls ledger_reconcile_cards. */
int ledger_add(struct node_state *node, struct grant *grant, struct error *err);
/* Removes the grant and its CDI spec, and reconciles its cards. Succeeds if there is no such grant. */
int ledger_remove(struct node_state *node, const char *uid, struct error *err);
/* Writes a grant of the ledger that has changed. */
int ledger_save(struct node_state *node, const struct grant *grant, struct error *err);
/* Updates the offers of the grant's cards, and starts a pass on each. */
void ledger_reconcile_cards(struct node_state *node, const struct grant *grant);
/* Sets `foreign` on each piece whose slice exists and was made by others. Returns whether any changed. */
bool ledger_mark_foreign(const struct node_state *node, struct grant *grant);

/* Takes over `grant`, whose pods may be running already, and reconciles its cards. */
int ledger_adopt(struct node_state *node, struct grant *grant, struct error *err);
/* Declares the ledger complete: the lost grants that have not been rebuilt by now are not in use. */
void ledger_end_rebuild(struct node_state *node);
