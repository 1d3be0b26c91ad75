/* Reads Volcano's vGPU limits, by Volcano's rules. */
#pragma once

#include "core/admission/peers.h"

/* A new object of those that the container has, or NULL if none is above 0. */
json_t *volcano_limits_of(const json_t *container, const struct peer_settings *settings);

/* Gives gpucarve's spelling of such limits in `*out`, or NULL if they ask for nothing. */
int volcano_limits_translate(const json_t *written, const struct peer_settings *settings, json_t **out,
                             struct error *err);
