/* Explains a workload: by the pods that it fails to create, or else by the one of its pods that fares
 * worst. */
#pragma once

#include "view/why.h"

/* {"reason", "message", "lastTimestamp", "involvedObject": {"kind", "name"}} of the few events that the
 * functions below read; else NULL. */
json_t *trim_workload_event(json_t *event);

/* Gives false if the workload has pods and is not kept from creating more. */
bool why_workload_lacks_pods(const struct workload *workload, json_t *events, struct why_answer *out);
/* The names of its pods, those that are most likely to have a problem first. */
strings why_workload_suspects(const struct workload *workload, json_t *events);
/* Turns the answer for one of its pods into the workload's. */
void why_workload_summarize(const struct workload *workload, struct why_answer *answer);
