/* Turns the rows of the Alibaba trace's CSV files into Nodes and Pods. bench/data/README.md has the
 * columns. */
#pragma once

#include "base/json.h"

/* The annotation of such a Node. The trace does not say what its models are, so all are shared by MPS. */
#define TRACE_MODEL_ANNOTATION "trace/model"

/* `row` is from csv_table_parse. */
int trace_node(const json_t *row, json_t **out, struct error *err);
/* As in the trace's published protocol, the planner also places a pod with no GPU. */
int trace_pod(const json_t *row, const char *placement, json_t **out, struct error *err);
