/* A node's labels: those of GPU Feature Discovery, and a set for each model and each name from the policy. */
#pragma once

#include "core/policy/policy.h"

/* The node annotation that lists the labels which gpucarve wrote, with commas between them. */
#define LABELS_ANNOTATION "gpucarve.io/labels"

/* The node annotation that holds, as a JSON object, the values that those labels had before gpucarve. */
#define ORIGINAL_LABELS_ANNOTATION "gpucarve.io/original-labels"

/* An object of labels. `adapted` holds a config for each card, after card_config_adapt. `machine` is the DMI
 * product name, or NULL. Neither the order of the cards nor their indexes make any difference. */
json_t *labels_make(const struct inventory *inventory, const card_configs *adapted, const char *machine);

/* The JSON merge patch that gives `node`, a Node as the API server has it, the `wanted` labels. It removes
 * those that gpucarve wrote earlier and no longer wants, and touches no others. NULL if nothing would
 * change. */
json_t *labels_patch(const json_t *node, const json_t *wanted);

/* The new value of ORIGINAL_LABELS_ANNOTATION, to be written together with that patch. NULL if it stays as it
 * is. */
char *labels_originals(const json_t *node, const json_t *wanted);
/* The labels of a merge patch that removes those which gpucarve wrote, and puts back those that it replaced.
 */
json_t *labels_restore(const json_t *node);

/* The node daemon's answer to MIG_CONFIG_LABEL. */
#define MIG_STATE_LABEL "nvidia.com/mig.config.state"
/* The admin sets this label, to name a MIG layout that overrides the policy's "mig". */
#define MIG_CONFIG_LABEL "nvidia.com/mig.config"
