/* Builds a placeholder: a pod without claims that only a new GPU node can take. */
#pragma once

#include "base/json.h"

/* Its label. The value names the kind of node. */
#define PLACEHOLDER_LABEL "gpucarve.io/placeholder"
/* The label of a node whose room the scheduler has had time to hand out. No placeholder goes there. */
#define SETTLED_LABEL "gpucarve.io/settled"
/* A node that is made with this taint keeps pods and autoscalers waiting until its offers are complete. */
#define STARTUP_TAINT "gpucarve.io/starting"

/* Checks the admin's template: it must select the nodes of its kind, and must not ask for a GPU. */
int placeholder_check_template(json_t *template, struct error *err);
/* The pod, from a template that has been checked. `owners` may be NULL. */
json_t *placeholder_pod(const json_t *template, const char *kind, const char *name, json_t *owners);
