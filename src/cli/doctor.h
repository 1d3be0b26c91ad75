/* The two halves of `gpucarve doctor`: the cluster, and the machine that it runs on. They gather facts for
 * view/doctor_checks.h, and change nothing. */
#pragma once

#include "cli/cluster_client.h"
#include "view/doctor_checks.h"

/* Dry runs go to `namespace`, or with NULL to the context's. Gives the container runtime of `node`, as the
 * Node has it, or NULL. */
char *examine_cluster(report *findings, const struct cluster_options *connection, const char *namespace,
                      const char *node);

struct host_options {
    const char *root;        /* where the host's files are; NULL for "/" */
    const char *driver_root; /* NULL: wherever a driver is */
};

/* Whether this is a node with NVIDIA's cards, or the options say to take it as one. */
bool is_gpu_node(const struct host_options *options);
void examine_host(report *findings, const struct host_options *options, const char *runtime_version);
