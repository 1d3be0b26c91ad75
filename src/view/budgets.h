/* Shows the use and the cap of each budget, as the leader has reported them. */
#pragma once

#include "base/json.h"

/* `quotas` are trimmed, by cache key. Each element has the "namespace", "quota", "resource", "product",
 * "unit", "limit", "used" and "waiting". */
json_t *budgets_to_json(json_t *quotas);
/* A line for each of those elements, such as "team/gpus: 120Gi of 160Gi requests.nvidia.com/gpu_memory". */
strings budgets_format(json_t *quotas);
