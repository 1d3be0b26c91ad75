/* Changes a card's config without taking an offer from under a claim. It closes the offers that would change,
 * waits until that is published and no claim holds them, lets the scheduler settle, and only then applies the
 * new config. */
#pragma once

#include "node/cards/card_reconciler.h"

/* Long enough for a claim that the scheduler allocated just before the offers closed to be prepared. */
#define SETTLE_MS 2000

/* Takes over `config`, which is the policy's, and narrows it to what the card can do. `layout` is the value
 * of the node's MIG config label if that sets the card's layout, else NULL. */
void rollout_set_wanted(struct card_state *state, struct card_config *config, const char *layout);
/* Takes the rollout as far as it can go now, and triggers a reconcile for when it can go on. */
void rollout_advance(struct card_state *state);

/* Whether the card is as the wanted config says. */
bool rollout_is_done(const struct card_state *state);
/* Whether the label's layout could not be made, and has been rolled back for now. */
bool rollout_has_failed(const struct card_state *state);
