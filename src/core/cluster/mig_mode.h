/* HAMi's and Volcano's mode "mig" is served as hardware isolation, which a card without MIG gives whole. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/fit/pod.h"

/* Whether a Pod, or a template, has that mode and was admitted with it. */
bool pod_wants_mig_mode(const json_t *object, const struct pod_request *request);
/* A new sentence that names a model without slices which could serve the pod, or NULL if there is none. */
char *mig_mode_warning(const struct snapshot *snapshot, const struct fit_pod *pod);
