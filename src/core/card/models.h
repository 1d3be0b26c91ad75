/* Known models of card, for planning without the hardware. A node always asks NVML: the figures here come
 * from public listings, and vary a little with the driver and the board. */
#pragma once

#include "core/card/card.h"

#define MODELS_CARDS_MAX 64

/* Turns "h100-80gb:8,l4:2" into an inventory, with MIG mode off and made-up UUIDs. A count of 1 may be left
 * out. */
int models_inventory(const char *gpus, struct inventory *out, struct error *err);
strings models_names(void);

/* A made-up UUID. `kind` is "GPU" or "MIG". */
char *models_uuid(const char *kind, unsigned index, unsigned start);
