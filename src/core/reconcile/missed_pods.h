/* Finds GPU pods that the webhook did not rewrite, and that therefore wait for ever, or run without the piece
 * that they asked for.
 *
 * A pod is stored as it was written while the webhook's configuration is missing. Its limits cannot be
 * changed afterwards, so all that the controller can do is to tell its author. */
#pragma once

#include "core/reconcile/actions.h"

/* Keeps "uid"; "names", the GPU resources in its limits if it is not bound; and "annotation", the key of a
 * request annotation that has had no effect. NULL for a pod that has neither. */
json_t *missed_pods_trim(json_t *pod);

/* Warns each of `pods`, an array in that form, unless the webhook is meant to leave it alone or it has no
 * such annotation and something else serves all its names. Reads nodes and DeviceClasses, and namespaces if
 * there is a `namespace_selector`. */
void missed_pods_decide(json_t *pods, const struct cached_objects *objects, const strings *leave,
                        const json_t *namespace_selector, struct actions *out);
