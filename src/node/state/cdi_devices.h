/* The devices in a grant's CDI spec: the device nodes, mounts and environment that a container gets. */
#pragma once

#include "core/card/driver_files.h"
#include "node/state/node_state.h"

#define CDI_CLAIM_KIND "k8s.gpu.nvidia.com/claim"
/* The CDI device that a container also gets if it names the whole claim, and not one request of it. */
#define CDI_WHOLE_CLAIM "all"

/* The qualified CDI name for one of the grant's offers, or for CDI_WHOLE_CLAIM. */
char *cdi_device_id(const struct grant *grant, const char *offer);
bool cdi_has_whole_claim_device(const struct grant *grant);

/* Everything about the cards that goes into the grant's devices and can change. NULL if a piece is not on its
 * card. */
json_t *cdi_device_inputs(const struct node_state *node, const struct grant *grant);
/* Every piece must be on its card. */
void cdi_add_devices(json_t *spec, const struct node_state *node, const struct driver_files *files,
                     const struct grant *grant);

/* Whether the text of the grant's spec says that gpucarve cut the piece's slice. */
bool cdi_spec_marks_as_cut(const char *spec, const struct grant *grant, const struct piece *piece);
