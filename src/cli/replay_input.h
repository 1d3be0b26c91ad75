/* Reads the files of `gpucarve replay`: the output of `kubectl get -o json`, or a trace in CSV. */
#pragma once

#include "core/replay/replay.h"

/* A node with no ResourceSlices in the file gets the offers that `policy`, a path or NULL, gives its
 * cards. */
int replay_read_nodes(const char *path, const char *policy, struct replay *replay, strings *warnings,
                      struct error *err);
int replay_read_pods(const char *path, struct replay *replay, strings *warnings, struct error *err);
