/* The policy: the admin's rules for which offers each card makes. */
#pragma once

#include "core/policy/decisions.h"
#include "core/policy/mig_parted_config.h"

struct policy;

/* Reads gpucarve's own format, that of NVIDIA's device plugin or that of mig-parted, bare or in a ConfigMap.
 * An empty file is the default policy. Errors start with "`name`:LINE: ".
 *
 * `key` picks one file of a ConfigMap. NULL means its only one, or else "default". For a file that is not a
 * ConfigMap, a key other than the file's own name is a warning. */
int policy_parse_key(const char *name, const char *key, const char *data, size_t length, struct policy **out,
                     struct error *err);
/* Takes NULL. */
void policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)

/* A NULL policy is the default one. `choice`, if not NULL, overrides the policy's `mig` for the cards that it
 * covers. It fails if a rule cannot be met, such as a layout that does not fit. */
int policy_decide(const struct policy *policy, const struct mig_choice *choice,
                  const struct inventory *inventory, struct decisions *out, struct error *err);

/* policy_decide with no choice, for a caller that wants only the card configs. `warnings` may be NULL. */
int policy_apply(const struct policy *policy, const struct inventory *inventory, card_configs *out,
                 strings *warnings, struct error *err);
