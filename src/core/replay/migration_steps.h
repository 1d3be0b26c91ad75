/* The chart values and the steps of a move to gpucarve, and the way back.
 *
 * Nodes and namespaces move one at a time, each by a label. So installing takes nothing from the tool that
 * serves the rest. */
#pragma once

#include "core/replay/differences.h"

json_t *migration_values(const struct migration *migration);
/* Each is an array of {"text", "commands": [COMMAND]}. */
json_t *migration_steps(const struct migration *migration);
json_t *migration_way_back(const struct migration *migration);
