/* The cards that the device plugins of HAMi and Volcano list in an annotation of their node. Such a node
 * often has no labels for its cards, and its allocatable counts each card many times. */
#pragma once

#include "base/json.h"

#define HAMI_REGISTER "hami.io/node-nvidia-register"
#define VOLCANO_REGISTER "volcano.sh/node-vgpu-register"

/* Gives a Node the labels nvidia.com/gpu.count, .product and .memory, if it lacks the first and has such an
 * annotation. The model is that of its first card. */
void label_registered_cards(json_t *node, uint64_t volcano_memory_factor);
