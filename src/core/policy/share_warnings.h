/* Warnings about MPS shares that a policy names, and that pods cannot get or cannot use. */
#pragma once

#include "core/policy/policy.h"

/* Adds them to the decisions' warnings. `overlap` is as for card_config_adapt, which the plans have not been
 * through. */
void warn_of_unusable_shares(struct decisions *decisions, const struct inventory *inventory, bool overlap);
