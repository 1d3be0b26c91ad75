/* What `gpucarve uninstall` needs to know of the cluster: gpucarve's nodes, their answers, and the pods that
 * use their cards. */
#pragma once

#include "cli/cluster_client.h"

struct uninstall_survey {
    json_t *nodes;        /* by name: those that a node daemon runs on, or has written to */
    strings gpu_pods;     /* "NAMESPACE/NAME" of the pods that have a GPU on those nodes */
    strings chart_pods;   /* likewise, of gpucarve's own pods */
    strings pod_nodes;    /* the nodes whose daemon is a pod of the chart */
    strings silent;       /* the nodes that have not answered this run's request */
    strings host_nodes;   /* those that have, and whose daemon is not a pod of the chart */
    strings unfinished;   /* the nodes that have not answered, to any run, that they are done */
    strings failed, kept; /* from the others' answers, each with its node's name */
    bool requested;       /* some node has a request, of any run */
};

/* Replaces what `survey`, which starts zeroed, has held. `chart_namespace` may be NULL. `request` is this
 * run's value of UNINSTALL_ANNOTATION. */
int uninstall_survey_take(struct kube *kube, const char *chart_namespace, const char *request,
                          struct uninstall_survey *survey, struct error *err);
void uninstall_survey_clear(struct uninstall_survey *survey);
