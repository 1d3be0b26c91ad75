/* Builds the MutatingWebhookConfiguration, which registers the webhook: it tells the API server when and how
 * to call the controller. */
#pragma once

#include "controller/runtime/options.h"

#define PATH_PODS "/pods"
#define PATH_POD_UPDATES "/pod-updates"
#define PATH_WORKLOADS "/workloads"
#define PATH_BUDGET_PODS "/budget-pods"
#define PATH_ALLOCATIONS "/allocations"

/* The name or address under which the API server calls, or an error if the options give no valid one. */
int registration_host(const struct controller_options *options, char **out, struct error *err);

/* It spells out the API server's defaults, so that it equals what is stored. `with_budgets` is an array of
 * the names of namespaces. */
json_t *registration_object(const struct controller_options *options, const char *ca_bundle,
                            json_t *with_budgets);
/* Carries the terms that others, such as AKS, have added to each namespaceSelector of `live` over to
 * `wanted`. */
void registration_keep_added_terms(json_t *wanted, const json_t *live);
/* The filter for new pods in a stored one, or NULL. */
const char *registration_pod_filter(const json_t *registration);
