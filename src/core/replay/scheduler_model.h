/* A model of where the stock scheduler puts a pod: on the node that has the most CPU and memory left, and
 * there on the first cards that fit. It scores every node, and leaves out all preferences. */
#pragma once

#include "core/planner/planner.h"

/* With `whole_cards`, each piece that the pod asks for takes an idle card. */
struct plan scheduler_model_choose(struct cluster_model *model, const struct planned_pod *pod,
                                   bool whole_cards);
