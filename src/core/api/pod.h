/* Questions about a Pod object that several layers ask. */
#pragma once

#include "base/json.h"

#define AFFINITY_REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define AFFINITY_PREFERRED "preferredDuringSchedulingIgnoredDuringExecution"

/* Whether its phase is Succeeded or Failed. False for NULL. */
bool pod_has_ended(const json_t *pod);

bool pod_has_gate(const json_t *pod, const char *gate);
/* A copy of a pod's schedulingGates without that one. */
json_t *gates_without(json_t *gates, const char *gate);
/* Adds or removes a scheduling gate. */
void pod_set_gate(json_t *pod, const char *gate, bool gated);
