/* Keeps the planner's choice for a pod within what its budget allows. */
#pragma once

#include "core/budget/charge.h"
#include "core/planner/card_choice.h"

/* A zeroed one allows everything. */
struct allowance {
    caps caps;
    json_t *most; /* as in an approval, for all the pod's claims together */
};

/* `approvals` has those of the pod's claims, under any keys. */
struct allowance allowance_make(json_t *quotas, const json_t *pod, json_t *approvals);
void allowance_clear(struct allowance *allowance);

/* `asked` is as for charge_of. */
bool allowance_covers(const struct allowance *allowance, const charged_pieces *pieces, const json_t *asked);
/* Makes the planner keep to it. It must outlive the pod. `excluded_models` is a set, or NULL. */
void allowance_apply(struct allowance *allowance, json_t *excluded_models, struct planned_pod *pod);
