/* Reads the files of `gpucarve replay`: the output of `kubectl get`, or a trace in CSV. */
#pragma once

#include "core/replay/replay.h"

/* A node with no ResourceSlices in the file gets the offers that `policy`, a path or NULL, gives its
 * cards. */
int replay_read_nodes(const char *path, const char *policy, struct replay *replay, strings *warnings,
                      struct error *err);
int replay_read_pods(const char *path, struct replay *replay, strings *warnings, struct error *err);

/* The same from arrays of objects, which may hold no node or no pod. `source` names them in messages. */
int replay_take_nodes(json_t *objects, const char *source, const char *policy, struct replay *replay,
                      strings *warnings, struct error *err);
void replay_take_pods(json_t *objects, struct replay *replay, strings *warnings);

/* The first few, on standard error. */
void replay_print_warnings(const strings *warnings);
