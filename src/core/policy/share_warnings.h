/* Warnings about MPS shares that a policy names, and that pods cannot get or cannot use. */
#pragma once

#include "core/policy/policy.h"

/* Adds them to the decisions' warnings. Call it before card_config_adapt; `overlap` is as for that
 * function. */
void warn_of_unusable_shares(struct decisions *decisions, const struct inventory *inventory, bool overlap);
