/* Finds the configuration in kubeconfig files or the pod's service account, in kubectl's order. */
#pragma once

#include "kube/config.h"

/* The arguments are those of kube_new. On failure `out` still has to be cleared. */
int kube_config_load(const char *kubeconfig, const char *context, struct kube_config *out, struct error *err);
