/* Reads the caps of the ResourceQuotas that gpucarve enforces. docs/budgets.md has their keys. */
#pragma once

#include "base/json.h"
#include "core/api/names.h"

/* The annotation of a quota in which the leader reports {"used": {KEY: AMOUNT}, "waiting": PODS}. */
#define KEY_BUDGET_USE KEY_PREFIX "budget-use"
/* The `id` of a cap on all memory. */
#define CAP_OF_MEMORY "memory"

/* NULL for a quota with no cap on GPUs. It has the parsed KEY_BUDGET_USE as "report". */
json_t *trim_budget(json_t *quota);
/* Whether one of the trimmed quotas, which are by cache key, is in the pod's or claim's namespace. */
bool has_budget(json_t *quotas, const json_t *object);
/* Whether one of those has reported that pods wait for it, or that more is used than it allows. */
bool budget_is_exhausted(json_t *quotas, const json_t *object);

/* One key of one quota. Amounts of memory are in MiB. */
struct cap {
    json_t *quota;
    const char *key;
    const char *resource; /* the name that it counts, or NULL for memory */
    const char *id;       /* equal for caps that count the same thing */
    int64_t limit;
    json_t *models; /* a cache of whether the quota's product matches each model */
};

typedef VEC(struct cap) caps;

/* Those of one namespace, or with NULL of all. */
caps caps_read(json_t *quotas, const char *namespace);
void caps_clear(caps *list);

bool cap_covers_model(const struct cap *cap, const char *product);
/* By the quota's scopes. `pod` is trimmed by the planner; NULL is covered by every cap. */
bool cap_covers_pod(const struct cap *cap, const json_t *pod);

/* As of the leader's last report, or -1 if there is none. */
int64_t cap_reported_use(const struct cap *cap);
/* Such as "40Gi" or "2". */
char *cap_format(const struct cap *cap, int64_t amount);
