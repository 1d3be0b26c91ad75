/* What `gpucarve uninstall` needs to know of the cluster: gpucarve's nodes, their answers, and the pods that
 * use their cards. */
#pragma once

#include "cli/cluster_client.h"

struct uninstall_survey {
    json_t *nodes;        /* by name: those that a node daemon runs on, or has written to */
    strings gpu_pods;     /* "NAMESPACE/NAME" of the pods that have a GPU on those nodes */
    strings chart_pods;   /* likewise, of gpucarve's own pods */
    strings pod_nodes;    /* the nodes whose daemon is a pod of the chart */
    strings unfinished;   /* the nodes that have not answered that they are done */
    strings failed, kept; /* from the others' answers, each with its node's name */
};

/* Replaces what `survey`, which starts zeroed, has held. */
int uninstall_survey_take(struct kube *kube, struct uninstall_survey *survey, struct error *err);
void uninstall_survey_clear(struct uninstall_survey *survey);
