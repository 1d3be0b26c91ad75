/* The rules for a card's modes. Functions that change the state are called within a writable transaction
 * of the store. */
#pragma once

#include "driver/state.h"

/* If it succeeds the mode is pending, and `*activation` says whether it also took effect. */
nvmlReturn_t card_set_mig_mode(struct state *state, int slot, bool on, nvmlReturn_t *activation);
nvmlReturn_t card_set_compute_mode(struct state *state, int slot, unsigned mode);
nvmlReturn_t card_set_timeslice(struct state *state, int slot, unsigned interval);
nvmlReturn_t card_reset(struct state *state, int slot);
/* What a reboot or a reload of the module does. */
void card_restart(struct card *card);

extern const char *const compute_mode_names[4];
extern const char *const timeslice_names[4];
