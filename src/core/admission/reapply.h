/* Lets the manifest of a rewritten pod be applied again, as kubectl, Argo CD and Flux do. */
#pragma once

#include "core/admission/peers.h"

/* The update `pod`, with the changes that admission once made to `old_pod` made again. The API server would
 * refuse an update that undoes them. */
json_t *admission_reapply(const json_t *pod, const json_t *old_pod);
/* Likewise replaces the scheduler of such an update, in place. */
void admission_reapply_scheduler(json_t *pod, const json_t *old_pod, const struct peer_settings *settings);
