/* What the kubelet's device plugin API can serve. The kubelet picks any N devices of a name, and knows of no
 * overlap between them. */
#pragma once

#include "core/policy/policy.h"

/* Fails, with the reason and a hint, if the policy promises what that API cannot keep. `decisions` have not
 * been through card_config_adapt, which would narrow them silently. */
int device_plugin_check_policy(const struct inventory *inventory, const struct decisions *decisions,
                               struct error *err);
