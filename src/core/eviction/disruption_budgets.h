/* Counts evictions against PodDisruptionBudgets. */
#pragma once

#include "base/json.h"

struct disruption_budget {
    const json_t *object; /* from trim_disruption_budget */
    int64_t left;         /* below zero once it is broken */
};

typedef VEC(struct disruption_budget) disruption_budgets;
typedef VEC(struct disruption_budget *) budget_refs;

/* `objects` are by cache key, and may be NULL. The caller frees the array. */
disruption_budgets disruption_budgets_make(json_t *objects);
/* Those that select a trimmed pod. The caller frees the array. */
budget_refs budgets_of_pod(const disruption_budgets *all, const json_t *pod);

/* Counts one eviction, and returns how many of the budgets did not allow it. */
unsigned budgets_spend(const budget_refs *budgets);
void budgets_refund(const budget_refs *budgets);
/* The name of one that allows no more evictions, or NULL. */
const char *budgets_exhausted(const budget_refs *budgets);
