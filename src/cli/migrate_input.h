/* Reads the objects that `gpucarve migrate` judges. Each function adds them to an array. */
#pragma once

#include "cli/cluster_client.h"

/* A path is a file, a folder whose JSON and YAML files are read at any depth, or "-" for standard input. */
int migrate_read_files(const strings *paths, json_t *objects, struct error *err);
/* It only lists. Nodes and pods must be readable; for any other kind that is not, it adds a warning. */
int migrate_read_cluster(const struct cluster_options *options, json_t *objects, strings *warnings,
                         struct error *err);
