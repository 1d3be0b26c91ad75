/* Policies and inventories from short strings, for tests. Each fails the test if it cannot do its job. */
#pragma once

#include "core/policy/policy.h"

/* As for --gpus. */
struct inventory inventory_of(const char *gpus);
/* Turns MIG mode on, and adds a finished slice whose UUID is "MIG-INDEX-START". */
void add_slice(struct card *card, const char *profile, unsigned start);

/* Parses `policy`, which is named "p.yaml" in messages, and decides. `choice` may be NULL. */
int try_to_decide(const char *policy, const struct mig_choice *choice, const struct inventory *inventory,
                  struct decisions *out, struct error *err);
struct decisions decide(const char *policy, const struct inventory *inventory);
